package ferry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// A follower sees one run from its node to its end at home. Other processes may
// follow the same run: whichever gets its lock first does each step.
type follower struct {
	*call
	run     *runs.Run
	link    *link.Link
	tunnels tunnels
	// logins are the run's. A connection's helpers may not read its record, which is read anew beside them.
	logins []protocol.Login
	// sent are the manifests that went out, where this process sent them.
	sent []tree.Manifest
	// spareTime, if set, is work for when home only waits for its disk.
	spareTime func()
	// started, if set, is called when the command has.
	started func()

	timing  sync.Mutex
	timings map[string]time.Duration
}

func (f *follower) time(phase string) (end func()) {
	began := time.Now()
	return func() {
		f.timing.Lock()
		defer f.timing.Unlock()
		f.timings[phase] += time.Since(began)
	}
}

func (f *follower) connect(streams Streams, view protocol.View) {
	f.timings = map[string]time.Duration{}
	f.link = &link.Link{
		Streams: link.Streams{Stdin: streams.Stdin, Output: [2]io.Writer{streams.Stdout, streams.Stderr}, Signals: streams.Signals, Detach: streams.Leave},
		Run:     f.run.ID, Dialer: f.dialer, News: news{f}, Receive: f.receive, Beside: f.beside, View: view,
	}
	if terminal := streams.Terminal; terminal != nil {
		f.link.Resize = terminal.Resize
	}
}

// untilSignal returns a context that a signal for the command, or a detach, ends. It is for the
// time when there is no command to pass it to.
func (f *follower) untilSignal(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-f.link.Signals:
			cancel(errInterrupted())
		case <-f.link.Detach:
			cancel(errInterrupted())
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}

func errInterrupted() error {
	return fault.New(fault.Transfer, "interrupted before the command started; nothing was changed").WithHint("run it again when you are ready")
}

// news passes on what a link has to say.
type news struct{ *follower }

func (n news) Progress(p protocol.Progress) {
	n.notify(Event{Phase: Sending, Done: p.Done, Total: p.Total})
}
func (n news) Notice(line string) { n.notice("%s", line) }
func (n news) Started() {
	if n.tunnels.handOver != nil {
		n.tunnels.handOver()
	}
	if n.notify(Event{Phase: Started}); n.started != nil {
		n.started()
	}
}
func (n news) Reconnecting() {
	n.notice("the connection was lost; the run goes on, and ferry keeps trying")
}
func (n news) Missed(bytes int64) {
	n.notice("%s of output are no longer in the node's log", source.FormatSize(bytes))
}

// withResult calls use under the run's lock, with its record read anew.
func (k *call) withResult(ctx context.Context, run *runs.Run, use func(*result.Result) error) error {
	lock, err := run.Lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	opened, err := result.Open(ctx, k.home, run, k.notice)
	if err != nil {
		return err
	}
	defer opened.Close()
	return use(opened)
}

func (f *follower) receiving(p protocol.Progress) {
	f.notify(Event{Phase: Receiving, Done: p.Done, Total: p.Total})
}

func (f *follower) receive(bulk *wire.Channel, ending protocol.Ending) error {
	defer f.time("receive")()
	if f.spareTime != nil {
		go f.spareTime()
	}
	if ending.Lost && f.dialer.KilledForMemory(context.Background(), f.run.Node, f.run.ID) {
		ending = protocol.Ending{Code: 128 + int(syscall.SIGKILL), OutOfMemory: true}
	}
	err := f.withResult(context.Background(), f.run, func(opened *result.Result) error {
		if f.run.Collected {
			return nil
		}
		return opened.Receive(bulk, ending, f.sent, f.receiving)
	})
	if _, known := errors.AsType[*fault.Error](err); err == nil || known || errors.Is(err, wire.ErrLost) {
		return err
	}
	return fault.New(fault.Transfer, "the result could not be stored here: %w; it is safe on the node, and your checkout is untouched", err).
		WithHint("mend the cause, then: ferry wait %s", f.run.ID)
}

// isFinal reports whether a link's error says that no result will ever come.
func isFinal(linkErr error) bool {
	_, notStarted := errors.AsType[*link.NotStarted](linkErr)
	_, gone := errors.AsType[*reach.Gone](linkErr)
	return notStarted || gone
}

// partWithNode lets the node go if nothing more can come from it, and passes linkErr on.
func (f *follower) partWithNode(ctx context.Context, linkErr error) error {
	if f.link.View.Result && (linkErr == nil && f.run.Collected || isFinal(linkErr)) {
		f.releaseNode(ctx, f.run.Node, f.run.ID)
	}
	return linkErr
}

