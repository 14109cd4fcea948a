package link

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// A conversation is a Link on one connection.
type conversation struct {
	*Link
	conn *transport.RunConn
	// steps carries the functions that other goroutines want called in the conversation's own.
	steps chan func() error
	// over is closed when the conversation ends.
	over chan struct{}
	// helpers and outputs count those goroutines. They touch the Link, so all must end before the next connection.
	helpers, outputs sync.WaitGroup
	pending          int // tasks that must finish before the conversation can
	offsets          [2]atomic.Int64
	// begun and ended say that this connection has told of the command's start and end.
	begun, ended bool
	// ready says that what has ended is only a session's set-up.
	ready bool
	// failure is why a command that has ended has no result.
	failure error
	// lasting ends with the conversation, and not with the caller's context.
	lasting context.Context
	// transferred is closed when the bulk channel is free for the result.
	transferred chan struct{}
}

// task runs work in a goroutine of group. If that succeeds, the conversation calls done.
func (c *conversation) task(group *sync.WaitGroup, work func() error, done func()) {
	c.pending++
	group.Go(func() {
		err := work()
		c.post(func() error {
			c.pending--
			if err == nil {
				done()
			}
			return err
		})
	})
}

// post has the conversation call step, unless it is over.
func (c *conversation) post(step func() error) {
	select {
	case c.steps <- step:
	case <-c.over:
	}
}

func (c *conversation) send(control protocol.Control) error {
	return wire.Send(c.conn.Control, control)
}

// converse follows the run on one connection, and closes it.
func (l *Link) converse(ctx context.Context, conn *transport.RunConn, transfer Transfer) (err error) {
	c := &conversation{
		Link: l, conn: conn, steps: make(chan func() error), over: make(chan struct{}), transferred: make(chan struct{}),
	}
	var cancel context.CancelFunc
	c.lasting, cancel = context.WithCancel(context.WithoutCancel(ctx))
	var proceeded atomic.Bool
	var transferErr error
	for i, offset := range l.View.Offsets {
		c.offsets[i].Store(offset)
	}
	l.stops.due.Store(nil)
	l.stops.shown.Store(l.View.Offsets[0])
	defer func() {
		close(c.over)
		cancel()
		conn.Close()
		// An output may be stuck on a reader that has paused. Only a reconnection needs it done.
		c.helpers.Wait()
		if errors.Is(err, wire.ErrLost) {
			c.outputs.Wait()
		}
		// The node may be quicker to say that the transfer broke off than home is to say why.
		if cause, ok := errors.AsType[*fault.Error](transferErr); ok && cause.Passing {
			err = transferErr
		}
		l.View.Offsets = [2]int64{c.offsets[0].Load(), c.offsets[1].Load()}
		sent, received := conn.Traffic()
		l.Sent += sent
		l.Received += received
		l.proceeded = l.proceeded || proceeded.Load()
	}()
	if transfer == nil {
		close(c.transferred)
	} else {
		c.task(&c.helpers, func() error {
			defer close(c.transferred)
			transferErr = transfer(c.lasting, conn.Bulk, func() error {
				proceeded.Store(true)
				return c.send(protocol.Control{Proceed: true})
			})
			return transferErr
		}, func() {})
	}
	c.helpers.Go(c.listen)
	return c.loop(ctx)
}

// loop handles the node's events and the user's signals, until the command has ended and every task is done.
func (c *conversation) loop(ctx context.Context) (err error) {
	cancelled := ctx.Done()
	for err == nil && (c.pending > 0 || !c.ended) {
		select {
		case step := <-c.steps:
			err = step()
		case signal, open := <-c.Signals:
			if open {
				err = c.forward(signal)
			} else {
				c.Signals = nil
			}
		case size, open := <-c.resizes():
			if open {
				err = c.send(protocol.Control{Resize: &size})
			} else {
				c.Resize = nil
			}
		case inForeground, open := <-c.Continue:
			if open {
				err = c.proceed(inForeground)
			} else {
				c.Continue = nil
			}
		case <-c.Detach:
			err = ErrDetached
		case <-cancelled:
			cancelled = nil
			err = context.Cause(ctx)
			if c.StopOnCancel {
				err = c.send(protocol.Control{Stop: true})
			}
		}
	}
	if err == nil && c.failure != nil {
		return c.failure
	}
	if err == nil && c.ready {
		err = ErrDetached
	}
	if err == nil && c.View.Result {
		_ = c.send(protocol.Control{Received: true}) // if it is lost, clean-up says it again
	} else if errors.Is(err, ErrDetached) {
		// A write may be stuck on a dead link, and leaving must not be.
		stuck := time.AfterFunc(time.Second, c.conn.Close)
		defer stuck.Stop()
		_ = c.send(protocol.Control{Leave: true})
	}
	return err
}

