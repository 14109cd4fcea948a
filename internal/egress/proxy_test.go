package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

// eachWay runs test for each way that a request to the URL can take through the proxy.
func eachWay(t *testing.T, test func(r *rig, url string)) {
	t.Parallel()
	for name, way := range map[string]func(*testing.T) (*rig, string){
		"plain":    func(t *testing.T) (*rig, string) { return allowing(newRig(t)), "http://a.test/" },
		"tunnel":   func(t *testing.T) (*rig, string) { return allowing(newRig(t)), "https://a.test/" },
		"captured": func(t *testing.T) (*rig, string) { return allowing(newRig(t, capturing)), "https://a.test/" },
		"with a key": func(t *testing.T) (*rig, string) {
			r := newRig(t)
			r.hold(testKey)
			return r, "https://a.test/"
		},
	} {
		t.Run(name, func(t *testing.T) { test(way(t)) })
	}
}

func allowing(r *rig) *rig {
	r.allow("a.test")
	return r
}

func TestRequestsPassUnchanged(t *testing.T) {
	eachWay(t, func(r *rig, url string) {
		r.web(func(w http.ResponseWriter, request *http.Request) {
			w.WriteHeader(http.StatusTeapot)
			header := request.Header
			_, _ = fmt.Fprintln(w, request.Method, request.Host, request.RequestURI,
				header["User-Agent"], header["X-Forwarded-For"], header["Proxy-Authorization"], string(must(io.ReadAll(request.Body))))
		})
		r.want(r.do(request(http.MethodPut, url+"@a%2fb//c?q=1;2&%zz", strings.NewReader("body"),
			"User-Agent: mine", "X-Forwarded-For: me")),
			"418 PUT a.test /@a%2fb//c?q=1;2&%zz [mine] [me] [] body\n")
	})
}

func TestRepliesAreStreamed(t *testing.T) {
	eachWay(t, func(r *rig, url string) {
		// The second ends as the key starts.
		chunks, taken := []string{"data: 1\n\n", "words", "data: 3\n\n"}, make(chan bool)
		r.web(func(w http.ResponseWriter, request *http.Request) {
			for _, chunk := range chunks {
				_, _ = io.WriteString(w, chunk)
				w.(http.Flusher).Flush()
				select {
				case <-taken:
				case <-request.Context().Done():
				}
			}
		})
		reply := must(r.transport().RoundTrip(request(http.MethodGet, url, nil)))
		defer reply.Body.Close()
		for _, chunk := range chunks {
			got := make([]byte, len(chunk))
			must(io.ReadFull(reply.Body, got))
			r.want(string(got), chunk)
			taken <- true
		}
	})
}

// webSocket upgrades, sends greeting as a message, and then echoes the client's bytes.
func webSocket(greeting func(*http.Request) string) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Upgrade") != "websocket" {
			w.WriteHeader(http.StatusUpgradeRequired)
			return
		}
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		text := greeting(request)
		const switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
		_, _ = fmt.Fprintf(conn, switching+"\x81%c%s", len(text), text)
		_, _ = io.Copy(conn, buffered)
	}
}

// maskedPing is the message "ping", in two fragments, as a client sends it.
const maskedPing = "\x01\x82\x01\x01\x01\x01qh" + "\x80\x82\x01\x01\x01\x01of"

// talk returns the server's first message, and checks that one of its own comes back.
func (r *rig) talk(url string, headers ...string) string {
	r.Helper()
	headers = append(headers, "Connection: Upgrade", "Upgrade: websocket")
	reply := must(r.transport().RoundTrip(request(http.MethodGet, url, nil, headers...)))
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusSwitchingProtocols {
		r.Fatalf("%s: %s", reply.Status, must(io.ReadAll(reply.Body)))
	}
	read := func(n int) []byte {
		data := make([]byte, n)
		must(io.ReadFull(reply.Body, data))
		return data
	}
	greeting := read(int(read(2)[1]))
	must(io.WriteString(reply.Body.(io.Writer), maskedPing))
	r.want(string(read(len(maskedPing))), maskedPing)
	return string(greeting)
}

