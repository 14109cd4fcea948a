//go:build linux

package conformance

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/agentbed"
)

// tokensOf returns a run's usage in the mock's terms.
func tokensOf(r ferry.Result) map[string]agentbed.Tokens {
	tokens := map[string]agentbed.Tokens{}
	if r.Usage != nil {
		for _, used := range r.Usage.Models {
			tokens[used.Model] = agentbed.Tokens{In: used.Input, Out: used.Output, Cached: used.Cached}
		}
	}
	return tokens
}

// countsAll wants a run's usage to be all that the mock has sent.
func (w modelWorld) countsAll(run string) ferry.Result {
	w.Helper()
	record := w.record(run)
	if diff := cmp.Diff(w.api.Usage(), tokensOf(record)); diff != "" || record.Usage == nil {
		w.Fatalf("the usage is %+v, and differs from the mock's:\n%s", record.Usage, diff)
	}
	return record
}

func (w modelWorld) modelRequests() int {
	return len(slices.DeleteFunc(w.api.Requests(), func(r agentbed.Request) bool { return r.Body == "" }))
}

func TestUsageOfRealAgentsIsWhatTheModelReported(t *testing.T) {
	needRealAgents(t)
	t.Parallel()
	work := func(w modelWorld, command ...string) {
		args := slices.Concat([]string{"run", "--max-tokens", "1M", "--"}, command, []string{agentbed.Prompt("echo new >file")})
		w.ferry(args...).exits(0).says("tokens used: ")
		w.has("file", "new\n")
		usage := w.countsAll("last").Usage
		if usage.Partial || usage.Total != usage.Input+usage.Output+usage.Cached {
			w.Errorf("the usage is %+v", usage)
		}
		if shown := w.ferry("show").exits(0).stdout; !strings.Contains(shown, fmt.Sprintf("%d (%d in, ", usage.Total, usage.Input)) {
			w.Errorf("show lacks the tokens:\n%s", shown)
		}
	}
	t.Run("claude", func(t *testing.T) {
		w := newModelWorld(t, asUser)
		w.env = append(w.env, "ANTHROPIC_API_KEY="+madeUpKey)
		work(w, "claude", "-p")
	})
	t.Run("codex over HTTP, with a login", func(t *testing.T) {
		w := newModelWorld(t, asUser)
		w.logIn("codex", madeUpKey, 8*time.Hour)
		work(w, "codex", "exec")
	})
	t.Run("codex over a WebSocket", func(t *testing.T) {
		w := newModelWorld(t, asUser)
		w.env = append(w.env, "OPENAI_API_KEY="+madeUpKey)
		w.api.AcceptWebSockets()
		work(w, "codex", "exec")
		if slices.ContainsFunc(w.api.Requests(), func(r agentbed.Request) bool { return r.Body != "" && !r.OverWebSocket }) {
			w.Error("codex fell back to HTTP")
		}
	})
}

// becomes waits for a run's activity.
func (w *world) becomes(run string, want ferry.Activity) {
	w.Helper()
	w.eventually("the activity is "+string(want), func() bool {
		time.Sleep(200 * time.Millisecond) // each look starts two programs
		activity := w.record(run).Activity
		return activity != nil && *activity == want
	})
}

