//go:build linux

package pid1

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// buildAndServe builds the sandbox, and then executes its read-only copy of this program to serve it. That leaves no
// privileged thread, no descriptor and no /proc/self/exe that leads to the node. It returns only on failure.
func buildAndServe(parent *control.Conn) error {
	runtime.LockOSThread() // privileges and filters belong to a thread, and this one goes on to exec
	plan, sent, err := receivePlan(parent)
	if err != nil {
		return err
	}
	keeper, err := buildFiles(parent, plan, sent)
	if err != nil {
		return err
	}
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"setting the host name", func() error { return unix.Sethostname([]byte(control.Hostname)) }},
		{"bringing up loopback", raiseLoopback},
		{"closing inherited files", func() error { return unix.CloseRange(control.InitFD+1, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC) }},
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
	args := []string{control.InitName, control.ServeRole, usablePath(plan.Path), strconv.Itoa(keeper)}
	err = syscall.Exec(protocol.Program, args, control.InitEnv())
	return fmt.Errorf("executing %s: %w", protocol.Program, err)
}

// receivePlan returns the plan, and a descriptor for each of its mounts that is Sent.
func receivePlan(parent *control.Conn) (plan control.MountPlan, sent []int, err error) {
	if _, err := parent.Receive(&plan); err != nil {
		return plan, nil, err
	}
	wanted := 0
	for _, m := range plan.Mounts {
		if m.Sent {
			wanted++
		}
	}
	for len(sent) < wanted {
		fds, err := parent.Receive(new(bool))
		if err != nil {
			return plan, nil, err
		}
		sent = append(sent, fds...)
	}
	return plan, sent, nil
}

// buildFiles builds the file tree, tells ferry of the overlays that failed, and sends it what makes the others removable.
// It returns the process id of the keeper of the sandbox's engine, or 0.
func buildFiles(parent *control.Conn, plan control.MountPlan, sent []int) (keeper int, err error) {
	umask := unix.Umask(0)
	defer unix.Umask(umask)
	report, err := buildRoot(plan, sent)
	if err != nil {
		return 0, err
	}
	// The engine comes before the filter that holds removals, whose helper knows only the command's file tree.
	if plan.HasDocker() {
		if keeper, err = startKeeper(plan); err != nil {
			return 0, fmt.Errorf("preparing for --docker: %w", err)
		}
	}
	if slices.ContainsFunc(plan.Mounts, func(m control.Mount) bool { return m.Sent && m.Writable }) {
		if err := forbidSetID(); err != nil {
			return 0, fmt.Errorf("installing the seccomp filter: %w", err)
		}
	}
	if !plan.HasOverlays() {
		return keeper, nil
	}
	fds := holdRemovals()
	defer sys.CloseFDs(fds...)
	return keeper, parent.Send(*report, fds...)
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer sys.CloseFDs(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	// Let commands listen on low ports, as they can in a container. This fails where /proc/sys is read-only.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}
