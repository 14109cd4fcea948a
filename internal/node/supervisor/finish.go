//go:build linux

package supervisor

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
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

// notCollected is the failure of a capture that can be tried again.
func (r *run) notCollected(cause error) *fault.Error {
	return fault.New(fault.Transfer, "the command's edits could not be collected: %w", cause).
		WithHint("they are safe on the node in %s; mend the cause, then: ferry wait %s", r.workspace.Root(), r.folder.ID())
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
		r.failure = r.notCollected(err)
		r.workspace.Abandon()
	case r.outcome.Incomplete:
		r.workspace.Abandon()
	case !pooled || r.workspace.Release() != nil:
		_ = r.workspace.Discard() // clean-up finishes what this cannot
	}
}
