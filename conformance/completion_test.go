//go:build linux

package conformance

import (
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func TestCompletionOffersRunsSessionsAndNodes(t *testing.T) {
	w := locally(t).needs(localNode)
	fish := testbed.Program(t, "fish")
	offers := func(line string) string {
		var words []string
		shell := w.start(fish, "--no-config", "-c", "ferry completion fish | source; complete -C $argv[1]", line)
		for offer := range strings.Lines(shell.wait().exits(0).stdout) {
			words = append(words, strings.Fields(offer)[0])
		}
		return strings.Join(words, " ")
	}
	w.commit("touch file; mkdir ../other")
	wantSame(w, "before any run", offers("ferry show "), "last")
	w.lacks("../../state")

	w.in("../other").run("true", "--name", "elsewhere").exits(0)
	w.run("true", "--name", "first").exits(0)
	id := w.record("last").ID
	wantSame(w, "this checkout's runs", offers("ferry diff "), id+" first last")
	w.ferry("session", "up", "dev").exits(0)
	defer w.ferry("session", "down", "dev")
	w.configure("[nodes.big]\nssh = '127.0.0.1:1'\nroles = ['gpu']")
	for line, want := range map[string]string{
		"ferry logs " + id[:8]: id, "ferry apply els": "elsewhere", "ferry run --from fir": "first", "ferry apply first fi": "file",
		"ferry undo first ":   "",
		"ferry session exec ": "dev", "ferry session down dev ": "dev", "ferry nodes rm ": "big", "ferry doctor b": "big",
		"ferry session fork ": "dev", "ferry session fork dev ": "",
		"ferry shell fir": "first", "ferry exec de": "dev", "ferry session kill ": "dev", "ferry kill -s U": "USR1 USR2",
		"ferry cp firs": "first:", "ferry cp dev:x fi": "file",
		"ferry run --on ": "big role:gpu local any", "ferry session up x --on big,l": "big,local", "ferry mcp --sandbox d": "docker",
	} {
		wantSame(w, line, offers(line), want)
	}
	w.sh("ferry completion bash >script; bash -n script; ferry completion zsh | grep -q '^#compdef ferry'")
}
