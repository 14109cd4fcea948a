//go:build linux

package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// addOverlay mounts Source read-only, and then an overlay on that. A command can do without either, so a failure is
// only a notice. It is an error only if it would leave a secret in sight.
func (r *rootTree) addOverlay(m control.Mount) error {
	if err := r.show(m); err != nil {
		r.note(m.Source, "not lent", err)
		return nil
	}
	lower, err := r.openFolder(m.Target)
	if err == nil {
		defer sys.CloseFDs(lower)
		err = r.mountOverlay(lower, m)
	}
	switch {
	case err == nil:
		return nil
	case m.Quiet:
	case m.Readable || unix.Unmount(fdPath(lower), unix.MNT_DETACH) != nil:
		r.note(m.Source, "lent read-only, not copy-on-write", err)
	default:
		r.note(m.Source, "not lent, for want of copy-on-write", err)
		return nil
	}
	return r.mountCovers(m)
}

// note adds a notice about a folder. It names only the first two with the same outcome, since a workspace may have
// hundreds.
func (r *rootTree) note(folder, outcome string, why error) {
	const named = 2
	ending := fmt.Sprintf("%s: %v", outcome, why)
	r.noted[ending]++
	switch count := r.noted[ending]; {
	case count <= named:
		r.notices = append(r.notices, folder+" is "+ending)
	case count == named+1:
		r.notices = append(r.notices, "so are more of the folders that `ferry plan` lists")
	}
}

var (
	errNotOurs   = errors.New("it is another user's or group's, or its file system cannot show it as the command's")
	errNested    = errors.New("something is mounted in it, which an overlay would not show")
	errNoOverlay = errors.New("the kernel makes no overlay of it with ferry's state folder; try a FERRY_HOME on ext4, XFS or Btrfs")
)

func (r *rootTree) mountOverlay(lower int, m control.Mount) error {
	if m.Nested {
		return errNested
	}
	// The kernel cannot copy a file to the upper layer if its owner has no id in the sandbox.
	var stat unix.Stat_t
	if unix.Fstat(lower, &stat) != nil || int(stat.Uid) != r.user.UID || int(stat.Gid) != r.user.GID {
		return errNotOurs
	}
	// Descriptors stand for the paths, which may hold anything and be of any length.
	lowerLayers := fdPath(lower)
	for _, folder := range []string{m.Between, m.CoverLayer} {
		if folder == "" {
			continue
		}
		layer, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return errNoOverlay
		}
		defer sys.CloseFDs(layer)
		lowerLayers = fdPath(layer) + ":" + lowerLayers
	}
	return mountLayers(lowerLayers, m, lower)
}

// mountLayers mounts m's Upper over lowerLayers, on the folder that is open as point.
func mountLayers(lowerLayers string, m control.Mount, point int) error {
	options := []option{{"lowerdir", lowerLayers}, {"userxattr", ""}, {"volatile", ""}}
	for name, folder := range map[string]string{"upperdir": m.Upper, "workdir": m.Work} {
		fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return errNoOverlay
		}
		defer sys.CloseFDs(fd)
		options = append(options, option{name, fdPath(fd)})
	}
	tree, err := freshTree("overlay", sys.PlainAttrs, options...)
	if err != nil {
		return errNoOverlay
	}
	defer sys.CloseFDs(tree)
	// With a work folder that it cannot use, the kernel makes the overlay read-only.
	var fs unix.Statfs_t
	if unix.Fstatfs(tree, &fs) != nil || fs.Flags&unix.ST_RDONLY != 0 {
		return errNoOverlay
	}
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}
