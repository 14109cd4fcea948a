package follow

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// The functions in this file follow a run that was started earlier, perhaps by another process.

// Find is call.FindRun for a verb that is meant for a run that is out. If none is
// named and the last one has ended, it points the user to one that has not.
func Find(ctx context.Context, c *call.Call, ref string) (*runs.Run, error) {
	run, err := c.FindRun(ctx, ref)
	if err != nil || ref != "" || run.IsOut() {
		return run, err
	}
	list := c.Home.Of(run.Dir)
	if i := slices.IndexFunc(list, func(r *runs.Run) bool { return r.State == runs.Running && !r.IsSession() }); i >= 0 {
		c.Notice("the last run has ended; run %s, which was started before it, is still out, and must be named", list[i].ID)
	}
	return run, nil
}

// Wait sees a run to its end, landing included.
func Wait(ctx context.Context, c *call.Call, run *runs.Run) error {
	return newFollower(c, run, waiting, call.Streams{}).seeThrough(ctx)
}

// Attach is Wait with streams. Output goes on from where the user last saw it.
// A session has no command to take input or signals, so there a signal only detaches.
func Attach(ctx context.Context, c *call.Call, run *runs.Run, streams call.Streams) error {
	if run.IsSession() {
		untilSignal, stop := streams.UntilSignal(context.WithoutCancel(ctx))
		defer func() { _ = stop() }() // a signal only detaches, which is no error
		streams = call.Streams{Stdout: streams.Stdout, Stderr: streams.Stderr, Leave: untilSignal.Done()}
	}
	f := newFollower(c, run, attached, streams)
	if streams.Terminal != nil && run.Terminal {
		f.link.First = &protocol.Control{Resize: &streams.Terminal.Size, Redraw: true}
	}
	return f.seeThrough(ctx)
}

func (f *follower) seeThrough(ctx context.Context) error {
	f.link.View.Offsets = f.run.Offsets
	if !f.run.IsOut() {
		return f.finish(ctx, nil)
	}
	closeTunnels, err := f.openTunnels(ctx)
	if err != nil {
		return err
	}
	stopShowing := f.show()
	err = f.attach(ctx)
	stopShowing()
	closeTunnels()
	err = f.finish(ctx, err)
	if f.run.Visit && f.run.State == runs.Held && err == nil {
		return f.call.Home.MakeLast(f.run)
	}
	return err
}

// Stop ends a run's command, and brings its result home without landing it.
func Stop(ctx context.Context, c *call.Call, run *runs.Run) error {
	if !run.IsOut() {
		return nil
	}
	return newFollower(c, run, stopping, call.Streams{}).fetch(ctx)
}

// Fetch brings a run's result home, once it has one, without landing it.
func Fetch(ctx context.Context, c *call.Call, run *runs.Run) error {
	return newFollower(c, run, waiting, call.Streams{}).fetch(ctx)
}

func (f *follower) fetch(ctx context.Context) error {
	err := f.attach(ctx)
	if isFinal(err) {
		return f.finish(ctx, err)
	}
	return err
}

// Collect makes sure that a run's result is at home. It fetches one that waits on its node, and refuses a run that has none yet.
func Collect(ctx context.Context, c *call.Call, run *runs.Run) error {
	if run.Collected {
		return nil
	}
	if run.State == runs.Failed && !run.IsOut() {
		why := "it failed"
		if run.Error != nil {
			why = run.Error.Message
		}
		return fault.New(fault.Usage, "run %s has no result: %s", run.ID, why).
			WithKind(fault.NoResult).WithHint("see its record with: ferry show %s", run.ID)
	}
	ended, err := HasEnded(ctx, c, run)
	switch {
	case err != nil:
		return err
	case ended:
		return Fetch(ctx, c, run)
	case run.IsSession():
		return fault.New(fault.Usage, "run %s is a session that is still up", run.ID).WithKind(fault.StillRunning).
			WithHint("fetch its edits so far with: ferry session pull --hold %s", run.Session.Name)
	}
	return fault.New(fault.Usage, "run %s is still running", run.ID).WithKind(fault.StillRunning).
		WithHint("wait for it with `ferry wait %[1]s`, or end it with `ferry stop %[1]s`", run.ID)
}

// Logs writes a run's output so far, or with untilEnd, all of it as it comes.
func Logs(ctx context.Context, c *call.Call, run *runs.Run, stdout, stderr io.Writer, untilEnd bool) error {
	if run.Session.Pull {
		noOutput := fault.New(fault.Usage, "run %s is a pull from a session, and has no output", run.ID).WithKind(fault.NotFound)
		return noOutput.WithHint("for that of a detached command: ferry session logs %s ID", cmp.Or(run.Session.Name, "NAME"))
	}
	if isKept, err := c.Dialer.For(run.Node).KeptOutput(run.ID, stdout, stderr); isKept {
		return err
	}
	f := newFollower(c, run, logMode(untilEnd), call.Streams{Stdout: stdout, Stderr: stderr})
	switch err := f.attach(ctx); {
	case isFinal(err) && run.Collected:
		return fault.New(fault.Usage, "the output of run %s is no longer kept; its result came home", run.ID).WithKind(fault.NotFound).
			WithHint("ferry show %s", run.ID)
	case isNotStarted(err):
		return fault.New(fault.Usage, "%s has no output of run %s: it never started, or was cleaned up", run.Node.Name, run.ID).
			WithKind(fault.NotFound).
			WithHint("ferry show %s", run.ID)
	case errors.Is(err, link.ErrDetached):
		return f.link.OutputError()
	default:
		return err
	}
}

func logMode(untilEnd bool) mode {
	if untilEnd {
		return tailingOutput
	}
	return readingOutput
}
