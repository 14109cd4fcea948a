package usage

import (
	"net/http"
	"sync"
)

// An Exchange reads one HTTP request that may be for a model, and its reply. Its methods may be called concurrently.
// The bodies must come without their Content-Encoding.
type Exchange struct {
	mu   sync.Mutex
	call call
	// certain says that the request is for a model, whatever its body. Other services use some of the same paths.
	certain bool
	sent    jsonScanner
	// asked says that the request has been read, and accepted that its reply is a success.
	asked, replied, accepted, ended bool
	received                        bodyScanner
}

// Watch returns nil for a request that is not for a model. It returns ErrStopped for one that must not go out.
// Unless toModelHost is set, a request counts only if it or its answer names a model.
func (m *Meter) Watch(request *http.Request, toModelHost bool) (*Exchange, error) {
	format := formatOf(request)
	if format == notAModel {
		return nil, nil
	}
	if format == unknownFormat && toModelHost {
		m.Unread() // under a limit, even this request is too many
	}
	if m.Stop() != "" {
		return nil, ErrStopped
	}
	x := &Exchange{call: call{meter: m, answer: answer{format: format}}}
	x.call.request.model = modelIn(request.URL.Path)
	x.certain = toModelHost
	x.sent.report = x.call.request.read
	x.received.json.report = x.call.answer.read
	return x, nil
}

// Sent takes a piece of the request's body.
func (x *Exchange) Sent(data []byte) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.asked || x.ended {
		return
	}
	x.sent.feed(data)
	if x.sent.depth == 0 && x.isForModel() {
		x.asked = true
		x.call.isTurn = x.call.meter.ask(x.call.request)
	}
}

// SentUnread says that the request's body cannot be read, so it may name a model.
func (x *Exchange) SentUnread() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.certain = true
}

func (x *Exchange) isForModel() bool {
	return x.certain || x.call.request.model != "" || x.call.answer.model != "" || x.call.answer.reported
}

// Replied takes the reply's status.
func (x *Exchange) Replied(status int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.replied = true
	x.accepted = status >= http.StatusOK && status < http.StatusMultipleChoices
}

// Received takes a piece of the reply's body.
func (x *Exchange) Received(data []byte) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.accepted && !x.ended {
		x.received.feed(data)
		x.call.book()
	}
}

// Progress says how far an exchange has come.
type Progress int

// The degrees of Progress.
const (
	NotSent  Progress = iota // no connection to the server was made
	Begun                    // the request may have arrived
	Complete                 // the reply's body has come to its end
)

// End settles the exchange. Only the first call counts.
func (x *Exchange) End(reached Progress) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ended && x.isForModel() {
		x.call.end(x.ending(reached))
	}
	x.ended = true
}

func (x *Exchange) ending(reached Progress) ending {
	answer := &x.call.answer
	switch {
	case reached == NotSent, x.replied && !x.accepted:
		return refused
	case !x.replied:
		return abandoned
	case answer.failed && answer.model == "" && !answer.reported:
		return refused
	case answer.finished:
		return whole // a client may leave after the last event
	case answer.failed, reached != Complete:
		return cutShort
	case x.received.isEvents && (answer.reported || answer.model != ""):
		return cutShort // the stream is one that ferry can read, and lacks its last event
	}
	return whole
}
