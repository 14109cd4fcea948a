//go:build linux

package conformance

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry"
)

// A new argument fails this test, so that somebody asks what it could widen.
func TestMCPHasOnlyArgumentsThatWidenNothing(t *testing.T) {
	w := locally(t, short)
	w.commit("")
	u := w.serveMCP()
	all := map[string]bool{}
	for tool, err := range u.session.Tools(t.Context(), nil) {
		w.check(err)
		fields, _ := tool.InputSchema.(map[string]any)["properties"].(map[string]any)
		for name := range fields {
			all[name] = true
		}
	}
	wantSame(w, "the arguments", strings.Join(slices.Sorted(maps.Keys(all)), " "),
		"background check command count from hold job markers offset paths run session stat stdin timeout_seconds wait_seconds")
	for _, name := range []string{"env", "dir", "on", "net", "allow", "mount", "sandbox", "agent", "Hold"} {
		u.refuses("run", arguments{"command": shell("touch ran"), name: "x"}, name)
	}
	u.refuses("run", arguments{"command": []string{}}, "no command")
	u.refuses("run", arguments{"command": shell("touch ran"), "timeout_seconds": -1}, "timeout_seconds")
	u.refuses("session_up", arguments{"session": "../x"}, "cannot be named")
	w.lacks("ran")
	w.ferry("mcp", "--from", "last").exits(2).says("for one run")
}

func TestMCPSeesOnlyWhatHadItsOwnRightsAndCheckout(t *testing.T) {
	w := locally(t)
	w.commit("echo .env >.gitignore; echo TOKEN=made-up >.env; mkdir ../other")
	w.run("cat .env; cp .env copy", "--hold", "--include", ".env", "--allow", ".env").exits(0)
	foreign := []string{w.record("last").ID}
	w.ferry("session", "up", "dev").exits(0)
	for _, other := range []*toolUser{w.serveMCP("-e", "TOKEN=made-up"), w.serveMCP("-C", "../other")} {
		foreign = append(foreign, other.runs("touch made", arguments{"hold": true}).ID)
		other.call("session_up", arguments{"session": "dev"})
	}
	defer w.ferry("session", "down", "--all")
	u := w.serveMCP()
	before := u.runs("touch made", arguments{"hold": true}).ID
	for _, s := range decode[[]ferry.Session](w.ferry("session", "ls", "--json")) {
		foreign = append(foreign, s.ID)
		u.refuses("session_exec", arguments{"session": s.Name, "command": shell("true")}, "has no session")
	}
	w.untouched(func() {
		for _, id := range append(foreign, foreign[0][:6], "last", "") {
			for _, tool := range []string{"logs", "diff", "apply", "undo", "drop", "stop", "wait"} {
				u.refuses(tool, arguments{"run": id}, "has no run")
			}
			if id != "" {
				u.refuses("run", arguments{"command": shell("cat copy"), "from": id}, "has no run")
			}
		}
	})
	wantSame(w, "the list", u.call("list", nil), toolAnswer{Runs: []string{before + " held sh -ec touch made"}, Sessions: []string{}})

	// A run is the server's own no longer once the config has changed.
	w.configure("[run]\nwithhold = ['made']")
	u.refuses("diff", arguments{"run": before}, "has no run")
}

func TestMCPLandsNothingProtectedOrIgnored(t *testing.T) {
	w := locally(t)
	w.commit("mkdir sub; touch sub/file; echo old >../outside")
	u := w.serveMCP("-C", "sub")
	r := u.runs("cd ..; echo run-me >.envrc; touch later.log plain; ln -s /etc/passwd link", arguments{"hold": true})
	w.sh("echo '*.log' >.git/info/exclude")
	w.untouched(func() {
		for _, path := range []string{".envrc", w.dir + "/.envrc", "sub/../.envrc", "later.log", "link"} {
			u.refuses("apply", arguments{"run": r.ID, "paths": []string{path}}, "only the user")
		}
		u.refuses("apply", arguments{"run": r.ID, "paths": []string{"../outside"}}, "outside the checkout")
	})
	u.call("apply", arguments{"run": r.ID, "paths": []string{"plain"}})
	w.has("plain", "")
	wantSame(w, "what is left out", len(u.call("apply", arguments{"run": r.ID}).LeftOut), 3)
	w.lacks(".envrc")
	w.ferry("apply", r.ID, ".envrc").exits(0)
	w.has(".envrc", "run-me\n")
}

func TestMCPGivesNoKeyOrCheckoutForACommandsName(t *testing.T) {
	w := locally(t).with("OPENAI_API_KEY=made-up", "CODEX_API_KEY=made-up", "OF_THE_SERVER=1")
	w.commit(`printf '#!/bin/sh\necho "${OPENAI_API_KEY:+key}${CODEX_API_KEY:+key}${OF_THE_SERVER:+variable}"; ls\n' >codex; chmod +x codex
		git init -q ../other; touch ../other/private`)
	elsewhere := []string{"./codex", "exec", "-C", "../other"}

	u := w.serveMCP()
	r := u.finish(u.call("run", arguments{"command": elsewhere}))
	wantSame(w, "what a command that is named as an agent sees", r.Output, "\ncodex\n")
	wantSame(w, "its profile", w.record(r.ID).Agent, "")

	u = w.serveMCP("--agent", "codex")
	wantSame(w, "what the user's agent sees", u.finish(u.call("run", arguments{"command": elsewhere[:2]})).Output, "key\ncodex\n")
	u.refuses("run", arguments{"command": elsewhere}, "only its own")
	u.refuses("attempts", arguments{"command": elsewhere, "count": 2}, "only its own")
}

func TestMCPKeepsTheUsersHoldAndTimeout(t *testing.T) {
	w := locally(t)
	w.commit("")
	w.configure("[run]\nhold = true\ntimeout = '1s'")
	u := w.serveMCP()
	r := u.finish(u.call("run", arguments{"command": []string{"sleep", "1000"}, "timeout_seconds": 2000}))
	wantSame(w, "timed out", r.TimedOut, true)

	for _, u := range []*toolUser{w.serveMCP("--timeout", "1h"), w.serveMCP("--timeout", "1h", "--hold=false", "--no-apply")} {
		w.untouched(func() {
			r = u.runs("touch made", arguments{"hold": false})
			u.call("session_up", arguments{"session": "dev"})
			u.call("session_exec", arguments{"session": "dev", "command": shell("touch made")})
			wantSame(w, "the states", []string{r.State, u.call("session_pull", arguments{"session": "dev", "hold": false}).State},
				[]string{"held", "held"})
			u.call("session_down", arguments{"session": "dev"})
		})
	}
	u = w.serveMCP("--no-apply")
	u.refuses("apply", arguments{"run": r.ID}, "unknown tool")
	u.refuses("undo", arguments{"run": r.ID}, "unknown tool")
}
