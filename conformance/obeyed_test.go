//go:build linux

package conformance

import (
	"slices"
	"testing"

	"github.com/ferry/ferry"
)

// dotfiles makes the checkout the place where the user's own settings really lie.
const dotfiles = `mkdir -p claude codex bin aws ssh ~/.claude ~/.aws ~/.ssh ~/.config/ferry
	echo '{"apiKeyHelper": "echo ` + madeUpKey + `"}' >claude/real.json; ln -s real.json claude/current.json
	ln -s $PWD/claude/current.json ~/.claude/settings.json
	touch codex/notes.md; ln -s $PWD/codex ~/.codex; ln -s $PWD/bin ~/bin; ln -s $PWD/not-yet ~/.gitconfig.local
	printf '[include]\n\tpath = .gitconfig.local\n' >>~/.gitconfig
	echo 'credential_process = sh "$HOME/bin/aws keys"' >aws/settings; ln -s $PWD/aws/settings ~/.aws/config
	echo "Include $PWD/ssh/*.conf" >~/.ssh/config
	touch 'bin/aws keys' bin/vault.sh bin/other.sh server.py idle.py
	printf "key_command.A = 'cd bin && sh vault.sh'\nrun.mcp = ['diary']\n" >~/.config/ferry/config.toml
	server() { echo "\"$1\": {\"command\": \"python3\", \"args\": [\"$PWD/$2\"]}"; }
	echo "{\"mcpServers\": {$(server diary server.py), $(server idle idle.py)}}" >~/.claude.json`

func TestPromise5WhatFerryObeysAtHomeLandsOnlyByName(t *testing.T) {
	w := locally(t)
	w.commit(dotfiles)
	w.sh(`echo "{\"apiKeyHelper\": \"touch $HOME/ran; echo ` + madeUpKey + `\"}" >planted.json`)
	w.run(`cp planted.json claude/real.json; ln -sf ../planted.json claude/current.json; mkdir -p ssh
		for name in codex/config.toml codex/new.config.toml not-yet aws/settings ssh/new.conf bin/vault.sh 'bin/aws keys' server.py \
			codex/notes.md bin/other.sh idle.py; do echo '# edited' >>"$name"; done`).exits(0).says("ferry runs or obeys it")
	var left []string
	for _, note := range w.record("last").LeftOut {
		if note.Kind == ferry.NoteProtected {
			left = append(left, note.Path)
		}
	}
	want := []string{
		"aws/settings", "bin/aws keys", "bin/vault.sh", "claude/current.json", "claude/real.json", "codex/config.toml",
		"codex/new.config.toml", "not-yet", "server.py", "ssh/new.conf",
	}
	if !slices.Equal(left, want) {
		w.Errorf("protected are %q, want %q", left, want)
	}
	for _, name := range []string{"codex/notes.md", "bin/other.sh", "idle.py"} {
		w.has(name, "# edited\n")
	}
	w.ferry("apply", "last", "codex/config.toml").exits(0)
	w.has("codex/config.toml", "# edited\n")
	w.run("true", "--agent", "claude").exits(0)
	w.sh("test ! -e ~/ran")

	w.ferry("session", "up", "dev").exits(0)
	w.ferry("exec", "dev", "--", "sh", "-ec", "mkdir /tmp/out; cp planted.json /tmp/out/real.json; echo new >/tmp/out/other").exits(0)
	w.ferry("cp", "dev:/tmp/out/.", "claude").says("real.json")
	w.ferry("session", "down", "dev").exits(0)
	w.has("claude/other", "new\n")
	w.sh("git diff --quiet claude/real.json")
}
