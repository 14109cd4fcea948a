//go:build linux

package sandbox

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// markerSource is the device name of the file systems that ferry mounts.
const markerSource = "ferry-sandbox"

// markerFile stands in for markerSource where others do the mounting.
const markerFile = ferryDir + "/" + markerSource

// Inside reports whether this process runs in one of ferry's sandboxes. Only
// a read-only mount made for ferry counts. Outside, it costs one system call.
func Inside() bool {
	var fs unix.Statfs_t
	if unix.Statfs(ferryDir, &fs) != nil || fs.Flags&unix.ST_RDONLY == 0 {
		return false
	}
	_, err := os.Lstat(markerFile)
	return slices.ContainsFunc(readMounts(), func(m mounted) bool {
		return m.point == ferryDir && (err == nil || m.fsType == "tmpfs" && m.source == markerSource)
	})
}
