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
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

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
	r.outcome, err = loadEither[outcome](folder.path("outcome"))
	// The mark is looked at last, since whoever sets it then deletes the content.
	if (err != nil || request.Attach.Result && !r.contentIsSound()) && folder.Received().IsZero() {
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

// contentIsSound reads the packs that the outcome names, and reports whether they are as they were written.
func (r *run) contentIsSound() bool {
	for i, result := range r.outcome.Result.Trees {
		if result.PackSize == 0 {
			continue
		}
		objects, err := object.OpenStore(r.folder.objects(i), r.spec.Stores[i].Hash)
		if err != nil {
			return false
		}
		sound := len(objects.List()) == 1 && len(objects.Damaged(true)) == 0
		objects.Close()
		if !sound {
			return false
		}
	}
	return true
}

// checkMachine fails if the run may be alive on another machine that shares the
// state folder. Its lock would not show here, and a capture would end its workspace.
func (r *run) checkMachine(here string, folderIsShared bool) error {
	if !folderIsShared || r.spec.Machine == "" || r.spec.Machine == here || r.spec.Boot == workspace.Boot() {
		return nil
	}
	const text = "run %s was started on %q, and this node's address now leads to %q, which shares its folder; nothing was changed"
	return fault.New(fault.NoNode, text, r.folder.ID(), r.spec.Machine, here).
		WithHint("give the node that machine's address, then: ferry wait %s; if it is gone, see %s", r.folder.ID(), r.spec.Workspace)
}

// isShared reports whether path is on a file system that several machines mount.
func isShared(path string) bool {
	const lustre, gpfs, beegfs = 0x0bd00bd0, 0x47504653, 0x19830326
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil {
		return false
	}
	switch uint32(disk.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC, lustre, gpfs, beegfs:
		return true
	}
	return false
}

// outcomeLost is the failure of a run whose outcome is damaged, and cannot be captured again.
func (r *run) outcomeLost() *fault.Error {
	const text = "the node's record of what run %s changed is damaged, and its workspace has since been reused or removed; " +
		"those edits are lost, and nothing here was changed"
	return fault.New(fault.Transfer, text, r.folder.ID()).WithHint("run it again; `ferry drop %s` forgets this run", r.folder.ID())
}

// recover captures for a supervisor that died or failed to, or whose outcome is damaged.
func (r *run) recover() (err error) {
	here, _ := os.Hostname()
	if err := r.checkMachine(here, isShared(r.nodeDir)); err != nil {
		return err
	}
	ending := r.folder.savedEnding()
	if r.outcome.Ending != (protocol.Ending{}) {
		ending = r.outcome.Ending // only its content is damaged
	}
	ending.Rebooted = r.spec.Boot != workspace.Boot()
	ending.Recaptured = existsEither(r.folder.path("outcome")) || workspace.ReadLedger(r.spec.Workspace).Idle
	if !r.folder.hasFilesIn(r.spec.Workspace) {
		return r.outcomeLost()
	}
	if gone := !state.Exists(r.spec.Workspace); gone && ending.Recaptured {
		return r.outcomeLost()
	} else if gone {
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
			return r.notCollected(err)
		}
		if ending.Rebooted {
			t.TrustOlderThan(r.spec.Started)
		}
	}
	r.conclude(ending, r.capture(ending, false), false)
	return r.folder.removeScratch()
}
