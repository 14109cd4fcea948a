package serve

import (
	"context"
	"os"
	"sync"
	"syscall"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/protocol"
)

// A call is one request that is under way.
type call struct {
	id     CallID
	server *server
	client ferry.Client
	ctx    context.Context
	cancel context.CancelFunc

	// These lead from the client's later messages to the call's command.
	input   *input
	windows *windows
	signals chan os.Signal
	sizes   chan ferry.Size
	leaving chan struct{}
	leave   func()

	// sending keeps notifications ahead of the answer: none is sent once over is closed.
	sending sync.Mutex
	over    chan struct{}
}

// mostSignals is how many signals can wait for the command. Any more are dropped, as the kernel would merge them.
const mostSignals = 64

func newCall(s *server, id CallID) *call {
	c := &call{
		id:      id,
		server:  s,
		client:  s.Client,
		signals: make(chan os.Signal, mostSignals),
		sizes:   make(chan ferry.Size, 1),
		leaving: make(chan struct{}),
		over:    make(chan struct{}),
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	c.ctx = ctx
	c.cancel = func() { cancel(cancelled{}) }
	c.client.Notify = c.tell
	c.input = newInput(c.ctx)
	c.windows = newWindows(c.ctx)
	c.leave = sync.OnceFunc(func() { close(c.leaving) })
	return c
}

// cancelled is context.Canceled in words that mean something outside Go.
type cancelled struct{}

func (cancelled) Error() string { return "the call was cancelled" }

func (cancelled) Unwrap() error { return context.Canceled }

// finish lets go of whatever still waits for the call.
func (c *call) finish() {
	c.sending.Lock()
	close(c.over)
	c.sending.Unlock()
	c.cancel()
}

// notify sends a notification about the call.
func notify[Params Event | Chunk](c *call, method string, params Params) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !isClosed(c.over) {
		_ = c.server.rpc.Notify(c.ctx, method, params) // if the client has gone, the end of its input cancels the call
	}
}

// Event is news of a call that is under way.
type Event struct {
	// Call is the id of the call that the event is about.
	Call CallID `json:"call"`
	// Phase is the step that has begun. More phases may be added.
	Phase ferry.Phase `json:"phase,omitempty"`
	// Done counts the bytes so far, while a long transfer lasts.
	Done int64 `json:"done,omitempty"`
	// Total counts all the bytes of that transfer.
	Total int64 `json:"total,omitempty"`
	// Notice is a line for the user. It may quote file names, so escape it before it reaches a terminal.
	Notice string `json:"notice,omitempty"`
	// Log is a line that an engine has printed while it pulls or builds the image. Escape it likewise.
	Log string `json:"log,omitempty"`
	// Node comes with the first event of the phase "sending".
	Node string `json:"node,omitempty"`
	// Attempt is the number of the attempt that the event is about.
	Attempt int `json:"attempt,omitempty"`
	// Result comes with an attempt's last event.
	Result *ferry.Result `json:"result,omitempty"`
	// Address is where the port of session.port is open, as HOST:PORT.
	Address string `json:"address,omitempty"`
}

func (c *call) tell(event ferry.Event) {
	notify(c, "event", Event{
		Call:    c.id,
		Phase:   event.Phase,
		Done:    event.Done,
		Total:   event.Total,
		Notice:  event.Notice,
		Log:     event.Log,
		Node:    event.Node,
		Attempt: event.Attempt,
		Result:  event.Result,
	})
}

// signal passes a signal on to the command. A program that sends SIGINT twice means just that, unlike a user who presses Ctrl-C.
func (c *call) signal(signal syscall.Signal) {
	select {
	case c.signals <- protocol.PlainSignal(signal):
	default:
	}
}

// resize replaces a size that the command has not been told yet. Only one goroutine calls it at a time.
func (c *call) resize(size ferry.Size) {
	select {
	case <-c.sizes:
	default:
	}
	c.sizes <- size
}
