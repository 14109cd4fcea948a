//go:build linux

package sandbox

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// Inside reports whether this process runs in one of ferry's sandboxes. Only
// a read-only mount made for ferry counts. Outside, it costs one system call.
func Inside() bool {
	var fs unix.Statfs_t
	if unix.Statfs(control.FerryDir, &fs) != nil || fs.Flags&unix.ST_RDONLY == 0 {
		return false
	}
	// The built-in sandbox names its file systems after the marker. Where others do the mounting, a file has that name.
	_, err := os.Lstat(control.FerryDir + "/" + control.Marker)
	hasMarkerFile := err == nil
	return slices.ContainsFunc(sys.ReadMounts(), func(m sys.MountInfo) bool {
		return m.Point == control.FerryDir && (hasMarkerFile || m.FSType == "tmpfs" && m.Source == control.Marker)
	})
}
