//go:build amd64 || arm64

package tree

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// lstatAt is the inner loop of every trip. It makes the system call directly, because the library's wrapper
// allocates and notifies the scheduler, which costs 25% more.
func lstatAt(dir int, name string, st *unix.Stat_t) error {
	var terminated [unix.NAME_MAX + 1]byte
	if copy(terminated[:], name) == len(terminated) {
		return unix.Fstatat(dir, name, st, unix.AT_SYMLINK_NOFOLLOW)
	}
	for {
		_, _, errno := unix.RawSyscall6(unix.SYS_NEWFSTATAT, uintptr(dir),
			uintptr(unsafe.Pointer(&terminated)), uintptr(unsafe.Pointer(st)), unix.AT_SYMLINK_NOFOLLOW, 0, 0)
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}
