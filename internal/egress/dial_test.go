package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

func through(upstream string) func(*Config) {
	return func(config *Config) { config.Upstream = must(ParseUpstream(upstream)) }
}

func TestAnUpstreamProxyMayTakeTLS(t *testing.T) {
	company := newRig(t)
	company.allow("public")
	company.web(hello)
	front := company.listen()
	go company.Serve(tls.NewListener(front, &tls.Config{Certificates: []tls.Certificate{*must(company.world.Issue("proxy.test"))}}))
	for _, c := range []struct{ upstream, want string }{
		{"https://proxy.test", "200 hello from a.test"},
		{"https://other.test", "not other.test"},
	} {
		t.Run(c.upstream, func(t *testing.T) {
			r := newRig(t, through(c.upstream), func(config *Config) { config.Roots = company.world.PEM })
			r.world = company.world
			r.place(443, front)
			r.allow("a.test")
			r.wantIn(r.get("http://a.test/"), c.want)
			r.wantIn(r.get("https://a.test/"), c.want)
			r.hold(testKey)
			r.wantIn(r.get("https://a.test/"), c.want)
		})
	}
}

// Squid quotes the request in its error pages, and any proxy does so for TRACE.
func TestPromise5AnUpstreamProxyCannotGiveAwayItsLogin(t *testing.T) {
	r := newRig(t, through("http://me:secret@proxy.test:80"))
	r.web(func(w http.ResponseWriter, request *http.Request) {
		_, _ = w.Write(must(httputil.DumpRequest(request, false)))
	})
	r.allow("a.test")
	got := r.get("http://a.test/")
	if r.wantIn(got, "Proxy-Authorization: Basic "); strings.Contains(got, r.Upstream.login()) {
		t.Errorf("the command has the login: %s", got)
	}
}

func TestAKeysHostMayBePrivateOverVerifiedTLS(t *testing.T) {
	r := newRig(t)
	r.web(hello)
	r.raw(22, func(conn net.Conn) { _, _ = io.WriteString(conn, "SSH-2.0") })
	r.names["a.test"] = "10.0.0.5"
	r.names["x.wild.test"] = "10.0.0.5"
	r.names["own.test"] = "127.0.0.1"
	r.names["link.test"] = "169.254.1.1"
	hosts := []string{"a.test", "*.wild.test", "own.test", "link.test"}
	r.enforce(Policy{Keys: []protocol.Key{{Name: "K", Placeholder: "p", Hosts: hosts}}})
	r.want(r.get("https://a.test/"), "200 hello from a.test")
	r.wantIn(r.get("http://a.test/"), "403", "a private address")
	for _, host := range []string{"x.wild.test", "own.test", "link.test"} {
		r.wantIn(r.get("https://"+host+"/"), "Forbidden")
	}
	conn, _ := r.connect("a.test:22")
	time.Sleep(2 * clientFirst)
	must(io.WriteString(conn, "SSH-2.0"))
	heard, _ := io.ReadAll(conn)
	_, dials := r.asked()
	r.want(fmt.Sprint(string(heard), dials), "[10.0.0.5:443]")
}

func TestALoopbackPortMayBeHomes(t *testing.T) {
	r := newRig(t, through("http://proxy.test:3128"), func(config *Config) {
		config.HomesOwn = []Target{{"localhost", 443}, {"127.0.0.1", 80}}
	})
	r.web(hello)
	r.enforce(Policy{})
	r.wantIn(r.get("http://127.0.0.1/"), "403")
	r.enforce(Policy{
		Rules: must(ParseRules([]string{"127.0.0.1:80"})),
		Keys:  []protocol.Key{{Name: "K", Placeholder: "p", Hosts: []string{"localhost:443"}}},
	})
	r.want(r.get("http://127.0.0.1/"), "200 hello from 127.0.0.1")
	r.want(r.get("https://localhost/"), "200 hello from localhost")
	_, dials := r.asked()
	r.want(fmt.Sprint(dials), "[home:80 home:443]")
}

func TestASwitchToNoProtocolIsRefused(t *testing.T) {
	r := newRig(t)
	r.raw(80, func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
	})
	r.allow("a.test")
	conn := must(net.Dial("tcp", r.address))
	defer conn.Close()
	must(io.WriteString(conn, "GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"))
	status := must(bufio.NewReader(conn).ReadString('\n'))
	_, _ = io.WriteString(conn, "more")
	r.wantIn(status, "502")
}

