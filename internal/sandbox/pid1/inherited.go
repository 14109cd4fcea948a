//go:build linux

package pid1

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// addInherited mounts an overlay on its own upper folder. If that fails, ferry is told, and copies the lower one instead.
func (r *rootTree) addInherited(m control.Mount) {
	if m.InFolder {
		return // a folder of the user's is shown in its place
	}
	point, err := r.openFolder(m.Target)
	if err != nil {
		return // so is a lent one
	}
	defer sys.CloseFDs(point)
	shown, _ := os.Stat(fdPath(point))
	if upper, _ := os.Stat(m.Upper); !os.SameFile(shown, upper) {
		return
	}
	lower, err := unix.Open(m.Source, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer sys.CloseFDs(lower)
		err = mountLayers(fdPath(lower), m, point)
	}
	if err != nil {
		r.unshared = append(r.unshared, m.Upper)
	}
}
