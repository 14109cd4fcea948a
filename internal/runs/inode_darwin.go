package runs

import "golang.org/x/sys/unix"

// inodeAt returns the zero Inode if nothing is at path.
func inodeAt(path string) Inode {
	var status unix.Stat_t
	if err := unix.Stat(path, &status); err != nil {
		return Inode{}
	}
	return Inode{Number: status.Ino, Born: status.Btim.Nano()}
}
