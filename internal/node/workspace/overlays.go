package workspace

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/node/clone"
	"github.com/ferry/ferry/internal/node/warm"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// An Overlay is a folder of the workspace that a sandbox must show over a layer of a seed.
type Overlay struct {
	// Lower and Upper are paths on the node. Nothing is to be shown once Upper is not the folder with that Inode.
	Lower, Upper string
	Inode        uint64
	// Target is Upper's path inside, which may start with "~/". It is empty for the layer of a lent folder.
	Target string
}

// Overlays lists the inherited folders that are not whole on the workspace's own disk.
func (w *Workspace) Overlays(shelf warm.Shelf) (overlays []Overlay) {
	for _, folder := range slices.Sorted(maps.Keys(w.bases)) {
		base := w.bases[folder]
		overlay := Overlay{Lower: shelf.LayerDir(base.Layer), Upper: filepath.Join(w.Dir, folder), Inode: base.Inode}
		if name, ok := strings.CutPrefix(folder, "home/"); ok {
			overlay.Target = "~/" + name
		} else if name, ok := strings.CutPrefix(folder, "root/"); ok {
			overlay.Target = protocol.WorkspaceDir + "/" + name
		}
		overlays = append(overlays, overlay)
	}
	return overlays
}

// LoadOverlays reads what earlier runs have inherited. It comes after AddTree and before Clear.
func (w *Workspace) LoadOverlays(ctx context.Context, shelf warm.Shelf) (err error) {
	if w.bases, err = warm.LoadBases(w.Dir); err != nil {
		w.unfit.Store(true)
		return err
	}
	return w.settleOverlays(func(folder string, base warm.Base) error {
		// Half a folder would pass for a whole one.
		if !state.Exists(shelf.LayerDir(base.Layer)) {
			w.OutdateSetup()
			return w.replaceByEmpty(folder)
		}
		// An overlay's upper layer must not be written to from outside, as a file that is sent into it would be.
		if t, name := w.treeOf(folder); t != nil && (t.files.Find(name).Exists() || w.mayRemove(base.Kind)) {
			return w.flatten(ctx, shelf, folder)
		}
		return nil
	})
}

// mayRemove reports whether the guest is likely to remove a folder of a kind, which must then be no mount point.
func (w *Workspace) mayRemove(kind warm.Kind) bool {
	return kind == warm.Output || kind.InTree() && w.guest.Warm.MayRemove
}

// Unshare makes whole folders of the overlays that the sandbox could not mount, which uppers names. No command may have started.
func (w *Workspace) Unshare(ctx context.Context, shelf warm.Shelf, uppers []string) error {
	return w.settleOverlays(func(folder string, _ warm.Base) error {
		if slices.Contains(uppers, filepath.Join(w.Dir, folder)) {
			return w.flatten(ctx, shelf, folder)
		}
		return nil
	})
}

// dropEmptiedBases removes each inherited folder of a tree that a command has tried to remove, and so has left empty.
func (w *Workspace) dropEmptiedBases(shelf warm.Shelf) {
	// An overlay that this fails on stays as the command left it.
	_ = w.settleOverlays(func(folder string, base warm.Base) error {
		if !base.Kind.InTree() {
			return nil
		}
		entries, err := os.ReadDir(filepath.Join(w.Dir, folder))
		isThere := func(entry os.DirEntry) bool { return entry.Type()&os.ModeCharDevice == 0 }
		if err != nil || len(entries) == 0 || slices.ContainsFunc(entries, isThere) {
			return err
		}
		for _, name := range state.Names(shelf.LayerDir(base.Layer)) {
			if !slices.ContainsFunc(entries, func(removed os.DirEntry) bool { return removed.Name() == name }) {
				return nil
			}
		}
		w.OutdateSetup()
		return state.RemoveAll(filepath.Join(w.Dir, folder))
	})
}

// settleOverlays calls do for each overlay that stands, and forgets those whose folders have been removed or replaced.
func (w *Workspace) settleOverlays(do func(folder string, base warm.Base) error) error {
	count := len(w.bases)
	for folder, base := range w.bases {
		if clone.Inode(w.Dir, folder) != base.Inode {
			delete(w.bases, folder)
			continue
		}
		if err := do(folder, base); err != nil {
			w.unfit.Store(true)
			return err
		}
		if clone.Inode(w.Dir, folder) != base.Inode {
			delete(w.bases, folder)
		}
	}
	if len(w.bases) == count {
		return nil
	}
	return w.bases.Save(w.Dir)
}

func (w *Workspace) flatten(ctx context.Context, shelf warm.Shelf, folder string) error {
	return w.copyIn(ctx, clone.Job{Root: w.Dir, From: folder, Base: shelf.LayerDir(w.bases[folder].Layer)}, folder)
}

func (w *Workspace) replaceByEmpty(folder string) error {
	return w.copyIn(context.Background(), clone.Job{Root: w.Dir, From: folder, Skip: func(string) bool { return true }}, folder)
}

// unignoredOverlays lists the tree's inherited folders that the last scan has found not to be ignored. They must
// go as a whole, since a sweep sees only their upper layers.
func (t *Tree) unignoredOverlays() (folders []string) {
	for folder := range t.workspace.bases {
		in, name := t.workspace.treeOf(folder)
		if in != t {
			continue
		}
		if item := t.cache.Find(name); item != nil && item.Taken {
			if rules := item.Child(".gitignore"); rules == nil || rules.Taken {
				folders = append(folders, name)
			}
		}
	}
	return folders
}

// forget takes a folder that has been removed out of the stat cache.
func (t *Tree) forget(folder string) {
	parent := t.cache.Find(tree.Parent(folder))
	if parent != nil {
		parent.Items = slices.DeleteFunc(parent.Items, func(item tree.Item) bool { return item.Path == folder })
		parent.Stat.Ctime = -1
	}
}