func TestActivityOfRealAgents(t *testing.T) {
	needRealAgents(t)
	t.Parallel()
	const silentTool = "mkfifo /workspace/gate; cat /workspace/gate"
	begin := func(t *testing.T) modelWorld {
		w := newModelWorld(t, asUser)
		w.env = append(w.env, "ANTHROPIC_API_KEY="+madeUpKey, "OPENAI_API_KEY="+madeUpKey)
		w.api.AcceptWebSockets()
		return w
	}
	// answer says yes on the screen, detaches, and follows the agent through its tool to its prompt.
	answer := func(w modelWorld, p pane, agent, run string) {
		p.shows(agentbed.Question(agent))
		w.becomes(run, ferry.Waiting)
		// claude takes no key in a question's first moments.
		w.eventually("the tool has started", func() bool {
			p.tmux("send-keys", "Enter")
			time.Sleep(300 * time.Millisecond)
			return len(w.globOnNode(everyWorkspace+"/root/gate")) > 0
		})
		p.tmux("send-keys", "C-]", "d")
		w.becomes(run, ferry.Working)
		w.ferry("exec", run, "--", "sh", "-c", "echo >/workspace/gate").exits(0)
		w.becomes(run, ferry.Idle)
		w.eventually("the usage is the mock's", func() bool { return cmp.Equal(w.api.Usage(), tokensOf(w.record(run))) })
	}
	for _, agent := range []string{"claude", "codex"} {
		t.Run(agent+", detached", func(t *testing.T) {
			w := begin(t)
			w.ferry(append([]string{"run", "-d", "-t", "--name", "work", "--"}, agentbed.Asking(agent, silentTool)...)...).exits(0)
			w.Cleanup(func() { w.ferry("stop", "work") })
			w.becomes("work", ferry.Waiting)
			p := w.openPane()
			p.enter("ferry attach work")
			answer(w, p, agent, "work")
		})
	}
	// With the user's terminal there, claude sends no status reports, so its title and its traffic must tell.
	t.Run("claude, on a terminal in a session", func(t *testing.T) {
		w := begin(t)
		w.ferry("session", "up", "work", "--agent", "claude").exits(0)
		w.Cleanup(func() { w.ferry("session", "down", "work") })
		w.becomes("work", ferry.Idle)
		w.ferry("session", "exec", "-d", "work", "--", "sleep", "1000").exits(0)
		w.becomes("work", ferry.Working)
		p := w.openPane()
		p.enter("ferry session exec work -- " + strings.Join(agentbed.Asking("claude", silentTool), " "))
		answer(w, p, "claude", "work")
	})
}

// askModel uses about 11,000 tokens of the mock's, with the key in $K.
const askModel = `curl -s -o /dev/null -H "X-Api-Key: $K" -d '{"model":"m"}' https://api.anthropic.com/v1/messages`

// spendAll edits a file, and then asks the model until it is stopped. It makes light of that.
const spendAll = `trap 'exit 0' TERM; echo new >file; while :; do ` + askModel + `; done`

func newSpendingWorld(t *testing.T) modelWorld {
	testbed.Program(t, "curl")
	w := newModelWorld(t, asUser)
	w.env = append(w.env, "K="+madeUpKey, "FERRY_KEY=K@api.anthropic.com")
	return w
}

// wasStopped wants a run that a limit has stopped, with its edit held.
func (w modelWorld) wasStopped(run string, why ferry.TokenStop) {
	w.Helper()
	r := w.record(run)
	if r.State != ferry.Held || r.TokenStop == nil || *r.TokenStop != why || r.Error == nil || r.Error.Kind != ferry.KindTokenLimit {
		w.Fatalf("the record is %+v", r)
	}
	w.has("file", "old\n")
}

func TestMaxTokensStopsARunAndHoldsItsEdits(t *testing.T) {
	w := newSpendingWorld(t)
	w.run(spendAll, "--max-tokens", "30k", "--check", "true").exits(85).says("--max-tokens", "its edits are held", "ferry apply")
	w.wasStopped("last", ferry.LimitReached)
	if r := w.countsAll("last"); w.modelRequests() != 3 || *r.ExitCode != 85 || r.CheckExitCode != nil {
		w.Errorf("the model got %d requests, and the record is %+v", w.modelRequests(), r)
	}

	// A project may set a limit, and may not raise the user's.
	w.sh("echo '[run]\nmax_tokens = \"1k\"' >.ferry.toml")
	id := w.detach(spendAll)
	w.awaitEnd(id)
	if r := w.record(id); w.modelRequests() != 4 || r.TokenStop == nil || r.Usage == nil {
		w.Errorf("the model got %d requests, and the record is %+v", w.modelRequests(), r)
	}
	w.ferry("wait", id).exits(85)
	w.wasStopped(id, ferry.LimitReached)
	w.run(askModel, "--max-tokens", "0").exits(0)
	w.atHome(map[string]string{".config/ferry/config.toml": "[run]\nmax_tokens = 1000\n"})
	for _, raised := range []string{"0", `"1M"`} {
		w.sh("echo '[run]\nmax_tokens = " + raised + "' >.ferry.toml")
		w.run(askModel).exits(85).says("ferry trust")
	}

	w.ferry("apply", id).exits(0)
	w.has("file", "new\n")
}