func (k *call) releaseNode(ctx context.Context, node config.Node, run string) {
	if err := k.dialer.Release(context.WithoutCancel(ctx), node, run); err != nil {
		k.notice("%v; `ferry gc` tries again", err)
	}
}

// finish records how following the run went, which linkErr says, and does the
// landing that the run was started with, if that is still due.
func (f *follower) finish(ctx context.Context, linkErr error) error {
	f.notify(Event{Phase: Ended})
	if errors.Is(linkErr, link.ErrDetached) {
		linkErr = nil
	}
	if f.run.State == "" {
		return linkErr // it never got on record
	}
	// What has come this far is seen through, whatever becomes of ctx.
	ctx = context.WithoutCancel(ctx)
	err := f.withResult(ctx, f.run, func(opened *result.Result) error {
		run := f.run
		if run.Sent, run.Received = run.Sent+f.link.Sent, run.Received+f.link.Received; f.link.View.Owner {
			run.Offsets = f.link.View.Offsets
		}
		if isFinal(linkErr) && run.Collected {
			linkErr = nil // another process has fetched the result, and let the node go
		} else if isFinal(linkErr) {
			run.State, run.Ended, run.Error = runs.Failed, time.Now(), fault.From(linkErr, fault.Transfer)
			notStarted, _ := errors.AsType[*link.NotStarted](linkErr)
			run.Missing = notStarted != nil && notStarted.Unsure
		} else if run.State == runs.Failed && f.link.HasStarted() {
			run.State, run.Ended, run.Error = runs.Running, time.Time{}, nil // its node knows it again
		}
		var err error
		if run.LandingDue && linkErr == nil {
			landed := f.time("land")
			err = f.land(ctx, opened)
			landed()
		}
		if run.Attempt > 0 && run.Collected && run.Lines == nil {
			run.Lines, _ = opened.CountLines(ctx) // they are only for comparing
		}
		if run.Error == nil {
			run.Error = endingError(run)
		}
		if maps.Copy(run.Timings, f.timings); f.link.StopOnCancel {
			run.Timings["total"] = time.Since(run.Started)
		}
		return cmp.Or(err, run.Save())
	})
	if f.run.Collected && !f.run.LandingDue && !state.Exists(f.run.Path("record")) {
		err = nil // nothing was left to do, so clean-up was free to remove it
	}
	if err = cmp.Or(linkErr, err); err == nil && f.run.Error != nil {
		return f.run.Error
	}
	return cmp.Or(err, f.link.OutputError())
}

func (f *follower) land(ctx context.Context, opened *result.Result) error {
	switch wishes := f.run.Wishes; {
	case f.run.Ending.Rebooted:
		return opened.Hold(fault.New(fault.Held, "%s went down while the command ran; its edits so far are held, since files may be half written", f.run.Node.Name).
			WithHint("look at them with `ferry diff %[1]s`, and land them with `ferry apply %[1]s`", f.run.ID))
	case f.run.Ending.Recaptured:
		const text = "the record of the command's edits on %s was damaged; they were collected anew and are held, since its files lay idle meanwhile"
		return opened.Hold(fault.New(fault.Held, text, f.run.Node.Name).
			WithHint("look at them with `ferry diff %[1]s`, and land them with `ferry apply %[1]s`", f.run.ID))
	case wishes.Hold || f.run.Ending.SetupFailed || f.run.IsSession():
		return opened.Hold(nil)
	case wishes.Branch != "":
		return opened.Branch(ctx, wishes.Branch)
	case wishes.Strict:
		return opened.Land(ctx, result.How{Unattended: true, Veto: func(t *runs.Tree) ([]protocol.Note, error) {
			return f.changedSince(ctx, t, wishes)
		}})
	}
	return opened.Land(ctx, result.How{Unattended: true})
}

// endingError says why a command has no exit code, or is nil.
func endingError(run *runs.Run) *fault.Error {
	switch ending := run.Ending; {
	case ending.SetupFailed:
		how := fmt.Sprint("failed with exit code ", ending.Code)
		if ending.TimedOut {
			how = "was stopped at the timeout"
		} else if ending.Code == 0 {
			how = "was interrupted"
		}
		return fault.New(fault.Transfer, "the set-up %s, so the command was not started; your checkout is untouched", how).
			WithHint("mend --setup and run again; its output is in: ferry logs %s", run.ID)
	case !ending.Lost:
		return nil
	case run.IsSession():
		return fault.New(fault.Transfer, "session %q was cut off on %s; its unpulled work came home", run.Session.Name, run.Node.Name).WithHint("see it with: ferry show %s", run.ID)
	}
	return fault.New(fault.Transfer, "the command was cut off on %s, so it has no exit code; its edits so far came home", run.Node.Name).
		WithHint("go on from them with: ferry run --from %s -- COMMAND", run.ID)
}
