//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// defaultPath serves where there is no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// pathEntry is a folder of PATH. Real is empty for one that is taken on trust.
type pathEntry struct{ Written, Real string }

// pathInside returns the folders of the PATH that are seen inside. One in a
// checkout, such as an active virtualenv's, is seen in that checkout's copy.
func (l *lending) pathInside() (entries []pathEntry) {
	for _, written := range l.nodePath {
		if !filepath.IsAbs(written) {
			entries = append(entries, pathEntry{Written: written})
		} else if real, ok := resolve(written); ok && l.shows(real) {
			entries = append(entries, pathEntry{written, real})
		} else if ok && withinAny(real, l.checkouts) {
			entries = append(entries, pathEntry{Written: real})
		}
	}
	return entries
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// usablePath joins the entries that the command can search. It runs inside,
// with the command's rights. An entry keeps its spelling unless that leads
// through a symlink that is not shown.
func usablePath(entries []pathEntry) string {
	var folders []string
	for _, entry := range entries {
		folder := entry.Written
		if entry.Real != "" {
			if unix.Access(entry.Real+"/", unix.X_OK) != nil {
				continue
			}
			if folder != entry.Real && !sameFile(folder, entry.Real) {
				folder = entry.Real
			}
		}
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	if len(folders) == 0 {
		return defaultPath // an empty PATH would mean the current folder
	}
	return strings.Join(folders, ":")
}
