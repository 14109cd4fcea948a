package tree

import (
	"errors"
	"io/fs"
	"strconv"

	"golang.org/x/sys/unix"
)

func openBeneath(dir int, path string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH}
	for {
		if fd, err := unix.Openat2(dir, path, &how); !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// Chmod sets the permissions of a file or folder, even one that cannot be
// opened for reading. It refuses a symlink.
func (d *Dir) Chmod(path string, permissions uint32) error {
	fd, err := d.open(path, unix.O_PATH)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return &fs.PathError{Op: "chmod", Path: d.Join(path), Err: unix.ELOOP}
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), permissions)
}
