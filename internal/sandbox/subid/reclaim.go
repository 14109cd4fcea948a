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
	isIn := func(id uint32, start int) bool { return start <= int(id) && int(id) < start+Count }
	return giving{owner, func(stat *unix.Stat_t) bool { return isIn(stat.Uid, ranges.UID) || isIn(stat.Gid, ranges.GID) }}.all(path)
}

// HandOver is Reclaim for the files of the one user uid. It is for the root of an engine.
func HandOver(path string, uid int, owner control.Owner) error {
	return giving{owner, func(stat *unix.Stat_t) bool { return int(stat.Uid) == uid }}.all(path)
}

// A giving makes owner the owner of the files that it selects.
type giving struct {
	owner   control.Owner
	selects func(*unix.Stat_t) bool
}

func (g giving) all(path string) error {
	if err := g.walk(unix.AT_FDCWD, path); err != nil {
		return &os.PathError{Op: "take back the containers' files in", Path: path, Err: err}
	}
	return nil
}

func (g giving) walk(parent int, name string) (first error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err == unix.ENOENT {
		return nil
	} else if err != nil {
		return err
	}
	if g.selects(&stat) {
		first = unix.Fchownat(parent, name, g.owner.UID, g.owner.GID, unix.AT_SYMLINK_NOFOLLOW)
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
		err := g.walk(fd, inner)
		first = cmp.Or(first, err)
	}
	return first
}
