package egress

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
)

// MaxBody is how much of each body, and of each direction of a WebSocket, is captured.
const MaxBody = 1 << 20

// A tap counts the bytes that pass, and shows them to a recorder. A transport
// may still be sending when its exchange is over, hence the lock.
type tap struct {
	mu       sync.Mutex
	count    int64
	recorder func([]byte)
}

func (t *tap) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count += int64(len(p))
	if t.recorder != nil {
		t.recorder(p)
	}
	return len(p), nil
}

func (t *tap) record(recorder func([]byte)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recorder = recorder
}

// end stops the recorder, and returns the count.
func (t *tap) end() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recorder = nil
	return t.count
}

// A Message is a captured request or reply.
type Message struct {
	Protocol string      `json:"protocol"`
	Header   http.Header `json:"header"`
	// Body is without its Content-Encoding, where that could be undone.
	Body []byte `json:"body,omitempty"`
	// Cut means that there was more.
	Cut bool `json:"cut,omitempty"`
}

func (m *Message) keep(data []byte) {
	room := MaxBody - len(m.Body)
	m.Body = append(m.Body, data[:min(room, len(data))]...)
	m.Cut = m.Cut || len(data) > room
}

// A capture gathers one exchange as the sandbox saw it: with placeholders, not
// secrets. A nil capture does nothing.
type capture struct {
	request, reply *Message
	socket         *socketLog
}

func newCapture(request *http.Request, sent *tap) *capture {
	c := &capture{request: &Message{Protocol: request.Proto, Header: request.Header.Clone()}}
	c.request.Header.Set("Host", request.Host)
	sent.record(c.request.keep)
	return c
}

func (c *capture) begin(reply *http.Response, sent, received *tap) {
	if c == nil {
		return
	}
	c.reply = &Message{Protocol: reply.Proto, Header: reply.Header.Clone()}
	if reply.StatusCode == http.StatusSwitchingProtocols && strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") {
		c.socket = &socketLog{}
		sent.record((&frameParser{log: c.socket, sent: true}).feed)
		received.record((&frameParser{log: c.socket}).feed)
	} else {
		received.record(c.reply.keep)
	}
}

// record puts the capture in entry, masked. The taps must have ended.
func (c *capture) record(entry *Entry, hidden secrets) {
	if c == nil {
		return
	}
	entry.Request = c.request.masked(hidden)
	entry.Reply = c.reply.masked(hidden)
	if c.socket != nil {
		entry.Frames = c.socket.frames
		entry.Reply.Cut = c.socket.cut
		for i, frame := range entry.Frames {
			entry.Frames[i].Data = []byte(hidden.mask(string(frame.Data)))
		}
	}
}

func (m *Message) masked(hidden secrets) *Message {
	if m == nil {
		return nil
	}
	if decoded, err := decode(bytes.NewReader(m.Body), encodingOf(m.Header)); err == nil {
		defer decoded.Close()
		// A body that was cut ends in an error, after all that can be had of it.
		if plain, _ := io.ReadAll(io.LimitReader(decoded, MaxBody+1)); len(plain) > 0 {
			m.Body = nil
			m.keep(plain)
		}
	}
	m.Body = []byte(hidden.mask(string(m.Body)))
	for name, values := range m.Header {
		for i, value := range values {
			values[i] = maskHeader(name, hidden.mask(value))
		}
	}
	return m
}

// maskHeader also hides credentials that ferry does not hold, such as one passed with -e.
func maskHeader(name, value string) string {
	name = strings.ToLower(name)
	switch {
	case strings.HasSuffix(name, "authorization"):
		if scheme, _, ok := strings.Cut(value, " "); ok {
			return scheme + " [masked]"
		}
	case !strings.HasSuffix(name, "api-key") && !strings.HasSuffix(name, "apikey") && !strings.HasSuffix(name, "-token"):
		return value
	}
	return "[masked]"
}
