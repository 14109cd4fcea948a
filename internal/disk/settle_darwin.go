package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// settle falls back to a full sync where the file system or the drive has no barriers, and to fsync where it has neither.
func settle(fd int, strength Strength) error {
	if strength == Ordered {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_BARRIERFSYNC, 0); !isUnknown(err) {
			return err
		}
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_FULLFSYNC, 0); !isUnknown(err) {
		return err
	}
	return unix.Fsync(fd)
}

func isUnknown(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTTY)
}
