package serve

import (
	"context"
	"reflect"
	"sync"
	"syscall"

	"github.com/creachadair/jrpc2"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// A steer is a message from the client about a call that is under way.
type steer struct {
	Signature
	// deliver acts on the message at once, and returns the handler that answers it.
	deliver func(*server, *jrpc2.Request) jrpc2.Handler
}

// steering has those messages by name.
var steering = sync.OnceValue(func() map[string]steer {
	return map[string]steer{
		"write": {
			Signature{"Give a call more input.", reflect.TypeFor[WriteParams](), reflect.TypeFor[Written]()},
			(*server).write,
		},
		"ack":    newSteer("Say that the reader has taken more of a stream.", (*call).acknowledge),
		"signal": newSteer("Send a signal to a call's command.", (*call).passSignal),
		"resize": newSteer("Change the size of a call's pty.", func(c *call, p ResizeParams) error {
			c.resize(ferry.Size(p.Size))
			return nil
		}),
		"leave": newSteer("Return from a call, and let its command go on.", func(c *call, _ About) error {
			c.leave()
			return nil
		}),
		"cancel": newSteer("Cancel a call. It is still answered.", func(c *call, _ About) error {
			c.cancel()
			return nil
		}),
	}
})

// About names a call that is under way.
type About struct {
	// Call is the id of the call's request.
	Call CallID `json:"call"`
}

func (a About) about() CallID { return a.Call }

// newSteer makes a notification. Sent as a request, it is answered too.
func newSteer[Params interface{ about() CallID }](summary string, act func(*call, Params) error) steer {
	deliver := func(s *server, request *jrpc2.Request) jrpc2.Handler {
		params, err := decode[Params](request)
		if c := s.find(params.about()); err == nil && c != nil {
			err = act(c, params)
		}
		if err != nil {
			return refusal(err)
		}
		return func(context.Context, *jrpc2.Request) (any, error) { return Nothing{}, nil }
	}
	return steer{Signature{Summary: summary, Params: reflect.TypeFor[Params]()}, deliver}
}

// WriteParams bring input.
type WriteParams struct {
	About
	// Data is the next bytes.
	Data []byte `json:"data,omitempty"`
	// End says that no more follow.
	End bool `json:"end,omitempty"`
}

// Written answers a write.
type Written struct {
	// Taken is false if the call, or its input, has ended before it took all the bytes.
	Taken bool `json:"taken"`
}

func (s *server) write(request *jrpc2.Request) jrpc2.Handler {
	params, err := decode[WriteParams](request)
	if err != nil {
		return refusal(err)
	}
	wait := func() bool { return false }
	if c := s.find(params.Call); c != nil {
		wait = c.input.add(params.Data, params.End)
	}
	if request.IsNotification() {
		return nil // jrpc2 would hold every later message back while this one waits
	}
	return func(context.Context, *jrpc2.Request) (any, error) { return Written{Taken: wait()}, nil }
}

// AckParams make room for more output.
type AckParams struct {
	About
	// Stream is the one that was read.
	Stream StreamName `json:"stream"`
	// Attempt is the number of the attempt that it belongs to.
	Attempt int `json:"attempt,omitempty"`
	// Bytes counts what was read since the last such message.
	Bytes int `json:"bytes"`
}

func (c *call) acknowledge(p AckParams) error {
	c.windows.release(streamID{p.Stream, p.Attempt}, max(p.Bytes, 0))
	return nil
}

// SignalName is a signal's name without "SIG".
type SignalName string

const (
	Hangup    SignalName = "HUP"  // the terminal has gone
	Interrupt SignalName = "INT"  // as for Ctrl-C
	Quit      SignalName = "QUIT" // as for Ctrl-\
	Terminate SignalName = "TERM" // asks the command to end
	User1     SignalName = "USR1" // means what the command makes of it
	User2     SignalName = "USR2" // means what the command makes of it
	Kill      SignalName = "KILL" // ends the command at once
)

// SignalParams name a signal for a call's command.
type SignalParams struct {
	About
	// Signal goes to the command's process group.
	Signal SignalName `json:"signal"`
}

func (c *call) passSignal(p SignalParams) error {
	signal, found := protocol.Signals[protocol.Signal(p.Signal)]
	switch {
	case p.Signal == Kill:
		c.signal(syscall.SIGKILL)
	case found:
		c.signal(signal)
	default:
		return fault.New(fault.Usage, "%q is no signal that ferry passes on", p.Signal).
			WithHint("use HUP, INT, QUIT, TERM, USR1, USR2 or KILL")
	}
	return nil
}

// ResizeParams give a pty's new size.
type ResizeParams struct {
	About
	Size
}
