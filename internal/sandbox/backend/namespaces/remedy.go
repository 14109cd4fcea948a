//go:build linux

package namespaces

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// refusal explains why there is no sandbox.
func refusal(err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	return fault.New(fault.Uncontained, "cannot start the sandbox: %w", err).WithHint("%s", remedy(err, sys.ReadSetting))
}

// remedy guesses the cause of err from the kernel's settings. Denials at any
// step count: AppArmor lets the namespaces be made, then refuses the mounts.
func remedy(err error, setting func(path string) string) string {
	creating := errors.Is(err, errNamespaces)
	denied := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)
	switch {
	case creating && errors.Is(err, unix.ENOSPC):
		for _, kind := range []string{"mnt", "pid", "net", "ipc", "uts"} {
			if setting("/proc/sys/user/max_"+kind+"_namespaces") == "0" {
				return "allow " + kind + " namespaces with: sudo sysctl -w user.max_" + kind + "_namespaces=15000"
			}
		}
		return "user namespaces are off or used up; allow more with: sudo sysctl -w user.max_user_namespaces=15000"
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		return "free some space, or set FERRY_HOME, or an SSH node's `dir`, to a folder on another disk"
	case errors.Is(err, unix.EROFS):
		return "if that is a destination of --sync, give another after a colon; otherwise `ferry doctor` checks the set-up"
	case denied && setting("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "user namespaces are off; allow them with: sudo sysctl -w kernel.unprivileged_userns_clone=1"
	case (denied || errors.Is(err, unix.ENOSYS)) && strings.Contains(setting("/proc/self/status"), "Seccomp:\t2"):
		return "a seccomp filter, as in a container, forbids namespaces; start the container with: " + containerFlags
	case denied && setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces; allow them with: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
	case errors.Is(err, unix.ENOSYS) || creating && errors.Is(err, unix.EINVAL):
		return "the sandbox needs Linux 5.12 or later, built with user namespaces and seccomp"
	case errors.Is(err, unix.EPERM):
		return "something forbids namespaces or mounts here; leave any chroot, or start the container with: " + containerFlags
	default:
		return "`ferry doctor` checks the set-up"
	}
}

const containerFlags = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
