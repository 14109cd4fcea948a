package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

// somePublic is what names resolve to. The rig's dialer never sends to it.
const somePublic = "93.184.216.34"

// A rig is a proxy in a made-up network: names resolve by a table, and whatever
// the address, a dial reaches the loopback server that stands for its port.
type rig struct {
	*testing.T
	*Proxy
	address string
	// world is the CA of the servers.
	world *Authority

	mu            sync.Mutex
	names         map[string]string
	servers       map[uint16]string
	looked, dials []string
}

func newRig(t *testing.T, options ...func(*Config)) *rig {
	t.Parallel()
	r := &rig{T: t, names: map[string]string{}, servers: map[uint16]string{}, world: must(NewAuthority("world"))}
	config := Config{
		Log: &Log{Path: filepath.Join(t.TempDir(), "log")}, Authority: must(NewAuthority("test")), Roots: r.world.PEM, Resolve: r.resolve,
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) { return r.dial(to.String(), to.Port()) },
		Home: func(_ context.Context, port uint16) (net.Conn, error) { return r.dial(fmt.Sprint("home:", port), port) },
	}
	for _, option := range options {
		option(&config)
	}
	r.Proxy = New(config)
	listener := r.listen()
	r.address = listener.Addr().String()
	go r.Serve(listener)
	t.Cleanup(r.Close)
	return r
}

func capturing(config *Config) { config.Capture = true }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) listen() net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (r *rig) resolve(_ context.Context, host string) (found []netip.Addr, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.looked = append(r.looked, host)
	addresses, listed := r.names[host]
	if !listed {
		addresses = somePublic
	}
	for address := range strings.FieldsSeq(addresses) {
		found = append(found, netip.MustParseAddr(address))
	}
	return found, nil
}

func (r *rig) dial(name string, port uint16) (net.Conn, error) {
	r.mu.Lock()
	r.dials = append(r.dials, name)
	server := r.servers[port]
	r.mu.Unlock()
	if server == "" {
		return nil, fmt.Errorf("nothing listens at %s", name)
	}
	return net.Dial("tcp", server)
}

// asked returns the names that were looked up and the addresses that were dialled.
func (r *rig) asked() (looked, dials []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.looked), slices.Clone(r.dials)
}

func (r *rig) allow(rules ...string) { r.enforce(Policy{Rules: must(ParseRules(rules))}) }

func (r *rig) hold(keys ...protocol.Key) { r.enforce(Policy{Rules: Rules{Public: true}, Keys: keys}) }

func (r *rig) enforce(policy Policy) {
	r.Helper()
	if err := r.Enforce(policy); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) place(port uint16, listener net.Listener) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[port] = listener.Addr().String()
}

// web serves handler on port 80, and on port 443 under whatever name is asked for.
func (r *rig) web(handler http.HandlerFunc) {
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog, secure.EnableHTTP2 = quiet(), true
	protocols := []string{"h2", "http/1.1"}
	secure.TLS = &tls.Config{NextProtos: protocols, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return r.world.Issue(hello.ServerName)
	}}
	secure.StartTLS()
	r.Cleanup(plain.Close)
	r.Cleanup(secure.Close)
	r.Cleanup(r.Close) // first, so that the servers have no request to wait for
	r.place(80, plain.Listener)
	r.place(443, secure.Listener)
}

// raw serves each connection to port.
func (r *rig) raw(port uint16, serve func(net.Conn)) {
	listener := r.listen()
	r.place(port, listener)
	go Accept(listener, func(conn net.Conn) {
		defer conn.Close()
		serve(conn)
	})
}

func (r *rig) trusted() *tls.Config {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(Certificates(r.world.PEM(), r.Authority.PEM()))
	return &tls.Config{RootCAs: pool}
}

func (r *rig) transport() *http.Transport {
	proxy := http.ProxyURL(&url.URL{Scheme: "http", Host: r.address})
	transport := &http.Transport{Proxy: proxy, TLSClientConfig: r.trusted(), DisableCompression: true}
	r.Cleanup(transport.CloseIdleConnections)
	return transport
}

// request takes headers as "Name: value".
func request(method, address string, body io.Reader, headers ...string) *http.Request {
	request := must(http.NewRequest(method, address, body))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	return request
}

// do returns the status, a space and the body, or else the error.
func (r *rig) do(request *http.Request) string {
	reply, err := r.transport().RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(reply.StatusCode, " ", string(body))
}

func (r *rig) get(address string, headers ...string) string {
	return r.do(request(http.MethodGet, address, nil, headers...))
}

// connect returns a tunnel and the status line that opened or refused it.
func (r *rig) connect(target string) (net.Conn, string) {
	conn := must(net.Dial("tcp", r.address))
	r.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	must(fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: any\r\n\r\n", target))
	reader := bufio.NewReader(conn)
	reply := must(http.ReadResponse(reader, &http.Request{Method: http.MethodConnect}))
	return unreadBuffered(conn, reader), reply.Status
}

// logged ends the proxy, and returns its log as text and as entries.
func (r *rig) logged() (string, []Entry) {
	r.Close()
	text := string(must(os.ReadFile(r.Config.Log.Path)))
	return text, must(ReadLog(strings.NewReader(text)))
}

// requests returns the log's entries but for the tunnels.
func (r *rig) requests() []Entry {
	_, entries := r.logged()
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Method == http.MethodConnect })
}

func (r *rig) want(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("got %.300q, want %.300q", got, want)
	}
}

func (r *rig) wantIn(got string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.Errorf("%.500q lacks %q", got, part)
		}
	}
}

func hello(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, "hello from ", r.Host) }

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }
