//go:build linux

package conformance

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/agentbed"
)

// gateway serves handler on home's loopback, and returns its URL and the file of its own CA.
func (w *world) gateway(scheme string, handler http.Handler) (url, ca string) {
	authority, err := egress.NewAuthority("gateway")
	w.check(err)
	certificate, err := authority.Issue("127.0.0.1")
	w.check(err)
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS = (&tls.Config{Certificates: []tls.Certificate{*certificate}}); scheme == "https" {
		server.StartTLS()
	} else {
		server.Start()
	}
	w.Cleanup(server.Close)
	name := fmt.Sprint("ca-", server.Listener.Addr().(*net.TCPAddr).Port, ".pem")
	testbed.Write(w, w.base, map[string]string{name: string(authority.PEM())})
	return server.URL, w.base + "/" + name
}

func sayIfKey(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintln(w, r.Header.Get("X-Api-Key") == madeUpKey)
}

const askGateway = `ask() { curl -sS -H "X-Api-Key: $ANTHROPIC_API_KEY" "$1"; }; `

// The upstream proxy of a modelWorld stands for a company's, which cannot reach this machine.
func TestBaseURLOnHomesLoopback(t *testing.T) {
	testbed.Program(t, "curl")
	t.Parallel()
	for _, b := range []backend{asUser, agentsOverSSH} {
		t.Run(b.name, func(t *testing.T) {
			w := newModelWorld(t, b).with("ANTHROPIC_API_KEY=" + madeUpKey)
			secure, ca := w.gateway("https", http.HandlerFunc(sayIfKey))
			w.with("ANTHROPIC_BASE_URL="+secure+"/team", "NODE_EXTRA_CA_CERTS="+ca).
				run(askGateway+"ask $ANTHROPIC_BASE_URL/v1/messages; ask ${ANTHROPIC_BASE_URL}mate/v1/messages", "--agent", "claude").
				exits(0).prints("true\nfalse\n")
			w.with("ANTHROPIC_BASE_URL="+secure).run(askGateway+"ask $ANTHROPIC_BASE_URL >/dev/null", "--agent", "claude").
				exits(0).says("could not reach "+strings.TrimPrefix(secure, "https://"), "--upstream-ca")
			plain, _ := w.gateway("http", http.HandlerFunc(sayIfKey))
			w.with("ANTHROPIC_BASE_URL="+plain).run(askGateway+"ask $ANTHROPIC_BASE_URL/v1/messages", "--agent", "claude").
				exits(0).prints("false\n").says("not https")
		})
	}
}

func TestRealCodexFollowsTheProviderInItsSettings(t *testing.T) {
	needRealAgents(t)
	w := newModelWorld(t, agentsOverSSH)
	url, ca := w.gateway("https", w.api)
	const provider = "model_provider = 'own'\n[model_providers.own]\nname = 'own'\nbase_url = '%s/v1'\nenv_key = 'OWN_KEY'\n"
	w.atHome(map[string]string{".codex/config.toml": fmt.Sprintf(provider, url)})
	prompt := agentbed.Prompt(dumpSandbox + "echo new >file")
	w.ferry("run", "--", "codex", "exec", prompt).exits(81).says("OWN_KEY")
	o := w.with("OWN_KEY="+madeUpKey, "CODEX_CA_CERTIFICATE="+ca).ferry("run", "--", "codex", "exec", prompt).exits(0)
	w.has("file", "new\n")
	w.holdsNoKey(o.stdout, o.stderr)
}

func TestSessionsKeyStaysOutsideOfAnExec(t *testing.T) {
	w := standInWorld(t, asUser, "")
	w.ferry("session", "up", "work", "--agent", "codex").exits(0)
	w.Cleanup(func() { w.ferry("session", "down", "work") })
	w.ferry("session", "exec", "work", "-e", "CODEX_API_KEY", "-e", "MOOD=calm", "--", "sh", "-c", "echo ${CODEX_API_KEY%-*} $MOOD").
		exits(0).prints("ferry-placeholder calm\n").says("CODEX_API_KEY")
	w.ferry("session", "exec", "work", "--", "codex", "-s", "read-only").exits(0).says("read-only")
}

func TestNetNoneSendsTheNodeNoLogin(t *testing.T) {
	w := newModelWorld(t, asUser)
	w.logIn("claude", madeUpKey, 8*time.Hour)
	w.run("true", "--agent", "claude", "--net", "none").exits(0)
	if logins := w.record("last").Logins; len(logins) > 0 {
		w.Errorf("%q would be handed over as renewals", logins)
	}
	if plan := w.ferry("plan", "--json", "--agent", "claude", "--net", "none").exits(0).stdout; strings.Contains(plan, "claude login@") {
		w.Errorf("the plan lists a key that does not travel: %s", plan)
	}
}