func TestWebSockets(t *testing.T) {
	eachWay(t, func(r *rig, url string) {
		r.web(webSocket(func(*http.Request) string { return "welcome" }))
		r.get(url) // leaves a connection in HTTP/2, which cannot be upgraded
		r.want(r.talk(url), "welcome")
	})
}

func TestATunnelCarriesAnyProtocolAndHalfCloses(t *testing.T) {
	eachWay(t, func(r *rig, _ string) {
		r.raw(22, func(conn net.Conn) {
			_, _ = io.WriteString(conn, "the server speaks first\n")
			_, _ = conn.Write(must(io.ReadAll(conn)))
		})
		conn, _ := r.connect("a.test:22")
		reader := bufio.NewReader(conn)
		r.want(must(reader.ReadString('\n')), "the server speaks first\n")
		sent := make([]byte, 3*spliceAfter)
		must(rand.NewChaCha8([32]byte{}).Read(sent[1:]))
		must(conn.Write(sent))
		_ = unwrapAll(conn).(*net.TCPConn).CloseWrite()
		if !bytes.Equal(must(io.ReadAll(reader)), sent) {
			r.Error("other bytes came back")
		}
		_, entries := r.logged()
		r.want(fmt.Sprint(entries[0].Host, entries[0].Port, entries[0].Sent, entries[0].Received),
			fmt.Sprint("a.test", 22, len(sent), len(sent)+24))
	})
}

func TestFiveHundredTunnelsAtOnce(t *testing.T) {
	const tunnels = 500
	r := allowing(newRig(t))
	var arrived, done sync.WaitGroup
	arrived.Add(tunnels)
	r.raw(7, func(conn net.Conn) {
		arrived.Done()
		arrived.Wait()
		_, _ = io.WriteString(conn, "all here")
	})
	for range tunnels {
		done.Go(func() {
			conn, _ := r.connect("a.test:7")
			r.want(string(must(io.ReadAll(conn))), "all here")
		})
	}
	done.Wait()
	_, entries := r.logged()
	r.want(fmt.Sprint(len(entries)), fmt.Sprint(tunnels))
}

func TestADeadAddressDoesNotHoldUpTheNext(t *testing.T) {
	r := allowing(newRig(t, func(config *Config) {
		dial := config.Dial
		config.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			if to.Addr().Is6() {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return dial(ctx, to)
		}
	}))
	r.names["a.test"] = "2606:4700::1 " + somePublic
	r.web(hello)
	r.want(r.get("https://a.test/"), "200 hello from a.test")
}

func TestFailuresAreToldAndLogged(t *testing.T) {
	r := newRig(t)
	r.names["gone.test"] = ""
	r.allow("public")
	r.wantIn(r.get("http://gone.test/"), "502 ferry could not reach gone.test:80", "no such host")
	r.wantIn(r.get("https://a.test/"), "Bad Gateway", "nothing listens")
	r.wantIn(r.get("ftp://a.test/")+r.get("http://0x7f.1/"), "400 ferry cannot serve")
	reply := must(http.Get("http://" + r.address + "/"))
	defer reply.Body.Close()
	r.wantIn(string(must(io.ReadAll(reply.Body))), "this is a proxy")
	text, _ := r.logged()
	r.wantIn(text, "no such host", "nothing listens", "0x7f.1")
	r.want(fmt.Sprint(r.Config.Log.Report().Blocked), "[]")
}

func TestANewPolicyEndsTheConnectionsOfTheOld(t *testing.T) {
	r := allowing(newRig(t))
	r.raw(7, echo)
	conn, _ := r.connect("a.test:7")
	r.allow("none")
	if _, err := conn.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("the tunnel gave %v", err)
	}
	_, status := r.connect("a.test:7")
	r.wantIn(status, "403")
}