func TestMaxTokensIsForEachAttemptAndForAWholeSession(t *testing.T) {
	w := newSpendingWorld(t)
	w.run(spendAll, "--max-tokens", "20k", "-n", "2").exits(85).says("TOKENS")
	if w.modelRequests() != 4 {
		w.Errorf("the model got %d requests", w.modelRequests())
	}
	w.ferry("session", "up", "work", "--max-tokens", "20k").exits(0)
	w.ferry("session", "exec", "work", "--", "sh", "-c", askModel).exits(0)
	w.ferry("session", "exec", "work", "--", "sh", "-c", spendAll).exits(85).says("--max-tokens")
	w.ferry("wait", "work").exits(85)
	w.wasStopped("work", ferry.LimitReached)
	if w.modelRequests() != 6 {
		w.Errorf("the model got %d requests", w.modelRequests())
	}
}

func TestTokensThatCannotBeCountedAreNeitherZeroNorUnbounded(t *testing.T) {
	testbed.Program(t, "curl")
	w := newModelWorld(t, asUser)
	unread := func(run string) {
		if usage := w.record(run).Usage; usage != nil {
			w.Errorf("the usage is %+v", usage)
		}
	}
	// With the key inside, the proxy opens the tunnel only for a limit.
	ownKey := []string{"-e", "K=" + madeUpKey, "--net", "api.anthropic.com", "--net", "gateway.example"}
	w.run(askModel, ownKey...).exits(0)
	unread("last")
	w.run(strings.Replace(spendAll, "api.anthropic.com", "gateway.example", 1), append(ownKey, "--max-tokens", "1k")...).exits(85)
	w.wasStopped("last", ferry.LimitReached)

	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `data: {"model":"m","choices":[{"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer chat.Close()
	server := fmt.Sprint("host.ferry.internal:", chat.Listener.Addr().(*net.TCPAddr).Port)
	askChat := `curl -s -d '{"model":"m"}' http://` + server + "/v1/chat/completions"
	w.run(askChat, "--net", server).exits(0)
	unread("last")
	w.run("echo new >file; "+askChat+"; sleep 1000", "--net", server, "--max-tokens", "1M").exits(85).says("could not count the tokens")
	w.wasStopped("last", ferry.Uncountable)
	unread("last")
}

// This test needs only a shell and busybox, so it runs on every back end.
func TestAScriptIsSeenToWaitAndIsStoppedAtItsLimit(t *testing.T) {
	testbed.Program(t, "busybox")
	w := locally(t)
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"model":"m","usage":{"prompt_tokens":900,"completion_tokens":100}}`)
	}))
	defer chat.Close()
	server := fmt.Sprint("host.ferry.internal:", chat.Listener.Addr().(*net.TCPAddr).Port)
	w.commit("echo old >file")
	id := w.detach(`echo new >file; printf 'Spend it? [y/N] '; read answer
		{ printf 'POST http://%s/v1/chat/completions HTTP/1.0\r\n\r\n' `+server+`; sleep 1000; } | busybox nc 127.0.0.1 ${http_proxy##*:}`,
		"-t", "--net", server, "--max-tokens", "1k")
	w.becomes(id, ferry.Waiting)
	p := modelWorld{world: w}.openPane()
	p.enter("ferry attach " + id)
	p.shows("Spend it?")
	p.enter("yes")
	p.shows("its edits are held")
	modelWorld{world: w}.wasStopped(id, ferry.LimitReached)
	if usage := w.record(id).Usage; usage == nil || usage.Total != 1000 {
		w.Errorf("the usage is %+v", usage)
	}
}

func TestADetachedProgramIsToldThatItsStatusIsHeard(t *testing.T) {
	w := locally(t)
	id := w.detach(`stty raw -echo min 0 time 2
		until grep -qs '7501;?' answer; do printf '\033]7501;?\033\\'; head -c 10 >answer; done
		printf '\033]7501;state=blocked\033\\'; sleep 1000`, "-t")
	w.becomes(id, ferry.Waiting)
	w.ferry("stop", id).exits(0)
	if activity := w.record(id).Activity; activity != nil {
		w.Errorf("a run that has ended is %s", *activity)
	}
}

func TestUsageOutlivesItsSupervisor(t *testing.T) {
	w := newSpendingWorld(t)
	w.needs(lastingRunFiles)
	id := w.detach(askModel + atGate)
	w.awaitGate()
	w.eventually("the figures are on disk", func() bool { return len(w.globOnNode("node/runs/"+id+"/tokens")) > 0 })
	if w.countsAll(id).Usage.Partial {
		w.Error("the usage of the live run is partial")
	}
	w.killSupervisors()
	w.ferry("wait", id).exits(82).says("tokens used: at least")
	w.countsAll(id)
}
