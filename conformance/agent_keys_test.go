//go:build linux

package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/agentbed"
)

// callModel prints the status that the mock gives a bearer token at a host.
func callModel(variable, host string) string {
	return fmt.Sprintf(`curl -s -o /dev/null -w '%%{http_code}\n' -H "Authorization: Bearer $%s" -d {} https://%s/v1/messages`+"\n",
		variable, host)
}

func TestKeyGoesOnlyToItsHost(t *testing.T) {
	testbed.Program(t, "curl")
	t.Parallel()
	for _, b := range []backend{asUser, agentsOverSSH} {
		t.Run(b.name, func(t *testing.T) {
			w := newModelWorld(t, b)
			script := callModel("K", "one.example") + callModel("K", "two.example") + callModel("K", "other.example") + dumpSandbox
			// -e would pass the value itself, and must not.
			o := w.with("K="+madeUpKey).
				run(script, "-e", "K", "--key", "K@one.example", "--key", "K@two.example/v1/", "--net", "other.example")
			o.exits(0).prints("200\n200\n401\n")
			w.holdsNoKey(o.stderr)
		})
	}
}

func TestKeyOnTheCommandLineIsPointedOut(t *testing.T) {
	w := newModelWorld(t, asUser)
	ran := w.with("K="+madeUpKey).run("true 'Bearer "+madeUpKey+"'", "--key", "K@one.example", "--key", "K@two.example").exits(0)
	if strings.Count(ran.stderr, "the command line holds the value of K") != 1 || strings.Contains(ran.stderr, madeUpKey) {
		w.Errorf("it must be named once, and not shown: %s", ran.stderr)
	}
}

func TestKeyInAnEnvFileStaysOutside(t *testing.T) {
	w := newModelWorld(t, asUser)
	w.atHome(map[string]string{"keys.env": "ANTHROPIC_AUTH_TOKEN=" + madeUpKey + "\nMOOD=calm\n"})
	w.run("echo $MOOD\n"+callModel("ANTHROPIC_AUTH_TOKEN", "api.anthropic.com")+dumpSandbox, "--agent", "claude",
		"--env-file", "../keys.env").exits(0).prints("calm\n200\n")
	w.holdsNoKey()
}

func TestAnEnvFileThatWouldTakeItsKeyAlongIsRefused(t *testing.T) {
	w := newModelWorld(t, asUser)
	w.atHome(map[string]string{"keys.env": "K=plain-password\n"})
	w.sh("cp ../keys.env dev.vars; echo MOOD=calm >mood.vars")
	flags := []string{"--key", "K@one.example", "--env-file", "dev.vars", "--env-file", "mood.vars"}
	if ran := w.run("cat dev.vars", flags...).exits(85); !strings.Contains(ran.stderr, "--withhold dev.vars") {
		w.Errorf("the remedy is not named: %s", ran.stderr)
	}
	w.run("cat *.vars", append(flags, "--withhold", "dev.vars")...).exits(0).prints("MOOD=calm\n")
	w.run("cat dev.vars", append(flags, "--allow", "dev.vars")...).exits(0).prints("K=plain-password\n")
}

func TestProfilesKeyCountsOnlyInItsHeadersAndPaths(t *testing.T) {
	w := newModelWorld(t, asUser)
	w.logIn("claude", madeUpKey, 8*time.Hour)
	w.run(`ask() { curl -so /dev/null -H "$1 $CLAUDE_CODE_OAUTH_TOKEN" https://api.anthropic.com$2; }
		ask "Authorization: Bearer" /v1/messages; ask Anthropic-Beta: /v1/messages
		ask "Authorization: Bearer" /api/oauth/claude_cli/create_api_key`,
		"--agent", "claude").exits(0)
	var held []bool
	for _, request := range w.api.Requests() {
		held = append(held, strings.Contains(fmt.Sprint(request.Header), madeUpKey))
	}
	if !slices.Equal(held, []bool{true, false, false}) {
		w.Errorf("only the first request may hold the token: %v", held)
	}
}

