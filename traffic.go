package ferry

import (
	"context"
	"encoding/base64"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/excerpt"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// An Exchange is one request or tunnel that a command asked the proxy for. All
// its text comes from the command or the network: escape it for a terminal.
type Exchange struct {
	// ID numbers the exchange within its run.
	ID int `json:"id"`
	// StartedAt is when the command asked for it.
	StartedAt time.Time `json:"started_at"`
	// DurationMS is how long it took in milliseconds, or nil while it lasts.
	DurationMS *float64 `json:"duration_ms"`
	// Method is the HTTP method. It is "CONNECT" for a tunnel, "FORWARD" for a forwarded port, and "DNS" for a look-up that failed.
	Method string `json:"method"`
	// Host is the name or address that the command asked for.
	Host string `json:"host"`
	// Port is the port that it asked for.
	Port int `json:"port"`
	// URL is set for a request that the proxy could read. It has its query only when captured.
	URL string `json:"url,omitempty"`
	// Address is the address that the proxy connected to.
	Address string `json:"address,omitempty"`
	// Status is the HTTP status of the answer.
	Status int `json:"status"`
	// Blocked says that the proxy refused it.
	Blocked bool `json:"blocked"`
	// Opened marks a tunnel whose requests follow as exchanges of their own.
	Opened bool `json:"opened,omitempty"`
	// Error says why it was refused or failed.
	Error string `json:"error,omitempty"`
	// BytesSent counts what the command sent.
	BytesSent int64 `json:"bytes_sent"`
	// BytesReceived counts what the command got.
	BytesReceived int64 `json:"bytes_received"`
	// Keys names the keys that the proxy put into the request.
	Keys []string `json:"keys,omitempty"`
	// Request is the whole request, for a run with --capture.
	Request *Message `json:"request,omitempty"`
	// Reply is the whole reply, for a run with --capture.
	Reply *Message `json:"reply,omitempty"`
	// Frames lists the messages of a WebSocket, for a run with --capture.
	Frames []Message `json:"frames,omitempty"`
}

// A Message is a captured request, reply or WebSocket message, with keys masked.
type Message struct {
	// Protocol is the version of HTTP.
	Protocol string `json:"protocol,omitempty"`
	// Header has the values of each header.
	Header http.Header `json:"header,omitempty"`
	// Body is decompressed, and is in base64 if Base64 says so.
	Body string `json:"body"`
	// Base64 says that Body is encoded, since it is not text.
	Base64 bool `json:"base64,omitempty"`
	// Cut says that the body was longer than what was kept.
	Cut bool `json:"cut,omitempty"`
	// Time is when a WebSocket message passed.
	Time time.Time `json:"time,omitzero"`
	// Sent says that a WebSocket message came from the command.
	Sent bool `json:"sent,omitempty"`
}

// Traffic returns what a run has asked the network for so far, oldest first.
func (c *Client) Traffic(ctx context.Context, run string) (exchanges []Exchange, err error) {
	err = c.withRun(ctx, run, func(k *call.Call, run *runs.Run) error {
		entries, err := follow.Traffic(ctx, k, run)
		if err == nil || len(entries) > 0 {
			exchanges = make([]Exchange, len(entries))
		}
		for i, entry := range entries {
			exchanges[i] = describeExchange(entry)
		}
		return err
	})
	return exchanges, err
}

func describeExchange(entry egress.Entry) Exchange {
	x := Exchange{
		ID:            entry.ID,
		StartedAt:     entry.Time,
		Method:        entry.Method,
		Host:          entry.Host,
		Port:          int(entry.Port),
		URL:           entry.URL,
		Address:       entry.Address,
		Status:        entry.Status,
		Blocked:       entry.Blocked,
		Opened:        entry.Opened,
		Error:         entry.Error,
		BytesSent:     entry.Sent,
		BytesReceived: entry.Received,
		Keys:          entry.Keys,
		Request:       describeMessage(entry.Request),
		Reply:         describeMessage(entry.Reply),
	}
	if entry.Duration > 0 {
		x.DurationMS = new(milliseconds(entry.Duration))
	}
	for _, frame := range entry.Frames {
		message := Message{Time: frame.Time, Sent: frame.Sent}
		message.setBody(frame.Data, frame.Binary)
		x.Frames = append(x.Frames, message)
	}
	return x
}

func describeMessage(captured *egress.Message) *Message {
	if captured == nil {
		return nil
	}
	message := &Message{Protocol: captured.Protocol, Header: captured.Header, Cut: captured.Cut}
	body := captured.Body
	// Text that was cut within a character is still text.
	if whole := excerpt.WholeRunes(body); captured.Cut && utf8.Valid(whole) {
		body = whole
	}
	message.setBody(body, false)
	return message
}

func (m *Message) setBody(body []byte, binary bool) {
	m.Body = string(body)
	m.Base64 = binary || !utf8.Valid(body)
	if m.Base64 {
		m.Body = base64.StdEncoding.EncodeToString(body)
	}
}

// A Miss says why a host gave no answer.
type Miss struct {
	// Host is HOST:PORT.
	Host string `json:"host"`
	// Reason says why it gave no answer.
	Reason string `json:"reason"`
}

func describeMisses(list []protocol.Miss) []Miss {
	described := make([]Miss, len(list))
	for i, miss := range list {
		described[i] = Miss(miss)
	}
	return described
}
