package follow

import (
	"context"
	"errors"
	"slices"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// Jobs lists the jobs of a live sandbox, after it has passed on signal unless that is zero.
// It does not keep a session from being idle. For a sandbox that has ended, the error is link.ErrOver.
func Jobs(ctx context.Context, c *call.Call, run *runs.Run, signal protocol.JobSignal) (*protocol.JobList, error) {
	node, err := nodeOf(ctx, c, run)
	if err != nil {
		return nil, err
	}
	attach := &protocol.Attach{Run: run.ID, View: protocol.View{Background: true}, Job: protocol.Job{ID: protocol.AllJobs, Signal: signal}}
	conn, reply, err := c.Dialer.For(node).Dial(ctx, protocol.Request{Attach: attach}, nil)
	if isFinal(err) {
		return nil, link.ErrOver
	}
	if err != nil {
		return nil, explainLoss(err, run)
	}
	conn.Close()
	switch {
	case reply.Jobs != nil:
		// An id goes into hints, for the user to copy.
		reply.Jobs.Jobs = slices.DeleteFunc(reply.Jobs.Jobs, func(job protocol.JobStatus) bool { return !state.IsKey(job.ID) })
		return reply.Jobs, nil
	case !reply.Unknown || link.Unknown(ctx, c.Dialer, node, run.ID):
		return nil, link.ErrOver
	}
	return nil, fault.New(fault.Usage, "%s was started by an earlier ferry, which cannot list its commands", run.Title()).
		WithHint("`ferry logs %s ID` prints the output of a detached one; a session that is started now can do all this", run.Ref())
}

// explainLoss words the error for a connection that has broken, or could not be made, and leaves any other as it is.
func explainLoss(err error, run *runs.Run) error {
	if _, isKnown := errors.AsType[*fault.Error](err); isKnown || !errors.Is(err, wire.ErrLost) {
		return err
	}
	return fault.New(fault.NoNode, "%s cannot be reached (%s); %s stays there", run.Node.Name, err.Error(), run.Title()).
		WithHint("try again when it is back; `ferry doctor %s` checks it", run.Node.Name)
}

// AttachJob connects streams to a job that was started earlier, and follows it to its end. The end of ctx leaves it running.
// A job with a pty shows its latest output, and paints its screen again. Any other shows all the output that is kept.
func AttachJob(ctx context.Context, c *call.Call, run *runs.Run, job protocol.JobStatus, streams call.Streams) (*Exit, error) {
	f := newFollower(c, run, attached, streams)
	f.link.Job.ID = job.ID
	defer f.operate()()
	if job.Terminal && streams.Terminal != nil && streams.Stdout != nil {
		from := max(job.Written-mostBacklog, 0)
		f.link.View.Offsets[0] = from
		f.link.Output[0] = &backlog{to: streams.Stdout, missing: int(max(job.Written-from, 0)), isCut: from > 0}
		f.link.First = &protocol.Control{Resize: &streams.Terminal.Size, Redraw: true}
	}
	if run.IsSession() {
		closeTunnels, err := f.openTunnels(ctx)
		if err != nil {
			return nil, err
		}
		defer closeTunnels()
	} else {
		f.link.Beside = nil
	}
	return f.exit(ctx, f.attach(ctx))
}

// AwaitResult is Collect for a caller that has found the sandbox closed. It also waits for a check that is still at work.
func AwaitResult(ctx context.Context, c *call.Call, run *runs.Run) error {
	if run.State == runs.Running && run.TakesJobs() {
		if _, err := Jobs(ctx, c, run, protocol.JobSignal{}); errors.Is(err, link.ErrOver) {
			if err := FetchEnded(ctx, c, run); err != nil {
				return err
			}
		}
	}
	return Collect(ctx, c, run)
}

// RefuseOld is the error for a run that takes no jobs: link.ErrOver if its command has ended, and otherwise ErrTooOld.
func RefuseOld(ctx context.Context, c *call.Call, run *runs.Run) error {
	ended, err := HasEnded(ctx, c, run)
	switch {
	case err != nil:
		return err
	case ended:
		return link.ErrOver
	}
	return ErrTooOld(run)
}
