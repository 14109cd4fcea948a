// Package link is home's side of one run on a node. It passes streams and
// signals, and when the connection breaks it makes another and goes on from the
// same bytes, so that the command runs once and notices nothing.
package link

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/wire"
)

// persistence is how long, awake, a Link tries to reach a node again.
const persistence = 15 * time.Minute

// ErrDetached ends a Link whose run goes on without it.
var ErrDetached = errors.New("detached")

// NotStarted is a failure on a node before the command started there, and it
// never will. The run can go elsewhere.
type NotStarted struct {
	Cause error
	// Unsure says that the node has no trace of the run, which is also so if
	// its state is only out of reach.
	Unsure bool
}

func (e *NotStarted) Error() string { return e.Cause.Error() }

func (e *NotStarted) Unwrap() error { return e.Cause }

// Streams are the user's side of the command. Any field may be nil.
type Streams struct {
	Stdin   io.Reader
	Output  [2]io.Writer
	Signals <-chan os.Signal
	Resize  <-chan protocol.Size
	Detach  <-chan struct{}
}

// News is what a Link tells its owner. Calls come one at a time.
type News interface {
	Progress(protocol.Progress)
	Started()
	Notice(line string)
	Reconnecting()
	// Missed says that bytes of an output were no longer in the node's log.
	Missed(bytes int64)
}

// A Link follows one run.
type Link struct {
	Streams
	Run string
	// Job, if set, is the command to follow in the session that Run is.
	Job    protocol.Job
	Dialer *reach.Dialer
	News   News
	// Receive reads the result from the bulk channel and makes it safe at home.
	// It is called again if the connection breaks meanwhile.
	Receive func(*wire.Channel, protocol.Ending) error
	// Beside, if set, runs beside each connection once the command has started,
	// and must return when its context ends.
	Beside func(context.Context, *wire.Session)
	// Leave detaches as soon as the command has started.
	Leave bool
	// UntilReady detaches once a session is set up.
	UntilReady bool
	// First is said to the run on each connection.
	First *protocol.Control
	// StopOnCancel makes the end of the context stop the command and bring its
	// edits home, where it would otherwise only detach.
	StopOnCancel bool
	// View has the offsets of the output that has been passed on so far.
	View protocol.View

	// Ending is set once the command has ended.
	Ending *protocol.Ending
	// Interrupt is the first signal that was passed on.
	Interrupt      os.Signal
	Sent, Received int64

	node      config.Node
	started   bool
	proceeded bool
	stored    bool
	finished  [2]bool
	input     input
	signals   int
	unwritten atomic.Pointer[error]
}

// NewView returns the view of a client that shows output, takes the result, or both.
func NewView(output, result bool) protocol.View {
	return protocol.View{Client: rand.Text(), Output: output, Result: result, Owner: output && result}
}

// A Transfer sends a trip. It calls proceed once the command may start.
type Transfer func(ctx context.Context, bulk *wire.Channel, proceed func() error) error

// Start sends a trip on a session that a node has accepted, and follows the run.
func (l *Link) Start(ctx context.Context, session *reach.Session, transfer Transfer) error {
	l.node, l.proceeded = session.Node(), false
	l.input.rewind(0)
	err := l.converse(ctx, session, transfer)
	if errors.Is(err, wire.ErrLost) && !l.proceeded {
		return &NotStarted{Cause: err}
	}
	return l.persist(ctx, err)
}

// MayHaveStarted reports whether the latest Start let the command start.
func (l *Link) MayHaveStarted() bool { return l.proceeded }

// HasStarted reports whether the node has said that the command started.
func (l *Link) HasStarted() bool { return l.started }

// Attach follows a run that was started earlier.
func (l *Link) Attach(ctx context.Context, node config.Node) error {
	l.node = node
	connected, err := l.attach(ctx)
	// A supervisor that is just leaving hangs up on its last callers.
	for try := 0; try < 6 && !connected && l.worthRetrying(err) && ctx.Err() == nil; try++ {
		if _, off := errors.AsType[*reach.Unreachable](err); off && try > 0 {
			break
		}
		time.Sleep(time.Duration(try*try) * 50 * time.Millisecond)
		connected, err = l.attach(ctx)
	}
	if !connected && l.worthRetrying(err) {
		return fault.New(fault.NoNode, "%s cannot be reached (%s); run %s stays there", node.Name, err.Error(), l.Run).
			WithHint("try again when it is back; `ferry doctor %s` checks it", node.Name)
	} else if !connected {
		return err
	}
	return l.persist(ctx, err)
}

