//go:build linux

package supervisor

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
)

// collect captures every tree, with the content in into. live says that the
// sandbox's processes are only paused. On a full disk it makes what room it can:
// first the workspace's reserve goes, then what is ignored, and last the result
// does without the larger files that would land only by name.
func (r *run) collect(into Folder, live bool) (outcome, error) {
	w := r.workspace
	options := workspace.CaptureOptions{MaxBytes: r.spec.MaxResult, MaxAside: r.spec.MaxResult, Live: live, Began: r.spec.Started}
	// The outcome must fit after the content, and home's copy of both may lie on the same disk.
	tight := func() bool { return w.Free() < workspace.ReserveSize }
	shed := false
	makeRoom := func() {
		w.Unreserve()
		if !live && !shed {
			w.Shed(context.Background())
			shed = true
		}
	}
	if tight() {
		makeRoom()
	}
	found, err := r.captureTrees(into, options)
	if isFull(err) || tight() {
		makeRoom()
	}
	if isFull(err) {
		found, err = r.captureTrees(into, options)
	}
	if isFull(err) {
		options.MaxAside = w.Free() / 4
		found, err = r.captureTrees(into, options)
	}
	if shed && len(found.Result.Trees) > 0 {
		const reason = "the node's disk was full, so ignored files and caches were deleted there"
		first := &found.Result.Trees[0]
		first.Notes = append(first.Notes, protocol.Note{Path: ".", Reason: reason})
	}
	return found, err
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// captureTrees is one attempt of collect. It replaces what an earlier one has left in into.
func (r *run) captureTrees(into Folder, options workspace.CaptureOptions) (found outcome, err error) {
	keeper := &workspace.Keeper{Transient: r.maker != nil && r.maker.Workspace() != ""}
	if into == r.folder {
		keeper.Archive = into.attachment(protocol.KeptArchive)
		if err := os.RemoveAll(keeper.Archive); err != nil {
			return outcome{}, err
		}
	}
	defer func() { err = errors.Join(err, keeper.Close()) }()
	options.Keeper = keeper
	found.Result.Workspace = r.workspace.ID()
	if r.door != nil {
		found.Result.Reports.Network = r.door.report()
	}
	captures := make([]workspace.Captured, len(r.workspace.Trees))
	for i := range captures {
		if captures[i], err = r.captureTree(i, into, options); err != nil {
			return found, err
		}
	}
	if len(captures) > 0 {
		r.workspace.KeepBeside(keeper, &captures[0])
	}
	for _, captured := range captures {
		found.Result.Trees = append(found.Result.Trees, captured.TreeResult)
		found.Changes = append(found.Changes, captured.Changes.Append(nil))
		found.Incomplete = found.Incomplete || captured.Incomplete
	}
	return found, nil
}

func (r *run) captureTree(i int, into Folder, options workspace.CaptureOptions) (workspace.Captured, error) {
	if err := os.RemoveAll(into.objects(i)); err != nil {
		return workspace.Captured{}, err
	}
	objects, err := object.OpenStore(into.objects(i), r.stores[i].Hash)
	if err != nil {
		return workspace.Captured{}, err
	}
	defer objects.Close()
	t := r.workspace.Trees[i]
	captured, err := t.Capture(context.Background(), objects, options)
	if err != nil {
		return captured, err
	}
	r.outdateSetup(captured.Changes)
	r.noteOutgrown(captured.Changes)
	captured.Against = t.Keys.Files
	if captured.PackSize > 0 && into == r.folder {
		return captured, objects.Sync()
	}
	return captured, nil
}
