//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// finish captures what the command left. The workspace is back in its pool
// before clients hear of the end, so that a run which follows at once finds it.
func (r *run) finish(ending protocol.Ending, pooled bool, claim io.Closer) {
	r.timings["command"] = time.Since(r.command.started)
	r.door.close()
	r.reports = protocol.Reports{Network: r.door.report(), Tools: r.toolsReport(ending)}
	r.conclude(ending, pooled)
	_ = claim.Close()
	close(r.ended)
	r.command.drained.Wait()
}

// conclude sets outcome or failure, and lets go of the workspace.
func (r *run) conclude(ending protocol.Ending, pooled bool) {
	switch err := r.capture(ending); {
	case err != nil:
		r.failure = fault.New(fault.Transfer, "the command's edits could not be collected: %w", err).
			WithHint("they are safe on the node in %s; mend the cause, then: ferry wait %s", r.workspace.Root(), r.folder.ID())
		_ = r.folder.saveEnding(ending) // without it, only the exit code is lost
		r.workspace.Abandon()
	case r.outcome.Incomplete:
		r.workspace.Abandon()
	case !pooled || r.workspace.Release() != nil:
		_ = r.workspace.Discard() // clean-up finishes what this cannot
	}
}

func (r *run) capture(ending protocol.Ending) error {
	captured := r.time("capture")
	r.outcome = outcome{Ending: ending, Result: protocol.Result{Workspace: r.workspace.ID(), Timings: r.timings, Reports: r.reports}}
	for i, t := range r.workspace.Trees {
		if err := os.RemoveAll(r.folder.objects(i)); err != nil {
			return err
		}
		objects, err := object.OpenStore(r.folder.objects(i), r.stores[i].Hash)
		if err != nil {
			return err
		}
		found, err := t.Capture(context.Background(), objects, r.spec.MaxResult)
		if err == nil && found.PackSize > 0 {
			err = objects.Sync()
		}
		if objects.Close(); err != nil {
			return err
		}
		r.outcome.Result.Trees = append(r.outcome.Result.Trees, found.TreeResult)
		r.outcome.Changes = append(r.outcome.Changes, found.Changes.Append(nil))
		r.outcome.Incomplete = r.outcome.Incomplete || found.Incomplete
	}
	_ = r.keepConversation() // the edits must come home without it, too
	r.outcome.Result.Attachments = r.folder.attachments()
	captured()
	return state.Save(r.folder.path("outcome"), &r.outcome, state.Durable)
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
	var r *run
	if err == nil {
		r, err = newRun(nodeDir, folder)
	}
	if err == nil {
		r.spec, err = state.Load[spec](folder.path("spec"))
	}
	if err != nil {
		return wire.Send(wire.NewChannel(stream, false), protocol.Reply{Fault: fault.From(err, fault.Transfer)})
	}
	if r.outcome, err = state.Load[outcome](folder.path("outcome")); err != nil && folder.Received().IsZero() {
		if err := r.recover(); err != nil {
			r.failure = fault.From(err, fault.Transfer)
		}
	}
	lock.Release()
	close(r.settled)
	close(r.ended)
	for _, log := range r.logs {
		log.finish()
	}
	r.welcome(stream, request)
	return nil
}

// recover captures for a supervisor that died, or failed to.
func (r *run) recover() (err error) {
	ending := r.folder.savedEnding()
	ending.Rebooted = r.spec.Boot != workspace.Boot()
	// The sandbox ends with its supervisor, but not in the same instant.
	time.Sleep(200 * time.Millisecond)
	defer r.closeStores()
	if err := r.openStores(context.Background()); err != nil {
		return err
	}
	r.workspace, err = besideCleanUp(func() (*workspace.Workspace, error) { return workspace.Reopen(r.spec.Workspace, identity()) })
	if err != nil {
		return err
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
	r.conclude(ending, false)
	return state.RemoveAll(r.folder.path("scratch"))
}