// Unknown reports whether node answers that it has no trace of a run.
func Unknown(ctx context.Context, dialer *reach.Dialer, node config.Node, run string) bool {
	view := NewView(false, false)
	view.Background = true
	conn, reply, err := dialer.Dial(ctx, node, protocol.Request{Attach: &protocol.Attach{Run: run, View: view}}, nil)
	if err == nil {
		conn.Close()
	}
	return reply.Unknown
}

func (l *Link) attach(ctx context.Context) (connected bool, err error) {
	dialing := ctx
	if l.StopOnCancel {
		dialing = context.WithoutCancel(ctx)
	}
	conn, reply, err := l.Dialer.Dial(dialing, l.node, protocol.Request{Attach: &protocol.Attach{Run: l.Run, View: l.View, Job: l.Job}}, nil)
	if err != nil {
		return false, err
	}
	if reply.Over {
		conn.Close()
		return false, ErrOver
	}
	if reply.NotStarted {
		conn.Close()
		if l.Job.ID != "" && reply.Unknown {
			return false, fault.New(fault.Usage, "the session has no output of a command %s", l.Job.ID).WithHint("it keeps that of the last 64 that were detached")
		}
		if l.started || l.proceeded && reply.Unknown {
			return false, fault.New(fault.Transfer, "%s no longer knows run %s, whose command may have run; it was not started again, and nothing here was changed", l.node.Name, l.Run).
				WithHint("the node's state folder was removed, or its address leads to another machine; if you can mend that: ferry wait %s", l.Run)
		}
		if reply.Unknown && !reach.IsLocal(l.node) && l.node.Kubernetes == nil {
			return false, &NotStarted{Unsure: true, Cause: fault.New(fault.Transfer, "%s has no trace of run %s: it never started, or the node's state is gone; nothing here was changed", l.node.Name, l.Run).
				WithHint("if the node's folder is not mounted, or its address leads to another machine, mend that, then: ferry wait %[1]s; if not: ferry drop %[1]s", l.Run)}
		}
		return false, &NotStarted{Cause: fault.New(fault.Transfer, "%w before the command started on %s, or the node has lost its state since; nothing here was changed", wire.ErrLost, l.node.Name).
			WithHint("run it again")}
	}
	session, err := conn.Session()
	if err != nil {
		return true, err
	}
	l.input.rewind(reply.InputOffset)
	return true, l.converse(ctx, session, nil)
}

// persist reconnects for as long as err is a lost connection.
func (l *Link) persist(ctx context.Context, err error) error {
	defer l.input.close()
	var tried, wait time.Duration
	for failures := 0; l.worthRetrying(err); failures++ {
		if tried >= persistence || tried > 0 && ctx.Err() != nil {
			return l.gaveUp(err)
		}
		if failures == 1 {
			l.News.Reconnecting()
		}
		select {
		case <-l.Signals:
			return l.gaveUp(err)
		case <-l.Detach:
			return ErrDetached
		case <-time.After(wait):
		}
		// Counted, not read from the clock, so that a night with the lid closed is no reason to give up.
		wait = min(2*wait+100*time.Millisecond, 3*time.Second)
		tried += wait
		var connected bool
		began := time.Now()
		if connected, err = l.attach(ctx); connected && time.Since(began) > time.Second {
			tried, wait, failures = 0, 0, -1
		} else {
			tried += min(time.Since(began), wire.Silence).Truncate(time.Second)
		}
		// A login that has lapsed, or a right that was taken away, does not come back by waiting.
		if refusal, ok := errors.AsType[*fault.Error](err); ok && !connected && !l.worthRetrying(err) && (refusal.Code == fault.Credential || refusal.Code == fault.NoNode) {
			fate, way := l.goesOn()
			return fault.New(refusal.Code, "%w; %s", err, fate).WithHint("%s; then: %s", cmp.Or(refusal.Hint, "mend the cause"), way)
		}
	}
	return err
}

func (l *Link) worthRetrying(err error) bool {
	_, notStarted := errors.AsType[*NotStarted](err)
	return errors.Is(err, wire.ErrLost) && !notStarted
}

func (l *Link) gaveUp(cause error) error {
	fate, way := l.goesOn()
	return fault.New(fault.Transfer, "%s cannot be reached (%s); %s", l.node.Name, cause.Error(), fate).WithHint("when it is back: %s", way)
}

// goesOn says what becomes of a command that is no longer followed, and how to come back to it.
func (l *Link) goesOn() (fate, way string) {
	if l.Job.ID != "" {
		return "the command goes on there", "ferry session logs NAME " + l.Job.ID
	}
	return "the run goes on there, and its result will wait", "ferry wait " + l.Run
}