// resizes holds sizes back until there is a command to tell.
func (c *conversation) resizes() <-chan protocol.Size {
	if !c.started {
		return nil
	}
	return c.Resize
}

// forward passes a signal on. A second Ctrl-C kills, and a third stops waiting.
func (c *conversation) forward(signal os.Signal) error {
	if c.Interrupt == nil {
		c.Interrupt = signal
	}
	if signal == syscall.SIGINT {
		c.interrupts++
		if c.interrupts == 2 {
			return c.send(protocol.Control{Kill: true})
		} else if c.interrupts > 2 {
			return ErrDetached
		}
	}
	if plain, isPlain := signal.(protocol.PlainSignal); isPlain {
		signal = syscall.Signal(plain)
	}
	if signal == os.Kill {
		return c.send(protocol.Control{Kill: true})
	}
	for name, known := range protocol.Signals {
		if known == signal {
			return c.send(protocol.Control{Signal: name})
		}
	}
	return nil
}

func (c *conversation) listen() {
	for {
		event, err := wire.Receive[protocol.Event](c.conn.Control, protocol.MaxSmall)
		if err != nil {
			c.post(func() error { return err })
			return
		}
		c.post(func() error { return c.handle(event) })
	}
}

func (c *conversation) handle(event protocol.Event) error {
	switch {
	case event.Fault != nil && !c.started:
		return &NotStarted{Cause: protocol.CheckFault(event.Fault)}
	case event.Fault != nil && c.begun && c.View.Output && c.Ending == nil:
		// It comes in the place of the ending, ahead of output that is still on its way.
		c.ended = true
		if c.View.Result {
			c.failure = protocol.CheckFault(event.Fault)
		}
	case event.Fault != nil:
		return protocol.CheckFault(event.Fault)
	case event.Progress != nil:
		c.News.Progress(*event.Progress)
	case event.Notice != "":
		c.notice(event.Notice)
	case event.InputTaken > 0:
		c.input.confirm(event.InputTaken)
	case event.Stopped != nil && c.begun && !c.ended:
		return c.onStop(event.Stopped)
	case event.Started:
		return c.begin()
	case event.Ready && c.UntilReady:
		c.ended = true
		c.ready = true
	case event.Ended != nil && c.started && !c.ended:
		c.ended = true
		c.Ending = event.Ended
		if c.View.Result && !c.stored && c.Job.ID == "" {
			c.task(&c.helpers, func() error {
				<-c.transferred
				return c.Receive(c.conn.Bulk, *event.Ended)
			}, func() { c.stored = true })
		}
	}
	return nil
}

// begin starts to pass the streams, once the node has said that the command is running.
func (c *conversation) begin() error {
	if c.begun {
		return fmt.Errorf("%w: the command started twice", wire.ErrProtocol)
	}
	c.begun = true
	if !c.started {
		c.started = true
		c.News.Started()
	}
	if c.Leave {
		return ErrDetached
	}
	if c.Beside != nil {
		c.helpers.Go(func() { c.Beside(c.lasting, c.conn.Session) })
	}
	if c.View.Owner {
		c.helpers.Go(func() { c.input.send(c.Stdin, c.conn.Stdin, c.over) })
	}
	for i := range c.finished {
		if c.View.Output && !c.finished[i] {
			c.task(&c.outputs, func() error { return c.copyOutput(i) }, func() { c.finished[i] = true })
		}
	}
	// A client that only looks at the output so far does not wait for the end.
	c.ended = c.View.Snapshot
	if c.First != nil {
		return c.send(*c.First)
	}
	return nil
}
