package link

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// persistence is how long a Link tries to reach a node again. Time during which this machine sleeps does not count.
const persistence = 15 * time.Minute

// Attach follows a run that was started earlier.
func (l *Link) Attach(ctx context.Context, node config.Node) error {
	l.node = node
	connected, err := l.attach(ctx)
	// A supervisor that is just leaving hangs up on its last callers.
	for try := 0; try < 6 && !connected && isLost(err) && ctx.Err() == nil; try++ {
		if _, off := errors.AsType[*transport.Unreachable](err); off && try > 0 {
			break
		}
		time.Sleep(time.Duration(try*try) * 50 * time.Millisecond)
		connected, err = l.attach(ctx)
	}
	if !connected && isLost(err) {
		return fault.New(fault.NoNode, "%s cannot be reached (%s); run %s stays there", node.Name, err.Error(), l.Run).
			WithHint("try again when it is back; `ferry doctor %s` checks it", node.Name)
	} else if !connected {
		return err
	}
	return l.persist(ctx, err)
}

// Unknown reports whether node answers that it has no trace of a run.
func Unknown(ctx context.Context, dialer Dialer, node config.Node, run string) bool {
	view := NewView(false, false)
	view.Background = true
	conn, reply, err := dialer.For(node).Dial(ctx, protocol.Request{Attach: &protocol.Attach{Run: run, View: view}}, nil)
	if err == nil {
		conn.Close()
	}
	return reply.Unknown
}

// attach makes one connection and follows the run on it. connected is false if it never got to the run.
func (l *Link) attach(ctx context.Context) (connected bool, err error) {
	dialing := ctx
	if l.StopOnCancel {
		dialing = context.WithoutCancel(ctx)
	}
	request := protocol.Request{Attach: &protocol.Attach{Run: l.Run, View: l.View, Job: l.Job}}
	conn, reply, err := l.Dialer.For(l.node).Dial(dialing, request, nil)
	if err != nil {
		return false, err
	}
	if reply.Over {
		conn.Close()
		return false, ErrOver
	}
	if reply.NotStarted {
		conn.Close()
		return false, l.whyNotThere(reply.Unknown)
	}
	opened, err := conn.OpenChannels()
	if err != nil {
		return true, err
	}
	l.input.rewind(reply.InputOffset)
	return true, l.converse(ctx, opened, nil)
}

// whyNotThere returns the error for a node which says that the command has not
// started. unknown says that the node has no trace of the run at all.
func (l *Link) whyNotThere(unknown bool) error {
	traits := l.Dialer.For(l.node).Traits()
	switch {
	case l.Job.ID != "" && unknown:
		return fault.New(fault.Usage, "the sandbox has no output of a command %s", l.Job.ID).WithKind(fault.NotFound).
			WithHint("it keeps that of the last 64 that ended with nobody attached")
	case l.started || l.proceeded && unknown:
		const text = "%s no longer knows run %s, whose command may have run; it was not started again, and nothing here was changed"
		const hint = "the node's state folder was removed, or its address leads to another machine; if you can mend that: ferry wait %s"
		return fault.New(fault.Transfer, text, l.node.Name, l.Run).WithHint(hint, l.Run)
	case unknown && !traits.IsHome && !traits.PerRun:
		// Only such a node can keep its state on a folder that is not mounted, or change its address.
		const text = "%s has no trace of run %s: it never started, or the node's state is gone; nothing here was changed"
		const hint = "if the node's folder is not mounted, or its address leads to another machine, mend that, " +
			"then: ferry wait %[1]s; if not: ferry drop %[1]s"
		return &NotStarted{Unsure: true, Cause: fault.New(fault.Transfer, text, l.node.Name, l.Run).WithHint(hint, l.Run)}
	}
	const text = "%w before the command started on %s, or the node has lost its state since; nothing here was changed"
	return &NotStarted{Cause: fault.New(fault.Transfer, text, wire.ErrLost, l.node.Name).WithHint("run it again")}
}

// persist reconnects for as long as err is a lost connection.
func (l *Link) persist(ctx context.Context, err error) error {
	defer l.input.close()
	var tried, wait time.Duration
	for failures := 0; isLost(err); failures++ {
		if tried >= persistence || tried > 0 && ctx.Err() != nil {
			return l.gaveUp(err)
		}
		if failures == 1 {
			l.News.Reconnecting()
		}
		if err := l.pause(wait, err); err != nil {
			return err
		}
		// The time is counted, not read from the clock, so that a laptop that slept all night does not give up.
		wait = min(2*wait+100*time.Millisecond, 3*time.Second)
		tried += wait
		var connected bool
		began := time.Now()
		connected, err = l.attach(ctx)
		if connected && time.Since(began) > time.Second {
			// The connection worked for a while, so its loss starts the count anew.
			tried = 0
			wait = 0
			failures = -1
		} else {
			tried += min(time.Since(began), wire.Silence).Truncate(time.Second)
		}
		// A login that has lapsed, or a right that was taken away, does not come back by waiting.
		refusal, ok := errors.AsType[*fault.Error](err)
		if ok && !connected && !isLost(err) && (refusal.Code == fault.Credential || refusal.Code == fault.NoNode) {
			fate, way := l.goesOn()
			return fault.New(refusal.Code, "%w; %s", err, fate).WithHint("%s; then: %s", cmp.Or(refusal.Hint, "mend the cause"), way)
		}
	}
	return err
}

// pause waits before the next try to mend the loss. It returns an error if the user stops waiting.
func (l *Link) pause(wait time.Duration, loss error) error {
	over := time.After(wait)
	for {
		select {
		case _, open := <-l.Signals:
			if open {
				return l.gaveUp(loss)
			}
			l.Signals = nil
		case <-l.Detach:
			return ErrDetached
		case <-over:
			return nil
		}
	}
}

// isLost reports whether err is a lost connection to a run that may be going on.
func isLost(err error) bool {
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
		return "the command goes on there", "ferry attach " + l.Run + " " + l.Job.ID
	}
	return "the run goes on there, and its result will wait", "ferry wait " + l.Run
}
