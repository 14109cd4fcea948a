package workspace

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// ReserveSize is the room that a workspace keeps back from its commands, so that
// a small result can be captured whatever has filled the disk.
const ReserveSize = 1 << 20

func (w *Workspace) reservePath() string { return filepath.Join(w.Dir, "reserve") }

// Free returns the bytes that can still be written on the workspace's disk.
func (w *Workspace) Free() int64 {
	var disk unix.Statfs_t
	if unix.Statfs(w.Dir, &disk) != nil || disk.Blocks == 0 {
		return 1 << 62 // a write will tell
	}
	return int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // narrower on macOS
}

// Reserve keeps back ReserveSize, or half of what is free if that is less. It does what it can.
func (w *Workspace) Reserve() {
	if info, err := os.Stat(w.reservePath()); err == nil && info.Size() == ReserveSize {
		return
	}
	w.Unreserve()
	if file, err := os.Create(w.reservePath()); err == nil {
		_ = allocate(file, min(ReserveSize, w.Free()/2))
		_ = file.Close()
	}
}

// Unreserve frees the room that was kept back.
func (w *Workspace) Unreserve() { _ = os.Remove(w.reservePath()) }

// FreeSpace makes room on a full disk, once no process is left in the sandbox. It
// deletes what no result needs: files that the user's rules ignore, tools'
// folders and the caches. Release then refuses the workspace.
func (w *Workspace) FreeSpace(ctx context.Context) {
	w.unfit.Store(true)
	w.Unreserve()
	for _, t := range w.Trees {
		_ = t.saving.Wait() // the cache is about to change
		_ = os.Remove(t.cachePath())
		if c := (capture{Tree: t}); c.stands() && c.scan(ctx) == nil {
			c.deleteIgnored(t.cache, c.worktreePlaces())
		}
	}
	// Whatever stays, the next capture says if there is still too little room.
	_ = state.RemoveAll(filepath.Join(w.Dir, "layers"))
	if info, err := os.Lstat(w.Home()); err == nil && info.IsDir() {
		for _, name := range homeCaches {
			_ = state.RemoveAll(filepath.Join(w.Home(), name))
		}
	}
}

// homeCaches are where tools keep downloads and build output in the sandbox's home.
var homeCaches = []string{".cache", ".cargo", ".gradle", ".m2", ".npm", ".nuget", ".rustup", ".yarn", "go"}

// deleteIgnored deletes what is ignored in folder, unless it holds one of spared.
func (c *capture) deleteIgnored(folder *tree.Item, spared []string) {
	for i := range folder.Items {
		item := &folder.Items[i]
		if item.Taken {
			c.deleteIgnored(item, spared)
		} else if item.Note&noteIgnored != 0 {
			place := c.dir.Join(item.Path)
			if !slices.ContainsFunc(spared, func(other string) bool { return paths.Holds(place, other) }) {
				_ = state.RemoveAll(place)
			}
		}
	}
}
