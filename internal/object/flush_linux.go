package object

import (
	"os"

	"golang.org/x/sys/unix"
)

// startFlush has the system start to write part of a file to disk. Only speed depends on it.
func startFlush(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
}
