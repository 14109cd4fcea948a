//go:build linux

package conformance

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/display"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/agentbed"
)

// scripts/top-picture makes the README's picture from this test's screen.
func TestTopPicksOutTheAgentThatAsks(t *testing.T) {
	needRealAgents(t)
	w := newModelWorld(t, asUser)
	testbed.Program(t, "curl")
	w.env = append(w.env, "ANTHROPIC_API_KEY="+madeUpKey, "OPENAI_API_KEY="+madeUpKey)
	const host = "registry.example"
	const download = "touch deps.json; until curl -sk https://" + host + "; do sleep 1; done; touch deps.lock"
	agents := []struct{ name, flags, task, command string }{
		{"login-form", "-t -- claude --permission-mode default", "move the login form", "mkdir -p web && git mv file web/login.html"},
		{"bump-deps", "-e BASH_DEFAULT_TIMEOUT_MS=600000 -- claude -p", "bump the deps", download},
		{"flaky-test", "-t -- codex", "fix the flaky test", "touch clock.go clock_test.go retry.go"},
		{"api-docs", "-- codex exec", "document the API", "touch API.md index.md"},
	}
	p := w.openTop()
	p.shows("No run is live")
	for _, agent := range agents {
		w.api.Script(agent.task, agent.command)
		w.sh(fmt.Sprintf("ferry run -d --name %s %s %q", agent.name, agent.flags, agent.task))
		w.Cleanup(func() { w.ferry("stop", agent.name) })
	}

	p.matches(`^.!login-form +waiting +0 .*\n. bump-deps +\w+ +1 .* ` + host + `.*\n. flaky-test +idle +3 .*\n. api-docs +finished +2 `)
	p.shows("1 waiting")
	p.choose("login-form")
	p.shows(agentbed.Question("claude"))
	if path := os.Getenv("FERRY_TEST_SCREEN"); path != "" {
		w.check(os.WriteFile(path, []byte(p.tmux("capture-pane", "-p", "-e", "-N")), 0o644))
	}

	p.choose("bump-deps")
	p.agree("a", "ferry allow "+w.record("bump-deps").ID+" "+host+"\n")
	p.matches(`^. bump-deps +finished +2 `)
	p.shows("bump-deps ended")

	p.choose("login-form")
	p.press("Enter")
	p.eventually("claude has the terminal", func() bool {
		screen := p.tmux("capture-pane", "-p")
		return !strings.Contains(screen, "ferry top") && strings.Contains(screen, agentbed.Question("claude"))
	})
	p.press("Enter")
	p.shows(agentbed.Finished)
	p.press("C-]", "d")
	p.matches(`^. login-form +idle +2 `)

	// Once every agent has ended, no figure can move.
	counted := map[string]agentbed.Tokens{}
	for _, agent := range agents {
		w.ferry("stop", agent.name).exits(0)
		record := w.record(agent.name)
		usage := record.Usage
		if usage == nil {
			t.Fatalf("%s has no usage", agent.name)
		}
		p.matches(`^. ` + agent.name + ` +held`)
		p.choose(agent.name)
		p.shows(fmt.Sprintf("tokens: %d in, %d out, %d cached", usage.Input, usage.Output, usage.Cached))
		p.matches(`^› ` + agent.name + ` .* ` + display.Brief(usage.Input+usage.Output+usage.Cached) + ` `)
		for model, used := range tokensOf(record) {
			sum := counted[model]
			counted[model] = agentbed.Tokens{In: sum.In + used.In, Out: sum.Out + used.Out, Cached: sum.Cached + used.Cached}
		}
	}
	if diff := cmp.Diff(w.api.Usage(), counted); diff != "" {
		t.Errorf("the runs' usage (+) is not what the mock sent (-):\n%s", diff)
	}
	p.quitTop()
	w.sh(`test -z "$(git status --porcelain)"`)
}
