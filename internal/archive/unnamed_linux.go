package archive

import (
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// createUnnamed returns a file in name's folder that no listing shows, and that
// goes with its process until link gives it that name. It is nil where the file system has no such files.
func createUnnamed(root *os.Root, name string, perm fs.FileMode) (file *os.File, link func() error) {
	folder, err := root.Open(path.Dir(name) + "/.")
	if err != nil {
		return nil, nil
	}
	defer folder.Close()
	fd, err := unix.Openat(int(folder.Fd()), ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, uint32(perm))
	if err != nil {
		return nil, nil
	}
	return os.NewFile(uintptr(fd), name), func() error {
		folder, err := root.Open(path.Dir(name) + "/.")
		if err != nil {
			return err
		}
		defer folder.Close()
		return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), int(folder.Fd()), path.Base(name), unix.AT_SYMLINK_FOLLOW)
	}
}
