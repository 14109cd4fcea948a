package egress

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

// amend takes all the changes so far. One that starts with "-" revokes.
func (r *rig) amend(texts string) {
	var asked []protocol.RuleChange
	for text := range strings.FieldsSeq(texts) {
		rule, revoked := strings.CutPrefix(text, "-")
		asked = append(asked, protocol.RuleChange{Rule: rule, Revoked: revoked})
	}
	r.Amend(must(ParseChanges(asked)), r.current.Load().ruling.Load().Registries)
}

func echoes(conn net.Conn) bool {
	_, _ = io.WriteString(conn, "x")
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

// Each case is tried on a new connection, and on one that was made before the changes if the rules let it be.
func TestALaterChangeOverrulesAnEarlier(t *testing.T) {
	for _, c := range []struct {
		start, changes, host string
		want                 bool
	}{
		{"none", "a.test", "a.test", true},
		{"none", "a.test", "b.test", false},
		{"none", "public", "b.test", true},
		{"none", "public", "corp.test", false},
		{"none", "packages", "registry.test", true},
		{"a.test", "-a.test", "a.test", false},
		{"a.test", "-a.test:80", "a.test", true},
		{"a.test", "-*.test", "a.test", false},
		{"a.test", "-a.test a.test", "a.test", true},
		{"a.test,b.test", "-b.test", "a.test", true},
		{"*.test", "-a.test", "a.test", false},
		{"*.test", "-a.test", "b.test", true},
		{"public", "-a.test", "a.test", false},
		{"public", "-a.test public", "a.test", true},
		{"public,a.test", "-public", "a.test", true},
		{"public,a.test", "-public", "b.test", false},
		{"public", "none", "a.test", false},
		{"packages", "-packages", "registry.test", false},
		{"packages", "-registry.test", "registry.test", false},
		{"corp.test,10.0.0.0/8", "-10.0.0.5", "corp.test", false},
		{"corp.test,10.0.0.0/8", "-corp.test corp.test", "corp.test", true},
	} {
		t.Run(c.start+" then "+c.changes+" for "+c.host, func(t *testing.T) {
			r := newRig(t)
			r.names["corp.test"] = "10.0.0.5"
			r.raw(7, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
			r.enforce(Policy{Rules: must(ParseRules([]string{c.start})), Registries: []protocol.Registry{{URL: "https://registry.test:7"}}})
			earlier, status := r.connect(c.host + ":7")
			r.amend(c.changes)
			if strings.HasPrefix(status, "200") && echoes(earlier) != c.want {
				t.Errorf("an open connection goes on: %v", !c.want)
			}
			if _, status := r.connect(c.host + ":7"); strings.HasPrefix(status, "200") != c.want {
				t.Errorf("a new connection gets %s", status)
			}
		})
	}
}

func TestRevokingAKeysHostEndsItsPooledConnections(t *testing.T) {
	r := newRig(t)
	r.web(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	r.enforce(Policy{Keys: []protocol.Key{{Name: "K", Placeholder: "placeholder", Secret: "made-up-secret", Hosts: []string{"a.test"}}}})
	transport := r.transport()
	status := func() int {
		reply := must(transport.RoundTrip(request(http.MethodGet, "https://a.test/", nil)))
		defer reply.Body.Close()
		must(io.ReadAll(reply.Body))
		return reply.StatusCode
	}
	if got := status(); got != http.StatusOK {
		t.Fatalf("before: %d", got)
	}
	r.amend("-a.test")
	if got := status(); got == http.StatusOK {
		t.Error("the command's connection still leads to the host")
	}
}

func TestRevokingEndsARequestThatNamedTheHostInItsHeader(t *testing.T) {
	r := newRig(t)
	r.web(func(_ http.ResponseWriter, request *http.Request) {
		r.amend("-b.test")
		<-request.Context().Done()
	})
	r.allow("a.test", "b.test")
	if got := r.get("http://a.test/", "Host: b.test"); strings.HasPrefix(got, "200") {
		t.Errorf("got %q", got)
	}
}

func TestAHostLeavesTheBlockedListWhenItsRuleIsThere(t *testing.T) {
	r := newRig(t, func(config *Config) { config.Run = "1234" })
	r.names["corp.test"] = "10.0.0.5"
	r.allow("corp.test")
	for _, host := range []string{"a.test", "b.test:8080", "corp.test", "10.0.0.6"} {
		if got := r.get("http://" + host); !strings.Contains(got, "`ferry allow 1234 ") {
			t.Errorf("%s got %q", host, got)
		}
	}
	for _, step := range []struct{ changes, hosts, rules string }{
		{"a.test b.test:81", "b.test corp.test 10.0.0.6", "b.test:8080 10.0.0.5 10.0.0.6"},
		{"public", "corp.test 10.0.0.6", "10.0.0.5 10.0.0.6"},
		{"10.0.0.0/8", "", ""},
	} {
		r.amend(step.changes)
		report := r.Config.Log.Report()
		if !slices.Equal(report.Blocked, strings.Fields(step.hosts)) || !slices.Equal(report.Rules, strings.Fields(step.rules)) {
			t.Errorf("after %s, blocked are %q with the rules %q", step.changes, report.Blocked, report.Rules)
		}
	}
}
