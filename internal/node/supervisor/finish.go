//go:build linux

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// finish captures what the command left, and has it checked if the trip asks.
// The workspace is back in its pool before clients hear of the end, so that a
// run which follows at once finds it.
func (r *run) finish(ending protocol.Ending, start *protocol.Start, check string, claim io.Closer) {
	var err error
	checks := check != "" && r.proper != nil && !ending.Lost && !ending.TimedOut && !isClosed(r.halted)
	if checks {
		err = r.check(check, ending, start.Sandbox.Entrypoint)
	}
	_ = r.box.Close()
	r.door.close()
	if !checks || err != nil {
		r.makeRoom()
		err = r.capture(ending, false)
	}
	r.outcome.Result.Reports = protocol.Reports{Network: r.door.report(), Tools: r.toolsReport(ending)}
	// A container that was killed from outside may have left files of root's.
	r.conclude(ending, err, start.Pool != "" && !ending.Lost)
	_ = claim.Close()
	close(r.ended)
	if r.current != nil {
		r.current.release()
	}
	r.finishLogs()
}

// makeRoom deletes the ended sandbox's /tmp, if the result may need its space.
// That can be slow, so otherwise it waits until the result is home.
func (r *run) makeRoom() {
	const plenty = 1 << 30
	var disk unix.Statfs_t
	if unix.Statfs(string(r.folder), &disk) == nil && disk.Bavail*uint64(disk.Bsize) < plenty {
		_ = state.RemoveAll(r.folder.path("scratch")) // the capture says if there is still too little
	}
}

// errWorkspaceGone is the error for a workspace that has lost a folder which no command can remove.
var errWorkspaceGone = errors.New("the workspace is gone")

// workspaceGone is the failure of a run whose workspace was deleted under it.
func (r *run) workspaceGone() *fault.Error {
	const text = "something on the node deleted %s during the run, with the command's edits; nothing here was changed"
	return fault.New(fault.Transfer, text, r.spec.Workspace).
		WithHint("keep ferry's folder there out of the way of cleaners, and run it again; `ferry drop %s` forgets this run", r.folder.ID())
}

// capture sets the outcome, which is not on disk yet.
func (r *run) capture(ending protocol.Ending, live bool) (err error) {
	defer r.time("capture")()
	if !state.Exists(r.workspace.Root()) {
		return errWorkspaceGone
	}
	r.outcome, err = r.collect(r.folder, live)
	r.outcome.Ending, r.outcome.Result.Timings = ending, r.timings
	return err
}

func (r *run) saveOutcome() error {
	return saveTwice(r.folder.path("outcome"), &r.outcome)
}

// conclude saves the outcome, or sets failure if that or the capture has
// failed, and lets go of the workspace.
func (r *run) conclude(ending protocol.Ending, err error, pooled bool) {
	if err == nil {
		_ = r.keepConversation() // the edits must come home without it, too
		r.outcome.Result.Attachments = r.folder.attachments()
		err = r.saveOutcome()
		_ = os.Remove(r.folder.path("checking"))
	}
	r.ending = r.outcome.Ending
	if err == nil {
		ending = r.ending // which has the check's verdict too
	}
	_ = r.folder.saveEnding(ending) // without it, only the exit code is lost if the outcome is
	switch {
	case errors.Is(err, errWorkspaceGone):
		r.failure = r.workspaceGone()
		r.workspace.Abandon()
	case err != nil:
		r.failure = fault.New(fault.Transfer, "the command's edits could not be collected: %w", err).
			WithHint("they are safe on the node in %s; mend the cause, then: ferry wait %s", r.workspace.Root(), r.folder.ID())
		r.workspace.Abandon()
	case r.outcome.Incomplete:
		r.workspace.Abandon()
	case !pooled || r.workspace.Release() != nil:
		_ = r.workspace.Discard() // clean-up finishes what this cannot
	}
}

// ErrAlive is the error of Replay for a run that has a supervisor.
var ErrAlive = errors.New("the run has a supervisor")

// Replay answers the Attach in request for a run whose supervisor has gone,
// and first does the capture if the supervisor did not get to.
func Replay(nodeDir string, folder Folder, request protocol.Request, stream io.ReadWriteCloser) error {
	lock, err := state.TryLock(string(folder), state.Exclusive)
	if errors.Is(err, state.ErrBusy) {
		return ErrAlive
	}
	defer lock.Release()
	if errors.Is(err, os.ErrNotExist) || err == nil && !folder.Started() {
		return wire.Send(wire.NewChannel(stream, false), protocol.Reply{NotStarted: true, Unknown: err != nil})
	}
	if attach := request.Attach; attach.Job.ID != "" || attach.Exchange != "" {
		return wire.Send(wire.NewChannel(stream, false), protocol.Reply{Over: true})
	}
	var r *run
	if err == nil {
		r = newRun(nodeDir, folder)
		r.spec, err = loadEither[spec](folder.path("spec"))
	}
	if err != nil {
		return wire.Send(wire.NewChannel(stream, false), protocol.Reply{Fault: fault.From(err, fault.Transfer)})
	}
	if r.outcome, err = loadEither[outcome](folder.path("outcome")); err != nil && folder.Received().IsZero() {
		if err := r.recover(); err != nil {
			r.failure = fault.From(err, fault.Transfer)
		}
	}
	lock.Release()
	r.started, r.ending = true, r.outcome.Ending
	close(r.settled)
	r.open(nil)
	close(r.ended)
	r.finishLogs()
	r.attach(r.job, stream, request)
	return nil
}

// outcomeLost is the failure of a run whose outcome is damaged, and cannot be captured again.
func (r *run) outcomeLost() *fault.Error {
	const text = "the node's record of what run %s changed is damaged, and its workspace has since been reused or removed; nothing here was changed"
	return fault.New(fault.Transfer, text, r.folder.ID()).WithHint("run it again; `ferry drop %s` forgets this run", r.folder.ID())
}

// recover captures for a supervisor that died or failed to, or whose outcome is damaged.
func (r *run) recover() (err error) {
	ending := r.folder.savedEnding()
	ending.Rebooted = r.spec.Boot != workspace.Boot()
	ending.Recaptured = state.Exists(r.folder.path("outcome")) || workspace.ReadLedger(r.spec.Workspace).Idle
	if !r.folder.hasFilesIn(r.spec.Workspace) {
		return r.outcomeLost()
	}
	if !state.Exists(r.spec.Workspace) {
		return r.workspaceGone()
	}
	// The sandbox ends with its supervisor, but not in the same instant.
	if err := sandbox.AwaitEnd(r.folder.path("scratch")); err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond)
	defer r.closeStores()
	if err := r.openStores(context.Background()); err != nil {
		return err
	}
	r.workspace, err = besideCleanUp(func() (*workspace.Workspace, error) {
		return workspace.Reopen(r.spec.Workspace, cmp.Or(r.spec.Identity, builtInIdentity()))
	})
	if err != nil {
		return err
	}
	if !r.folder.hasFilesIn(r.spec.Workspace) {
		r.workspace.Abandon()
		return r.outcomeLost()
	}
	for i, spec := range r.spec.Trees {
		t, err := r.workspace.AddTree(spec, r.stores[i])
		if err != nil {
			r.workspace.Abandon()
			return err
		}
		if ending.Rebooted {
			t.TrustOlderThan(r.spec.Started)
		}
	}
	r.conclude(ending, r.capture(ending, false), false)
	return r.folder.removeScratch()
}
