//go:build linux

package sys

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// These are the attributes of ordinary mounts, of read-only ones, and of those that hold devices.
const (
	PlainAttrs    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	ReadOnlyAttrs = PlainAttrs | unix.MOUNT_ATTR_RDONLY
	DeviceAttrs   = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC
)

// CloneTree returns a detached copy of the mounts at source, with attrs set on all of them.
func CloneTree(source string, attrs uint64) (int, error) {
	return CloneAt(unix.AT_FDCWD, source, 0, attrs)
}

// CloneAt is CloneTree for a source relative to an open folder. The copy is private,
// so that nothing mounted on it reaches the node's mounts.
func CloneAt(folder int, source string, flags uint, attrs uint64) (int, error) {
	tree, err := unix.OpenTree(folder, source, flags|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return 0, err
	}
	private := &unix.MountAttr{Attr_set: attrs, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, private); err != nil {
		CloseFDs(tree)
		return 0, err
	}
	return tree, nil
}

// A MountInfo is a line of /proc/self/mountinfo.
type MountInfo struct {
	// Root is the folder of the file system that is mounted at Point.
	Root, Point    string
	FSType, Source string
	// Options are the file system's, not the mount's.
	Options []string
}

// ReadMounts returns this process's mounts.
func ReadMounts() (mounts []MountInfo) {
	text, _ := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	for line := range strings.Lines(string(text)) {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		mount := strings.Split(before, " ")
		fs := strings.Split(after, " ")
		if len(mount) > 4 && len(fs) > 2 {
			mounts = append(mounts, MountInfo{
				Root: unescape(mount[3]), Point: unescape(mount[4]), FSType: fs[0], Source: fs[1], Options: strings.Split(fs[2], ","),
			})
		}
	}
	return mounts
}