func TestAHostThatWasNeverReachedIsReported(t *testing.T) {
	r := newRig(t, func(config *Config) { config.Roots = must(NewAuthority("another")).PEM })
	r.web(hello)
	r.hold(testKey)
	r.wantIn(r.get("https://a.test/"), "502")
	r.wantIn(r.get("https://b.test:8443/"), "Bad Gateway")
	r.wantIn(r.get("http://c.test:81/"), "502")
	r.raw(81, func(conn net.Conn) { _, _ = io.WriteString(conn, "HTTP/1.1 204 Fine\r\n\r\n") })
	conn, _ := r.connect("c.test:81")
	must(io.ReadAll(conn))
	r.Close()
	got := fmt.Sprint(r.Config.Log.Report().Unreached)
	if r.wantIn(got, "a.test:443", "--upstream-ca", "b.test:8443", "nothing listens"); strings.Contains(got, "c.test") {
		t.Errorf("a host that answered in the end is listed: %s", got)
	}
}

// A mutedConn drops all that is written once muted is closed, as a NAT does after a laptop has slept.
type mutedConn struct {
	net.Conn
	muted chan struct{}
}

func (c mutedConn) Write(p []byte) (int, error) {
	select {
	case <-c.muted:
		return len(p), nil
	default:
		return c.Conn.Write(p)
	}
}

func TestADeadHTTP2ConnectionIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world, muted := must(NewAuthority("world")), make(chan struct{})
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		conns := connQueue{make(chan net.Conn), ctx.Done()}
		server := &http.Server{Handler: http.HandlerFunc(hello), ErrorLog: quiet()}
		go func() { _ = server.Serve(conns) }()
		defer func() { _ = server.Close() }()
		defer cancel()
		p := New(Config{Roots: world.PEM, Dial: func(context.Context, netip.AddrPort) (net.Conn, error) {
			near, far := net.Pipe()
			certificates := []tls.Certificate{*must(world.Issue(somePublic))}
			conns.push(tls.Server(far, &tls.Config{NextProtos: []string{"h2"}, Certificates: certificates}))
			return mutedConn{near, muted}, nil
		}})
		if err := p.Enforce(Policy{Rules: must(ParseRules([]string{somePublic}))}); err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		out, get := p.current.Load().out(), request(http.MethodGet, "https://"+somePublic, nil).WithContext(ctx)
		_ = must(out.RoundTrip(get)).Body.Close()
		close(muted)
		if _, err := out.RoundTrip(get); err == nil || ctx.Err() != nil {
			t.Errorf("the request must fail soon, so that the next gets a new connection: %v", err)
		}
	})
}

// A client may load its roots between the tunnel and its greeting.
func TestAClientThatIsSlowToGreetReachesAKeysPrivateHost(t *testing.T) {
	r := newRig(t)
	r.web(hello)
	r.names["a.test"] = "10.0.0.5"
	r.hold(testKey)
	transport := r.transport()
	transport.OnProxyConnectResponse = func(context.Context, *url.URL, *http.Request, *http.Response) error {
		time.Sleep(2 * clientFirst)
		return nil
	}
	reply, err := transport.RoundTrip(request(http.MethodGet, "https://a.test/", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	r.want(fmt.Sprint(reply.Status, r.Config.Log.Report().Blocked), "200 OK[]")
}

func TestASilentHostIsGivenUpInWords(t *testing.T) {
	for _, c := range []struct {
		name, scheme string
		upstream     *Upstream
	}{{"no connection", "http", nil}, {"no handshake", "https", nil}, {"no tunnel", "https", must(ParseUpstream(somePublic))}} {
		synctest.Test(t, func(t *testing.T) {
			noRoots := func() []byte { return nil }
			p := New(Config{Upstream: c.upstream, Roots: noRoots, Dial: func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
				if near, _ := net.Pipe(); c.scheme == "https" {
					return near, nil
				}
				<-ctx.Done()
				return nil, ctx.Err()
			}})
			if err := p.Enforce(Policy{Rules: must(ParseRules([]string{somePublic}))}); err != nil {
				t.Fatal(err)
			}
			defer p.Close()
			_, err := p.current.Load().out().RoundTrip(request(http.MethodGet, c.scheme+"://"+somePublic, nil))
			if !strings.HasSuffix(fmt.Sprint(err), "no answer in 30s") {
				t.Errorf("%s: %v", c.name, err)
			}
		})
	}
}