func TestAMuteHostGetsA404AndIsNeverDialled(t *testing.T) {
	r := newRig(t)
	r.web(hello)
	mute := must(ParsePatterns("a.test", "b.test"))
	r.enforce(Policy{Rules: must(ParseRules([]string{"b.test"})), Mute: mute})
	r.wantIn(r.get("https://a.test/"), "404")
	r.want(fmt.Sprint(r.asked()), "[] []")
	r.want(r.get("https://b.test/"), "200 hello from b.test")
	r.want(fmt.Sprint(r.Config.Log.Report().Blocked), "[]")
}

func TestAnUpstreamProxyCarriesWhatIsAllowed(t *testing.T) {
	// The upstream is a second proxy, which opens TLS as an interception tool does.
	tool := newRig(t, capturing)
	tool.allow("public")
	tool.web(func(w http.ResponseWriter, request *http.Request) {
		_, _ = fmt.Fprint(w, request.Host, " ", request.Header.Get("X-Key") == testKey.Secret)
	})
	var logins sync.Map
	front := tool.listen()
	go Accept(front, func(conn net.Conn) {
		head := make([]byte, 4096)
		n, _ := conn.Read(head)
		logins.Store(strings.Contains(string(head[:n]), "Proxy-Authorization: Basic bWU6cEBzcw=="), true)
		Join(unread(conn, head[:n]), must(net.Dial("tcp", tool.address)))
	})
	t.Run("chained", func(t *testing.T) {
		r := newRig(t, func(config *Config) {
			config.Upstream, config.Roots = must(ParseUpstream("http://me:p%40ss@proxy.test:3128")), tool.Authority.PEM
		})
		r.world, r.names["proxy.test"], r.names["inner.b.test"], r.names["unknown.b.test"] = tool.Authority, "10.0.0.1", "10.0.0.2", ""
		r.place(3128, front)
		r.enforce(Policy{Rules: must(ParseRules([]string{"c.test", "*.b.test"})), Keys: []protocol.Key{testKey}})
		r.want(r.get("https://a.test/", "X-Key: "+testKey.Placeholder), "200 a.test true")
		r.want(r.get("https://c.test/"), "200 c.test false")
		r.want(r.get("http://c.test/"), "200 c.test false")
		looked, dials := r.asked()
		r.want(fmt.Sprint(looked, dials), "[proxy.test proxy.test proxy.test] [10.0.0.1:3128 10.0.0.1:3128 10.0.0.1:3128]")
		r.want(r.get("https://unknown.b.test/"), "200 unknown.b.test false")
		r.wantIn(r.get("http://inner.b.test/"), "403", "a private address")
		r.wantIn(r.get("http://d.test/"), "403")
		r.wantIn(r.get("https://c.test:22/"), "502")
		if _, without := logins.Load(false); without {
			t.Error("a request to the upstream proxy had no login")
		}
		text, _ := r.logged()
		if strings.Contains(text, "p@ss") || strings.Contains(text, "p%40ss") || strings.Contains(text, "bWU6cEBzcw") {
			t.Errorf("the log has the password: %s", text)
		}
	})
}

func TestAPathGoesOutAsItWasWritten(t *testing.T) {
	paths := []string{"/a|b%2Fc{d}", `/"é%2e`, "//a^%2F"}
	serve := func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, strings.TrimPrefix(request.RequestURI, "http://a.test"))
	}
	ask := func(r *rig, conn net.Conn, start string) {
		reader := bufio.NewReader(conn)
		for _, path := range paths {
			must(fmt.Fprintf(conn, "GET %s%s?q HTTP/1.1\r\nHost: a.test\r\n\r\n", start, path))
			reply := must(http.ReadResponse(reader, nil))
			r.want(string(must(io.ReadAll(reply.Body))), path+"?q")
			_ = reply.Body.Close()
		}
		r.wantIn(r.requests()[0].URL, "://a.test"+paths[0])
	}
	for name, option := range map[string]func(*Config){"plain": capturing, "chained": through("proxy.test")} {
		t.Run(name, func(t *testing.T) {
			r := allowing(newRig(t, option))
			r.web(serve)
			conn := must(net.Dial("tcp", r.address))
			defer conn.Close()
			ask(r, conn, "http://a.test")
		})
	}
	t.Run("opened", func(t *testing.T) {
		r := allowing(newRig(t, capturing))
		r.web(serve)
		conn, _ := r.connect("a.test:443")
		config := r.trusted()
		config.ServerName = "a.test"
		ask(r, tls.Client(conn, config), "")
	})
}

