package object

import (
	"os"

	"golang.org/x/sys/unix"
)

// startFlush asks the kernel to start writing part of a file to disk. It only makes a later Sync faster.
func startFlush(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
}
