package workspace

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives an empty file size bytes of the disk, without writing them.
func allocate(file *os.File, size int64) error { return unix.Fallocate(int(file.Fd()), 0, 0, size) }
