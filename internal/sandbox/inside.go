//go:build linux

package sandbox

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// markerSource is the device name of the file systems that ferry mounts.
const markerSource = "ferry-sandbox"

// Inside reports whether this process runs in one of ferry's sandboxes. Only
// a read-only mount made by ferry counts. Outside, it costs one system call.
func Inside() bool {
	var fs unix.Statfs_t
	if unix.Statfs(ferryDir, &fs) != nil || fs.Type != unix.TMPFS_MAGIC || fs.Flags&unix.ST_RDONLY == 0 {
		return false
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	return err == nil && strings.Contains("\n"+string(mounts), "\n"+markerSource+" "+ferryDir+" tmpfs ro,")
}
