//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
)

// The roles that init takes on by executing itself, named by argv[1].
const (
	serveRole  = "serve"
	launchRole = "launch"
)

// joinRole is init's where others have made the sandbox. argv[2] is a socket.
const joinRole = "join"

// initEnv keeps init's threads few on a machine with many processors.
var initEnv = []string{"GOMAXPROCS=2"}

// Init is the sandbox's process 1. It never returns.
func Init() {
	role := ""
	if len(os.Args) > 2 {
		role = os.Args[1]
	}
	parent := &control{fd: controlFD}
	switch {
	case role == launchRole:
		os.Exit(launch(os.Args[2:]))
	case role == joinRole:
		if err := join(os.Args[2]); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", InitName, err)
			break
		}
		os.Exit(0)
	case role == courierRole && carry(os.Args[2]) == nil:
		os.Exit(0)
	case os.Getpid() != 1:
		fmt.Fprintln(os.Stderr, InitName+": only ferry starts this, as a sandbox's first process")
		os.Exit(int(fault.Usage))
	case role == keepRole:
		keep()
		os.Exit(0)
	case role == serveRole:
		_ = parent.send(reportOn(0, newServer(parent).serve([]string{"PATH=" + os.Args[2]})))
	default:
		_ = parent.send(reportOn(0, build(parent)))
	}
	os.Exit(int(fault.Uncontained))
}

// build makes the sandbox and then executes its read-only copy of this program
// to serve it. That leaves no privileged thread, no descriptor and no
// /proc/self/exe that leads to the node. It returns only on failure.
func build(parent *control) error {
	runtime.LockOSThread() // privileges are dropped by thread
	plan, err := buildFromBlueprint(parent)
	if err != nil {
		return err
	}
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"setting the host name", func() error { return unix.Sethostname([]byte(hostname)) }},
		{"bringing up loopback", raiseLoopback},
		{"closing inherited files", func() error { return unix.CloseRange(controlFD+1, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC) }},
		{"dropping privileges", func() error { return dropPrivileges(plan.Identity) }},
		{"installing the seccomp filter", installFilter},
		{"resetting signals", resetSignals},
		// A change of user clears this, so it comes last. Had the parent died
		// by now, serve would find the socket closed.
		{"tying the sandbox to ferry", func() error { return unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0) }},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	err = syscall.Exec(Program, []string{InitName, serveRole, usablePath(plan.Path)}, initEnv)
	return fmt.Errorf("executing %s: %w", Program, err)
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFDs(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	// As in a container, low ports are free. Where /proc/sys is read-only they are not.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}

// dropBoundingSet leaves what this thread executes no way to any capability but those in keep.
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
func dropPrivileges(id identity) error {
	if err := dropBoundingSet(nil); err != nil {
		return err
	}
	if id.Switch {
		uid, gid := uintptr(id.Inside.UID), uintptr(id.Inside.GID)
		for _, call := range [][2]uintptr{{unix.SYS_SETGROUPS, 0}, {unix.SYS_SETRESGID, gid}, {unix.SYS_SETRESUID, uid}} {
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