// curl names HTTP/1.0 in its TLS greeting when it is told to use it.
func TestAClientThatKnowsOnlyHTTP10IsServed(t *testing.T) {
	r := allowing(newRig(t, capturing))
	r.web(hello)
	conn, _ := r.connect("a.test:443")
	config := r.trusted()
	config.ServerName, config.NextProtos = "a.test", []string{"http/1.0"}
	secured := tls.Client(conn, config)
	if _, err := io.WriteString(secured, "GET / HTTP/1.0\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	r.wantIn(string(must(io.ReadAll(secured))), "HTTP/1.0 200", "hello from a.test")
}

// kubectl and docker switch to protocols of their own.
func TestAnyUpgradeFollowsARequestInHTTP2(t *testing.T) {
	eachWay(t, func(r *rig, url string) {
		r.web(func(w http.ResponseWriter, request *http.Request) {
			if request.Header.Get("Upgrade") != "" {
				w.Header()["Connection"], w.Header()["Upgrade"] = []string{"Upgrade"}, []string{"SPDY/3.1"}
				w.WriteHeader(http.StatusSwitchingProtocols)
			}
		})
		r.get(url)
		reply := must(r.transport().RoundTrip(request(http.MethodGet, url, nil, "Connection: Upgrade", "Upgrade: SPDY/3.1")))
		defer reply.Body.Close()
		r.want(reply.Status, "101 Switching Protocols")
	})
}

func TestAReplyThatBreaksOffIsLoggedSo(t *testing.T) {
	r := allowing(newRig(t))
	r.raw(80, func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nthe first half")
	})
	r.wantIn(r.get("http://a.test/"), "EOF")
	r.want(r.requests()[0].Error, "the reply broke off: unexpected EOF")
}

// A host that refuses an upload answers before it has all of it.
func TestAnEarlyReplyDoesNotSpoilTheNextRequest(t *testing.T) {
	r := allowing(newRig(t, capturing))
	r.web(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/read" {
			must(io.ReadAll(request.Body))
		}
		w.WriteHeader(http.StatusUnauthorized)
	})
	conn, _ := r.connect("a.test:443")
	config := r.trusted()
	config.ServerName = "a.test"
	secured := tls.Client(conn, config)
	reader := bufio.NewReader(secured)
	for _, c := range []struct {
		path, sent string
		closes     bool
	}{{"/read", "all of it", false}, {"/", "all", true}} {
		must(fmt.Fprintf(secured, "POST %s HTTP/1.1\r\nHost: a.test\r\nContent-Length: 9\r\n\r\n%s", c.path, c.sent))
		reply := must(http.ReadResponse(reader, nil))
		if _ = reply.Body.Close(); reply.StatusCode != http.StatusUnauthorized || reply.Close != c.closes {
			t.Errorf("after %q: got %s, and that the connection closes is %v", c.sent, reply.Status, reply.Close)
		}
	}
}

// BusyBox's wget, which is Alpine's, sends a whole https URL and then ends its side.
func TestAClientThatEndsItsSideAfterAnHTTPSURLGetsTheReply(t *testing.T) {
	r := allowing(newRig(t))
	r.web(hello)
	conn := must(net.Dial("tcp", r.address))
	defer conn.Close()
	must(io.WriteString(conn, "GET https://a.test/ HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n"))
	_ = conn.(*net.TCPConn).CloseWrite()
	r.wantIn(string(must(io.ReadAll(conn))), "200 OK", "hello from a.test")
}
