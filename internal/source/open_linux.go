package source

import (
	"os"

	"golang.org/x/sys/unix"
)

// isOpen reports whether any process has a file open for writing. The kernel then
// refuses a lease on it. Another user's file, or one on NFS, cannot be asked about.
func isOpen(path string) (open, known bool) {
	file, err := os.Open(path)
	if err != nil {
		return false, false
	}
	defer file.Close() // which ends the lease
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return err == unix.EAGAIN, err == nil || err == unix.EAGAIN
}
