//go:build linux

package subid

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
)

// Reclaim gives owner all that the subordinate ids have at path and below it. It touches no other file, follows no symlink,
// and goes on past what it cannot change. The process must have the rights of Start.
func Reclaim(path string, owner control.Owner) error {
	ranges, err := Find()
	if err != nil {
		return err
	}
	if err := ranges.reclaim(unix.AT_FDCWD, path, owner); err != nil {
		return &os.PathError{Op: "take back the containers' files in", Path: path, Err: err}
	}
	return nil
}

func (r Ranges) reclaim(parent int, name string, owner control.Owner) (first error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err == unix.ENOENT {
		return nil
	} else if err != nil {
		return err
	}
	isIn := func(id uint32, start int) bool { return start <= int(id) && int(id) < start+Count }
	if isIn(stat.Uid, r.UID) || isIn(stat.Gid, r.GID) {
		first = unix.Fchownat(parent, name, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return first
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	first = cmp.Or(first, err)
	for _, inner := range names {
		err := r.reclaim(fd, inner, owner)
		first = cmp.Or(first, err)
	}
	return first
}
