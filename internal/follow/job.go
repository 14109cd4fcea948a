package follow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
)

// Exit is how a job has ended. A job is one command in a sandbox that is up already.
type Exit struct {
	ID string
	// Code is nil for a job that goes on.
	Code        *int
	TimedOut    bool
	OutOfMemory bool
}

// Job starts a command in a run's sandbox, and follows it until it ends, or with detach until it has started.
func Job(ctx context.Context, c *call.Call, run *runs.Run, command protocol.Command, streams call.Streams, detach bool) (*Exit, error) {
	m := running
	if detach {
		m = detaching
	}
	f := newFollower(c, run, m, streams)
	f.link.Job = protocol.Job{ID: state.Key(rand.Text())[:12], Kept: detach}
	// A copy, which ferry's own program makes, has no use for ports or logins. A run's are served for its own command.
	if isCopy := command.Args[0] == protocol.Program; isCopy || !run.IsSession() || detach && c.Keeper == nil {
		f.link.Beside = nil
	} else {
		closeTunnels, err := f.openTunnels(ctx)
		if err != nil {
			return nil, err
		}
		defer closeTunnels()
	}
	defer f.operate()()
	conn, err := f.awaitPlace(ctx, streams)
	if err == nil {
		err = f.link.Exec(ctx, conn, command)
	}
	return f.exit(ctx, explainFolder(err, command.Dir, run))
}

// awaitPlace returns a connection for a new job. That waits for the sandbox's set-up, so a signal on streams ends it.
func (f *follower) awaitPlace(ctx context.Context, streams call.Streams) (*transport.RunConn, error) {
	node, err := nodeOf(ctx, f.call, f.run)
	if err != nil {
		return nil, err
	}
	untilSignal, stop := streams.UntilSignal(ctx)
	conn, err := f.link.EnterForJob(untilSignal, node)
	if interrupted := stop(); interrupted != nil {
		if conn != nil {
			conn.Close()
		}
		return nil, interrupted
	}
	return conn, err
}

// explainFolder words the error for a folder that a command cannot start in. Only
// home can say that the usage was wrong, since a node may not send that code.
func explainFolder(err error, dir string, session *runs.Run) error {
	if !isNotStarted(err) || !fault.HasKind(err, fault.NoFolder) {
		return err
	}
	code := fault.Usage
	if dir == "" {
		code = fault.Transfer // the working folder is gone
	}
	return fault.New(code, "%w; the command was not started", err).
		WithHint("name a folder that the sandbox has, with --cwd or a full path; a relative one counts from %s", session.Session.Workdir)
}

// JobLogs writes the output so far of a job that was detached, or with untilEnd, all of it as it comes.
func JobLogs(ctx context.Context, c *call.Call, run *runs.Run, id string, stdout, stderr io.Writer, untilEnd bool) (*Exit, error) {
	if !state.IsKey(id) {
		return nil, fault.New(fault.Usage, "%q is no command's id", id).WithHint("`ferry ps %s` lists them", run.Ref())
	}
	f := newFollower(c, run, logMode(untilEnd), call.Streams{Stdout: stdout, Stderr: stderr})
	f.link.Job.ID = id
	err := f.attach(ctx)
	if !untilEnd && errors.Is(err, link.ErrOver) {
		// The job has ended, and only a follower that waits for the end is told how.
		f.link.View.Snapshot = false
		err = f.attach(ctx)
	}
	return f.exit(ctx, err)
}

// exit takes the error that the link to a job has ended with.
func (f *follower) exit(ctx context.Context, err error) (*Exit, error) {
	f.call.Notify(call.Event{Phase: call.Ended})
	exit, ending := &Exit{ID: f.link.Job.ID}, f.link.Ending
	switch {
	case errors.Is(err, link.ErrDetached):
		return exit, f.link.OutputError()
	case errors.Is(err, link.ErrOver) && f.link.MayHaveStarted():
		// To a caller, ErrOver says that nothing has run.
		const text = "%s ended while the connection was lost, so the command's exit code is unknown; its files are safe"
		return nil, fault.New(fault.Transfer, text, f.run.Title()).WithKind(fault.CutOff).
			WithHint("see them with: ferry diff %s", f.run.ID)
	case err != nil && !f.link.HasStarted():
		return nil, cmp.Or(context.Cause(ctx), err)
	case err != nil:
		return nil, err
	case ending == nil:
		return exit, nil
	case ending.Closed:
		const text = "the command of run %s has ended, and the sandbox with it, so this one was killed; its edits are in the run's result"
		return nil, fault.New(fault.Transfer, text, f.run.ID).WithKind(fault.CutOff).
			WithHint("go on from there with: ferry shell %s", f.run.ID)
	case !f.run.IsSession() && ending.Lost:
		return nil, fault.New(fault.Transfer, "the sandbox of run %s ended under the command; its files are safe", f.run.ID).
			WithKind(fault.CutOff).WithHint("fetch them with: ferry wait %s", f.run.ID)
	case ending.TokenStop != "":
		return nil, tokenStop(f.run, ending.TokenStop)
	case ending.Lost || ending.Code < 0 || ending.Code > 255:
		return nil, fault.New(fault.Transfer, "the session's sandbox ended under the command; its files are safe").WithKind(fault.CutOff).
			WithHint("fetch them with: ferry session down %s", f.run.Session.Name)
	}
	exit.Code = &ending.Code
	exit.TimedOut = ending.TimedOut
	exit.OutOfMemory = ending.OutOfMemory
	if ending.TimedOut {
		exit.Code = new(protocol.TimeoutCode)
	}
	return exit, cmp.Or(f.link.OutputError(), context.Cause(ctx))
}
