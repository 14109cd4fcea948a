//go:build linux

package transfer

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// errWorkspaceGone is the error for a workspace that has lost a folder which no command can remove.
var errWorkspaceGone = errors.New("the workspace is gone")

// Capture returns the run's outcome, which is not saved yet. live says that the
// sandbox's processes are only paused; otherwise none may be left.
func (s *Trees) Capture(ending protocol.Ending, live bool) (runfolder.Outcome, error) {
	if !state.Exists(s.Workspace.Root()) {
		return runfolder.Outcome{}, errWorkspaceGone
	}
	found, err := s.collect(s.folder, live, s.carryFrom(""))
	s.folder.SaveBrought(&s.brought)
	found.Ending = ending
	return found, err
}

// collect captures every tree, with the content in into. On a full disk it makes
// what room it can: first the workspace's reserve goes, then what is ignored, and
// last the result does without the larger files that would land only by name.
func (s *Trees) collect(into runfolder.Folder, live bool, carry carry) (runfolder.Outcome, error) {
	w := s.Workspace
	options := workspace.CaptureOptions{MaxBytes: s.spec.MaxResult, MaxAside: s.spec.MaxResult, Live: live, Began: s.spec.Started}
	// A run's own capture is live only before a check. Its processes have been killed then, in any sandbox that has overlays.
	options.Emptied = into == s.folder
	// The outcome must fit after the content, and home's copy of both may lie on the same disk.
	tight := func() bool { return w.Free() < workspace.ReserveSize }
	freed := false
	makeRoom := func() {
		w.Unreserve()
		if !live && !freed {
			w.FreeSpace(context.Background())
			freed = true
		}
	}
	if tight() {
		makeRoom()
	}
	found, err := s.captureTrees(into, options, carry)
	if isFull(err) || tight() {
		makeRoom()
	}
	if isFull(err) {
		found, err = s.captureTrees(into, options, carry)
	}
	if isFull(err) {
		options.MaxAside = w.Free() / 4
		found, err = s.captureTrees(into, options, carry)
	}
	if freed && len(found.Result.Trees) > 0 {
		const reason = "the node's disk was full, so ignored files and caches were deleted there"
		first := &found.Result.Trees[0]
		first.Notes = append(first.Notes, protocol.Note{Path: ".", Reason: reason})
	}
	return found, err
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// captureTrees is one attempt of collect. It replaces what an earlier one has left in into.
func (s *Trees) captureTrees(into runfolder.Folder, options workspace.CaptureOptions, carry carry) (found runfolder.Outcome, err error) {
	salvage := &workspace.Salvage{Transient: s.transient}
	if into == s.folder {
		salvage.Archive = into.Attachment(protocol.KeptArchive)
		if err := os.RemoveAll(salvage.Archive); err != nil {
			return runfolder.Outcome{}, err
		}
	}
	defer func() { err = errors.Join(err, salvage.Close()) }()
	options.Salvage = salvage
	found.Result.Workspace = s.Workspace.ID()
	captures := make([]workspace.Captured, len(s.Workspace.Trees))
	for i := range captures {
		options.Brought = carry.before[i]
		if captures[i], err = s.captureTree(i, into, options); err != nil {
			return found, err
		}
		carry.after[i] = captures[i].Brought
	}
	if len(captures) > 0 {
		s.Workspace.KeepBeside(salvage, &captures[0])
	} else {
		var loose workspace.Captured
		s.Workspace.KeepBeside(salvage, &loose)
		found.Result.Loose = loose.TreeResult
		found.Incomplete = loose.Incomplete
	}
	for _, captured := range captures {
		found.Result.Trees = append(found.Result.Trees, captured.TreeResult)
		found.Changes = append(found.Changes, captured.Changes.Append(nil))
		found.Incomplete = found.Incomplete || captured.Incomplete
	}
	return found, nil
}

func (s *Trees) captureTree(i int, into runfolder.Folder, options workspace.CaptureOptions) (workspace.Captured, error) {
	if err := os.RemoveAll(into.Objects(i)); err != nil {
		return workspace.Captured{}, err
	}
	objects, err := object.OpenStore(into.Objects(i), s.stores[i].Hash)
	if err != nil {
		return workspace.Captured{}, err
	}
	defer objects.Close()
	t := s.Workspace.Trees[i]
	captured, err := t.Capture(context.Background(), objects, options)
	if err != nil {
		return captured, err
	}
	s.Workspace.OutdateSetupFor(captured.Changes)
	s.Workspace.NoteLockfiles(captured.Changes, s.locks)
	captured.Against = t.Keys.Files
	if captured.PackSize > 0 && into == s.folder {
		return captured, objects.Sync()
	}
	return captured, nil
}
