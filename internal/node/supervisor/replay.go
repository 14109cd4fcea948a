//go:build linux

package supervisor

import (
	"errors"
	"io"
	"os"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/supervisor/transfer"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend/namespaces"
	"github.com/ferry/ferry/internal/state"
)

// ErrAlive is the error of Replay for a run that has a supervisor.
var ErrAlive = errors.New("the run has a supervisor")

// Replay answers the Attach in request for a run whose supervisor has gone,
// and first does the capture if the supervisor did not get to.
func Replay(nodeDir string, folder runfolder.Folder, request protocol.Request, stream io.ReadWriteCloser) error {
	lock, err := state.TryLock(string(folder), state.Exclusive)
	if errors.Is(err, state.ErrBusy) {
		return ErrAlive
	}
	defer lock.Release()
	if errors.Is(err, os.ErrNotExist) || err == nil && !folder.Started() {
		return job.Reply(stream, protocol.Reply{NotStarted: true, Unknown: err != nil})
	}
	if attach := request.Attach; attach.Job.ID != "" || attach.Exchange != "" {
		return job.Reply(stream, protocol.Reply{Over: true})
	}
	var spec runfolder.Spec
	if err == nil {
		spec, err = folder.LoadSpec()
	}
	if err != nil {
		return job.Reply(stream, protocol.Reply{Fault: fault.From(err, fault.Transfer)})
	}
	outcome, err := loadOrRecover(nodeDir, folder, spec, request.Attach.Result)
	lock.Release()
	hooks := resultHooks(folder, &outcome, spec.Stores)
	job.Replay(logPrefix(folder), hooks, outcome.Ending, fault.From(err, fault.Transfer)).Attach(stream, request)
	return nil
}

// loadOrRecover returns the saved outcome, or captures again if home still needs one that is missing or damaged.
func loadOrRecover(nodeDir string, folder runfolder.Folder, spec runfolder.Spec, withContent bool) (runfolder.Outcome, error) {
	outcome, err := folder.LoadOutcome()
	sound := err == nil && (!withContent || folder.ContentIsSound(outcome, spec.Stores))
	// The mark is looked at last, since whoever sets it then deletes the content.
	if sound || !folder.Received().IsZero() {
		return outcome, nil
	}
	if spec.Identity == (workspace.Identity{}) {
		spec.Identity = identityOf(namespaces.Identity())
	}
	return transfer.Recover(nodeDir, folder, spec, outcome.Ending)
}
