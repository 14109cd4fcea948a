package git

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a pipe hold more, so that its two ends wait for each other less often. Only speed depends on it.
func widen(pipe *os.File) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 512<<10) })
	}
}
