package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/state"
)

// shownFolders are the paths of the folders that a sandbox is shown beside its
// trees, name by name. A "*" stands for every name.
var shownFolders = [][]string{
	{"lent", "*", "pack"},
	{"history", "*", "*", "pack"},
}

// mendOwnFiles removes each of an idle workspace's own folders that is no longer
// a usable one, and each folder that stands in the place of one of its files. The
// next trip makes them again. Begin sees to root and home.
func (w *Workspace) mendOwnFiles() {
	for _, path := range shownFolders {
		removeUnusable(w.Dir, path)
	}
	for _, name := range state.Names(filepath.Join(w.Dir, "lent")) {
		removeIfFolder(filepath.Join(w.Dir, "lent", name, filterFile))
	}
	entries, _ := os.ReadDir(w.Dir)
	for _, entry := range entries {
		name := entry.Name()
		isFolderName := slices.Contains([]string{"apart", "layers", stagedFolder}, name)
		isFileName := slices.Contains([]string{"setup", "outgrown", "reserve"}, name) || strings.HasPrefix(name, owedPrefix)
		if isFolderName && !entry.IsDir() || isFileName && entry.IsDir() {
			_ = state.RemoveAll(filepath.Join(w.Dir, name)) // if it stays, whoever needs the name says so
			w.OutdateSetup()                                // what a set-up installed may have been there
		}
	}
}

// removeUnusable follows path down from dir, and removes the first thing on the way that is no folder which all can read.
func removeUnusable(dir string, path []string) {
	if len(path) == 0 {
		return
	}
	names := path[:1]
	if path[0] == "*" {
		names = state.Names(dir)
	}
	for _, name := range names {
		next := filepath.Join(dir, name)
		switch info, err := os.Lstat(next); {
		case err != nil:
		case info.IsDir() && info.Mode()&0o755 == 0o755:
			removeUnusable(next, path[1:])
		default:
			_ = state.RemoveAll(next) // if it stays, whoever needs the folder says so
		}
	}
}

func removeIfFolder(path string) {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		_ = state.RemoveAll(path) // if it stays, whoever writes the file says so
	}
}
