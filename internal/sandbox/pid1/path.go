//go:build linux

package pid1

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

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
func usablePath(entries []control.PathEntry) string {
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
		return sys.DefaultPath // an empty PATH would mean the current folder
	}
	return strings.Join(folders, ":")
}
