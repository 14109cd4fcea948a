//go:build linux

package pid1

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
)

// dropBoundingSet keeps whatever this thread executes from gaining any capability but those in keep.
func dropBoundingSet(keep []uintptr) error {
	for capability := uintptr(0); ; capability++ {
		if slices.Contains(keep, capability) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err == unix.EINVAL && capability > 0 {
			return nil // past the last that this kernel knows
		} else if err != nil {
			return err
		}
	}
}

// dropPrivileges leaves this thread with no capability and no way to gain one.
func dropPrivileges(id control.Identity) error {
	if err := dropBoundingSet(nil); err != nil {
		return err
	}
	if id.Switch {
		uid := uintptr(id.Inside.UID)
		gid := uintptr(id.Inside.GID)
		// These calls change only this thread. Those of package syscall would change them all.
		if err := unix.Setgroups(id.Groups); err != nil {
			return err
		}
		for _, call := range [][2]uintptr{{unix.SYS_SETRESGID, gid}, {unix.SYS_SETRESUID, uid}} {
			if _, _, errno := unix.RawSyscall(call[0], call[1], call[1], call[1]); errno != 0 {
				return errno
			}
		}
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}
