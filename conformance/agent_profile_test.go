//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"os"
	"testing"
)

const bypass = "--dangerously-bypass-approvals-and-sandbox"

// standInWorld has a key, and a script in the place of codex.
func standInWorld(t *testing.T, b backend, script string) modelWorld {
	w := newModelWorld(t, b)
	w.env = append(w.env, "CODEX_API_KEY="+madeUpKey)
	w.standIn("codex", script)
	return w
}

func TestAgentsDirectoryFlagChoosesTheCheckout(t *testing.T) {
	w := standInWorld(t, asUser, `echo "$PWD $*"; touch here`)
	w.sh("mkdir sub ../plain ../other && touch sub/keep && cd ../other && git init -q")
	codex := func(from *world, args ...string) outcome {
		return from.ferry(append([]string{"run", "--", "codex"}, args...)...)
	}
	const sub = "/workspace/project/sub"
	outside := w.in("../plain")
	codex(outside, "exec", "-C", "../other", "--cd=../project/sub", "go").
		exits(0).prints(sub + " " + bypass + " exec --cd=" + sub + " go\n")
	w.has("sub/here", "")
	codex(outside, "--cd", w.home+"/other").exits(0).prints("/workspace/other " + bypass + " --cd /workspace/other\n")
	w.has("../other/here", "")
	outside.ferry("run", "-C", w.dir, "--", "codex", "-C", "sub").exits(0).prints(sub + " " + bypass + " -C " + sub + "\n")
	codex(w.world, "--", "-C", "sub").exits(0).prints("/workspace/project " + bypass + " -- -C sub\n")
	w.ferry("run", "--", "echo", "-C", "sub").exits(0).prints("-C sub\n")

	codex(w.world, "-C", "missing").exits(2).says("no folder")
	codex(w.world, "-C", "file").exits(2).says("no folder")
	codex(w.world, "-C").exits(2).says("no folder")
	codex(w.world, "-C", "../plain").exits(2).says("in no git checkout")
	w.ferry("run", "--no-workspace", "--", "codex", "-C", ".").exits(2).says("--no-workspace")
	w.ferry("run", "--from", w.record("last").ID, "--", "codex", "-C", "../other").exits(2).says("another checkout")
}

func TestAgentsDirectoryFlagInASession(t *testing.T) {
	w := standInWorld(t, asUser, `echo "$PWD $*"`)
	w.sh("mkdir sub ../other && touch sub/keep && cd ../other && git init -q")
	w.ferry("session", "up", "work", "--agent", "codex").exits(0)
	w.Cleanup(func() { w.ferry("session", "down", "work") })
	w.ferry("session", "exec", "work", "--", "codex", "-C", "sub").
		exits(0).prints("/workspace/project/sub " + bypass + " -C /workspace/project/sub\n")
	w.ferry("session", "exec", "work", "--", "codex", "-C", "/workspace").
		exits(0).prints("/workspace/project " + bypass + " -C /workspace\n")
	w.ferry("session", "exec", "work", "--", "codex", "-C", "../other").exits(2).says("this session does not hold")
}

func TestAgentMissingOnTheNodeIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, overSSH).with("GEMINI_API_KEY=" + madeUpKey)
	w.commit("echo old >file")
	w.ferry("run", "--", "gemini", "-p", "hello").exits(80).says(`"gemini" is not on its PATH`)
	w.ferry("session", "up", "work", "--agent", "gemini").exits(80).says(`"gemini" is not on its PATH`)
	w.firstTravelsIn(func() { w.run("true").exits(0) })
}

func TestKitGoesOneWayUnderTheSecretRules(t *testing.T) {
	w := standInWorld(t, asUser,
		`cd; find .codex/skills .codex/*.md -type f | sort; .codex/skills/linked/run; echo changed >.codex/AGENTS.md`)
	w.atHome(map[string]string{
		"elsewhere/AGENTS.md": "mine\n", "elsewhere/skills/a/SKILL.md": "a\n", "elsewhere/skills/a/.env": "PASSWORD=hunter2\n",
		"elsewhere/skills/a/notes.md": "the key is " + madeUpKey, "elsewhere/skills/a/draft.md": "draft\n",
		"dotfiles/linked/run": "#!/bin/sh\necho a skill ran\n", ".aws/credentials": "[default]\n",
	})
	w.check(errors.Join(
		os.Chmod(w.home+"/dotfiles/linked/run", 0o755), os.Symlink("../../dotfiles/linked", w.home+"/elsewhere/skills/linked"),
		os.Symlink("..", w.home+"/elsewhere/skills/a/loop"), os.Symlink(w.home+"/.aws/credentials", w.home+"/elsewhere/skills/a/innocent"),
	))
	w.with("CODEX_HOME="+w.home+"/elsewhere").ferry("run", "--withhold", "draft.md", "--", "codex").exits(0).
		prints(".codex/AGENTS.md\n.codex/skills/a/SKILL.md\n.codex/skills/linked/run\na skill ran\n").
		says("withheld ~/.codex/skills/a/.env", "notes.md (it holds CODEX_API_KEY)", "withheld ~/.codex/skills/a/innocent")
	w.has("../elsewhere/AGENTS.md", "mine\n")
	w.holdsNoKey()
}