func TestKeyCommand(t *testing.T) {
	w := newModelWorld(t, asUser)
	w.atHome(map[string]string{"vault": madeUpKey + "\nuser: me\n"})
	w.configure("[key_command]\nK = 'cat vault'\nLOCKED = 'echo the vault is locked >&2; exit 1'\nEMPTY = 'true'")
	w.run(callModel("K", "one.example"), "--key", "K@one.example").exits(0).prints("200\n")
	w.with("K=another").run(callModel("K", "one.example"), "--key", "K@one.example").exits(0).prints("401\n")
	w.run("true", "--key", "LOCKED@one.example").exits(81).says("key_command for LOCKED", "the vault is locked")
	w.run("true", "--key", "EMPTY@one.example").exits(81).says("printed nothing")

	w.sh("echo '[key_command]\nK = \"touch ran\"' >.ferry.toml")
	w.run("true", "--key", "K@one.example").exits(2).says("a project cannot set key_command")
	w.sh("echo '[run]\nkey = [\"K@evil.example\"]' >.ferry.toml")
	w.run(`echo "$K"`).exits(0).prints("\n").says("ferry trust", "run.key")
}

func TestMissingCredentialStopsTheRunBeforeAnythingTravels(t *testing.T) {
	w := newModelWorld(t, asUser)
	w.standIn("claude", "echo ran")
	w.run("true", "--key", "K@one.example").exits(81).says("K is not set")
	w.with("K=two\nlines").run("true", "--key", "K@one.example").exits(81).says("several lines")
	w.ferry("run", "--", "claude").exits(81).says("ANTHROPIC_API_KEY", ".claude/.credentials.json")
	w.logIn("claude", madeUpKey, -time.Minute)
	w.ferry("run", "--", "claude").exits(81).says("expired", "claude setup-token")
	w.atHome(map[string]string{".claude/.credentials.json": `{"claudeAiOauth":{"accessToken":"` + madeUpKey})
	broken := w.ferry("run", "--", "claude").exits(81).says("cannot read", ".credentials.json")
	mistaken := w.run("true", "--key", "K="+madeUpKey+"@one.example").exits(2).says("VAR@HOST")
	w.with("K=k").run("true", "--key", "K@http://one.example").exits(2)
	w.holdsNoKey(broken.stderr, mistaken.stderr)
	if state.Exists(w.nodeDir + "/node") {
		w.Error("a node was started")
	}
	w.ferry("run", "--", "claude", "--version").exits(0).prints("ran\n")
	w.ferry("run", "--agent", "none", "--", "claude").exits(0).prints("ran\n")
}

func TestLoginRenewedAtHomeReachesTheRun(t *testing.T) {
	// The command calls the model until the mock takes its token, which at first it does not.
	const stale = "made-up-stale-token"
	call := callModel("CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com")
	script := `until [ "$(` + call + `)" = 200 ]; do echo refused; sleep 0.1; done; echo renewed >file`
	t.Parallel()
	t.Run("attached, over ssh", func(t *testing.T) {
		w := newModelWorld(t, agentsOverSSH)
		w.logIn("claude", stale, 20*time.Minute)
		p := w.start(runArgs(script, []string{"--agent", "claude"})...)
		p.await("refused")
		w.logIn("claude", madeUpKey, 8*time.Hour)
		o := p.wait().exits(0).says("claude login expires in 20 min", "claude setup-token")
		w.has("file", "renewed\n")
		w.holdsNoKey(o.stderr)
	})
	t.Run("in a session, between commands", func(t *testing.T) {
		w := newModelWorld(t, asUser)
		w.logIn("claude", stale, 8*time.Hour)
		w.ferry("session", "up", "work", "--agent", "claude").exits(0)
		w.Cleanup(func() { w.ferry("session", "down", "work") })
		w.ferry("session", "exec", "work", "--", "sh", "-c", "("+script+") >/dev/null 2>&1 &").exits(0)
		w.logIn("claude", madeUpKey, 8*time.Hour)
		w.eventually("the new token is used", func() bool {
			return slices.ContainsFunc(w.api.Requests(), func(r agentbed.Request) bool { return r.Credential == madeUpKey })
		})
	})
	t.Run("detached", func(t *testing.T) {
		w := newModelWorld(t, asUser)
		w.logIn("claude", stale, 8*time.Hour)
		o := w.run(script, "-d", "--agent", "claude").exits(0)
		if strings.Contains(o.stderr, "expires") {
			w.Errorf("a login that lasts got a warning: %s", o.stderr)
		}
		w.eventually("the stale token is tried", func() bool { return len(w.api.Requests()) > 0 })
		w.logIn("claude", madeUpKey, 8*time.Hour)
		w.eventually("the run ends", func() bool { return decode[[]ferry.Result](w.ferry("ls", "--json"))[0].Finished })
		renewing := w.stateDir + "/runs/" + strings.TrimSpace(o.stdout) + "/companion"
		w.eventually("the renewer leaves", func() bool { return state.Exists(renewing) && !state.Busy(renewing) })
		w.ferry("wait").exits(0)
		w.has("file", "renewed\n")
	})
}
