//go:build !linux

package tree

import "golang.org/x/sys/unix"

func openBeneath(int, string, int) (int, error) { return -1, unix.ENOSYS }

// Chmod sets the permissions of a file or folder that can be opened. It refuses a symlink.
func (d *Dir) Chmod(path string, permissions uint32) error {
	fd, err := d.open(path, unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.Fchmod(fd, permissions)
}