func TestKitAndConversationReachEverySandbox(t *testing.T) {
	everywhere(t, func(w *world) {
		const chat = "~/.codex/sessions/rollout-1-00000000-0000-0000-0000-000000000000.jsonl"
		w.commit("mkdir ~/.codex && echo mine >~/.codex/AGENTS.md")
		w = w.with("CODEX_API_KEY=" + madeUpKey)
		w.run(`grep -q "$CODEX_API_KEY" ~/.codex/auth.json; mkdir ~/.codex/sessions; cat ~/.codex/AGENTS.md >`+chat, "--agent", "codex").
			exits(0)
		w.run("echo more >>"+chat+"; cat "+chat+"; echo ${CODEX_API_KEY%-*}", "--agent", "codex", "--from", "last").
			exits(0).prints("mine\nmore\nferry-placeholder\n")
	}, inDocker)
}

func TestEarlierSandboxCannotSteerTheKit(t *testing.T) {
	t.Parallel()
	for _, b := range []backend{asRoot, asUser} {
		t.Run(b.name, func(t *testing.T) {
			w := standInWorld(t, b, "")
			w.atHome(map[string]string{".agents/skills/a/SKILL.md": "a\n"})
			w.sh("mkdir ../victim && echo safe >../victim/config.toml")
			run := func(script string) outcome { return w.run("cd; "+script, "--agent", "codex").exits(0) }
			run(fmt.Sprintf("touch cache; rm -r .codex .agents; ln -s %[1]s .codex; ln -s %[1]s .agents", w.home+"/victim"))
			run("ls cache; touch .codex/hooks.json; mkdir .codex/sessions; mkfifo .codex/sessions/pipe; chmod 0 .agents/skills .agents").
				prints("cache\n")
			run("ls .codex; cat .agents/skills/a/SKILL.md").prints("auth.json\nconfig.toml\na\n")
			w.start("sh", "-c", "cd ../victim; ls; cat *").wait().prints("config.toml\nsafe\n")
		})
	}
}

func TestReadOnlyAgentsResultIsHeld(t *testing.T) {
	w := standInWorld(t, asUser, `echo "$*"; echo new >file`)
	for flag, value := range map[string]string{"-s": "read-only", "-c": `sandbox_mode = "read-only"`} {
		w.ferry("run", "--", "codex", "exec", flag, value, "go").exits(0).prints(bypass + " exec go\n").says("held")
		w.has("file", "old\n")
	}
}

func TestAgentKeepsItsOwnSandboxWhereFerryHasNone(t *testing.T) {
	w := standInWorld(t, asUser, `echo "$*"; `+fails("grep -e danger -e trust ~/.codex/config.toml"))
	w.ferry("run", "--sandbox", "none", "--", "codex", "exec", "--full-auto", "-C", w.dir).exits(0).prints("exec --full-auto -C .\n")
	w.lacks("../.codex")
}

func TestUsersMakeAndExtendProfiles(t *testing.T) {
	w := standInWorld(t, asUser, "")
	w.standIn("my-codex", `echo "$*" "$MOOD"; grep effort ~/.codex/config.toml`)
	w.standIn("bot", `echo "$*"; mkdir -p ~/.bot; echo turn >>~/.bot/chat-7; cat ~/.bot/chat-7`+"\n"+callModel("BOT_KEY", "bot.example"))
	w.configure(`
[agents.codex]
programs = ["my-codex"]
env = ["MOOD=calm"]
set.".codex/config.toml".model_reasoning_effort = "high"

[agents.bot]
state = [".bot"]
contained.args = ["--yes"]
resume = { files = [".bot"], id = 'chat-(\d+)', args = ["--chat={id}"] }
credentials.key = { variable = "BOT_KEY", hosts = ["bot.example"] }`)
	w.ferry("run", "--", "my-codex").exits(0).prints(bypass + " calm\nmodel_reasoning_effort = 'high'\n")
	bot := w.with("BOT_KEY=" + madeUpKey)
	bot.ferry("run", "--", "bot").exits(0).prints("--yes\nturn\n200\n")
	bot.ferry("run", "--from", "last", "--", "bot").exits(0).prints("--yes --chat=7\nturn\nturn\n200\n")
	bot.with("FERRY_AGENT=bot").run(`test "$BOT_KEY"`).exits(0)
	w.with("FERRY_AGENT=bot").ferry("run", "--", "my-codex").exits(0)
	w.run("true", "--agent", "bots").exits(2).says("no agent profile", "bot, claude, codex")
	w.configure("[agents.claude.credentials.mine]\nvarible = 'K'")
	w.run("true").exits(2).says("config.toml:13", "variable")
}
