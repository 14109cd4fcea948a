package workspace

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
)

// IsVacant reports whether nothing is at a path below Root, and only folders are on the way there.
func (w *Workspace) IsVacant(below string) bool {
	at := w.Root()
	for name := range strings.SplitSeq(below, "/") {
		at = filepath.Join(at, name)
		if info, err := os.Lstat(at); err != nil || !info.IsDir() {
			return err != nil
		}
	}
	return false
}

// AddScaffold makes the folders that lead to a mount point of a service's, which is below Root. They are in no result
// while they hold nothing else. A file or a symlink in the way is the user's, and stays.
func (w *Workspace) AddScaffold(below string) error {
	for folder := below; folder != "."; folder = path.Dir(folder) {
		w.scaffold = append(w.scaffold, filepath.Join(w.Root(), folder))
	}
	if !w.IsVacant(below) {
		return nil
	}
	return w.MakeMountPoint(path.Join(protocol.WorkspaceDir, below), true)
}

// isScaffold reports whether a path in the tree is only there for a service's mount.
func (t *Tree) isScaffold(path string) bool {
	return len(t.workspace.scaffold) > 0 && t.workspace.isBare(filepath.Join(t.Path(), path))
}

func (w *Workspace) isBare(folder string) bool {
	if !slices.Contains(w.scaffold, folder) {
		return false
	}
	if info, err := os.Lstat(folder); err != nil || !info.IsDir() {
		return false
	}
	entries, err := os.ReadDir(folder)
	return err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !w.isBare(filepath.Join(folder, e.Name())) })
}
