//go:build linux

package transfer

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/subid"
	"github.com/ferry/ferry/internal/state"
)

// Recover captures for a supervisor that died or failed to, or whose outcome is
// damaged. known is the ending in that outcome, or zero. The caller holds the
// folder's lock, and has put in spec the identity of the workspace's owner.
func Recover(nodeDir string, folder runfolder.Folder, spec runfolder.Spec, known protocol.Ending) (runfolder.Outcome, error) {
	s := &Trees{folder: folder, spec: spec}
	here, _ := os.Hostname()
	if err := checkMachine(folder.ID(), spec, here, isShared(nodeDir)); err != nil {
		return runfolder.Outcome{}, err
	}
	ending := known
	if ending == (protocol.Ending{}) {
		ending = folder.SavedEnding()
	}
	tokens := folder.SavedTokens()
	ending = ending.StoppedFor(tokens.Stop)
	ending.Rebooted = spec.Boot != workspace.Boot()
	ending.Recaptured = folder.HasOutcome() || workspace.ReadLedger(spec.Workspace).Idle
	if err := s.reopen(nodeDir, ending); err != nil {
		return runfolder.Outcome{}, err
	}
	defer s.Close()
	began := time.Now()
	lost, err := s.Salvage(context.Background())
	if err != nil {
		s.Workspace.Abandon()
		return runfolder.Outcome{}, s.notCollected(err)
	}
	outcome, err := s.Capture(ending, false)
	outcome.Result.Timings = map[string]time.Duration{"capture": time.Since(began)}
	outcome.Result.Reports.Usage = tokens.Usage
	if lost != nil {
		s.noteLost(&outcome.Result, lost)
	}
	failure := s.Conclude(&outcome, ending, err)
	err = folder.RemoveScratch()
	if failure != nil {
		return outcome, failure
	}
	return outcome, err
}

// reopen takes the workspace as the run left it, once no process of the run is left.
func (s *Trees) reopen(nodeDir string, ending protocol.Ending) error {
	dir := s.spec.Workspace
	gone := !state.Exists(dir)
	if !s.folder.HasFilesIn(dir) || gone && ending.Recaptured {
		return s.outcomeLost()
	}
	if gone {
		return s.workspaceGone()
	}
	// The sandbox ends with its supervisor, but not in the same instant.
	if err := sandbox.AwaitEnd(s.folder.Scratch()); err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond)
	err := s.open(context.Background(), nodeDir, func() (*workspace.Workspace, error) { return workspace.Reopen(dir, s.spec.Identity) })
	if err != nil {
		return err
	}
	if err := s.reclaim(); err != nil {
		s.Workspace.Abandon()
		s.Close()
		return s.notCollected(err)
	}
	if err := s.restoreTrees(ending.Rebooted); err != nil {
		s.Workspace.Abandon()
		s.Close()
		return err
	}
	return nil
}

// reclaim takes back what other users in the run's containers have written, which this process might not be allowed to read.
func (s *Trees) reclaim() error {
	if err := s.Remains().TakeBack(context.Background()); err != nil {
		return err
	}
	if !state.Exists(s.Workspace.DockerStore()) {
		return nil
	}
	for _, folder := range append(s.Workspace.WrittenByCommands(), s.folder.Scratch()) {
		if err := subid.MakeAccessible(folder); err != nil {
			return err
		}
	}
	return nil
}

func (s *Trees) restoreTrees(rebooted bool) error {
	// Another run may have taken the workspace before it was locked.
	if !s.folder.HasFilesIn(s.spec.Workspace) {
		return s.outcomeLost()
	}
	for i, spec := range s.spec.Trees {
		t, err := s.Workspace.AddTree(spec, s.stores[i])
		if err != nil {
			return s.notCollected(err)
		}
		if rebooted {
			t.TrustOlderThan(s.spec.Started)
		}
	}
	return nil
}

// checkMachine fails if the run may be alive on another machine that shares the
// state folder. Its lock would not show here, and a capture would end its workspace.
func checkMachine(run string, spec runfolder.Spec, here string, folderIsShared bool) error {
	if !folderIsShared || spec.Machine == "" || spec.Machine == here || spec.Boot == workspace.Boot() {
		return nil
	}
	const text = "run %s was started on %q, and this node's address now leads to %q, which shares its folder; nothing was changed"
	return fault.New(fault.NoNode, text, run, spec.Machine, here).
		WithHint("give the node that machine's address, then: ferry wait %s; if it is gone, see %s", run, spec.Workspace)
}

// isShared reports whether path is on a file system that several machines mount.
func isShared(path string) bool {
	const lustre, gpfs, beegfs = 0x0bd00bd0, 0x47504653, 0x19830326
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil {
		return false
	}
	switch uint32(disk.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC,
		unix.AFS_SUPER_MAGIC, lustre, gpfs, beegfs:
		return true
	}
	return false
}

// outcomeLost is the failure of a run whose outcome is damaged, and cannot be captured again.
func (s *Trees) outcomeLost() *fault.Error {
	const text = "the node's record of what run %s changed is damaged, and its workspace has since been reused or removed; " +
		"those edits are lost, and nothing here was changed"
	return fault.New(fault.Transfer, text, s.folder.ID()).WithHint("run it again; `ferry drop %s` forgets this run", s.folder.ID())
}
