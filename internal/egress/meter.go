package egress

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/ferry/ferry/internal/usage"
)

// Metering says which traffic a proxy shows to a meter.
type Metering struct {
	// Meter is shown all requests that the proxy reads. If it is nil, the proxy makes one with no limit.
	Meter *usage.Meter
	// Servers serve models, beside the hosts that are known to.
	Servers Patterns
	// OpensModels has the proxy read the tunnels to all those, and OpensAll also all others but a package registry's.
	// Either needs an Authority.
	OpensModels, OpensAll bool
}

func (m Metering) servesModels(target Target) bool {
	return usage.IsModelHost(target.Host) || m.Servers.Match(target)
}

// meters reports whether a tunnel to target must be read for the sake of a limit on tokens.
func (s *stage) meters(target Target) bool {
	return s.OpensModels && s.servesModels(target) || s.OpensAll && !s.ruling.Load().isRegistry(target)
}

// A metered shows one request to a model, and its reply, to the meter. A nil metered does nothing.
type metered struct {
	exchange *usage.Exchange
	// socket is set once the connection has become a WebSocket.
	socket *usage.Socket
	// The decoders undo the bodies' Content-Encoding for the meter alone.
	request, reply *decoder
}

// meter returns nil for a request that is not for a model, and an error for one that a limit keeps from going out.
func (s *stage) meter(request *http.Request, to Target) (*metered, error) {
	exchange, err := s.Meter.Watch(request, s.servesModels(to))
	if exchange == nil {
		return nil, err
	}
	return &metered{exchange: exchange, request: newDecoder(encodingOf(request.Header), exchange.Sent, exchange.SentUnread)}, nil
}

// prepare asks for a reply that the meter can read, and shows it the request's body.
func (m *metered) prepare(out *http.Request) {
	if m == nil {
		return
	}
	out.Header.Del("Sec-WebSocket-Extensions")
	if strings.Contains(out.Header.Get("Accept-Encoding"), "br") {
		out.Header.Set("Accept-Encoding", "identity")
	}
	if out.Body != nil {
		out.Body = body{Reader: io.TeeReader(out.Body, m.request), Closer: out.Body}
	}
}

// watch returns passed, which is the reply's body, with the meter reading along.
func (m *metered) watch(reply *http.Response, passed body) body {
	if m == nil {
		return passed
	}
	if passed.Writer != nil {
		m.socket = m.exchange.Upgraded()
		passed.Writer = io.MultiWriter(writerFunc(m.socket.Sent), passed.Writer)
		passed.Reader = io.TeeReader(passed.Reader, newDecoder("", m.socket.Received, nil))
		return passed
	}
	m.exchange.Replied(reply.StatusCode)
	// A reply that cannot be decoded gives no figures, which the meter notices at its end.
	m.reply = newDecoder(encodingOf(reply.Header), m.exchange.Received, func() {})
	passed.Reader = meteredReply{passed.Reader, m}
	return passed
}

// end settles what the end of the reply has not. connected says that the request may have reached the server.
func (m *metered) end(connected bool) {
	if m == nil {
		return
	}
	m.request.close()
	if m.reply != nil {
		m.reply.close()
	}
	switch {
	case m.socket != nil:
		m.socket.End()
	case connected:
		m.exchange.End(usage.Begun)
	default:
		m.exchange.End(usage.NotSent)
	}
}

// A meteredReply is settled before the client has its end, so that the meter can refuse the client's next request.
type meteredReply struct {
	io.Reader
	m *metered
}

func (r meteredReply) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	_, _ = r.m.reply.Write(p[:n]) // it never fails
	if errors.Is(err, io.EOF) {
		r.m.reply.close()
		r.m.exchange.End(usage.Complete)
	}
	return n, err
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) {
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
