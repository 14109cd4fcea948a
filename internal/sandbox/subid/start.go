//go:build linux

package subid

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// Start starts cmd, which is this program with no input, so that it has the rights of the subordinate ids. Root has them anyway.
func Start(cmd *exec.Cmd) error {
	if os.Geteuid() == 0 {
		return cmd.Start()
	}
	ranges, err := Find()
	if err != nil {
		return err
	}
	gate, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer gate.Close()
	cmd.Args = append([]string{control.InitName, control.MappedRole}, cmd.Args...)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER
	cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_SETUID, unix.CAP_SETGID}
	if err := cmd.Start(); err != nil {
		return fault.New(fault.Uncontained, "--docker cannot make a user namespace on the node: %w", err).
			WithHint("`ferry doctor` says how to allow that")
	}
	err = writeMap("newuidmap", cmd.Process.Pid, os.Geteuid(), ranges.UID)
	if err == nil {
		err = writeMap("newgidmap", cmd.Process.Pid, os.Getegid(), ranges.GID)
	}
	if err == nil {
		_, err = gate.Write([]byte{0})
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return err
}

// writeMap has one of the system's set-user-id programs map the user's own id and a range, each to itself.
func writeMap(program string, pid, own, first int) error {
	path, found := sys.FindSystemProgram(program)
	if !found {
		return fault.New(fault.Uncontained, "--docker needs %s on the node", program).
			WithHint("install it there: the package is uidmap on Debian and Ubuntu, and shadow-utils on Fedora")
	}
	var args []string
	for _, number := range []int{pid, own, own, 1, first, first, Count} {
		args = append(args, strconv.Itoa(number))
	}
	if said, err := exec.Command(path, args...).CombinedOutput(); err != nil {
		return fault.New(fault.Uncontained, "--docker cannot get subordinate ids: %s: %w: %s", program, err, bytes.TrimSpace(said)).
			WithHint("it must be set-user-id root, and ferry must run in the user's own group and without no-new-privileges")
	}
	return nil
}

// Become is the first thing that a process of Start does. It waits for its ids, and then starts anew with args.
func Become(args []string) error {
	if _, err := io.ReadFull(os.Stdin, make([]byte, 1)); err != nil {
		return errors.Join(errors.New("no subordinate ids were mapped"), err)
	}
	return syscall.Exec(sys.OwnProgram, args, os.Environ())
}

// hasRights reports whether this process can read and change the files of the subordinate ids.
func hasRights() bool { return IsMapped() || os.Geteuid() == 0 }

// IsMapped reports whether Start has put this process in a user namespace. It must then not call a rootless Podman, which
// could not join its own namespace from there, and would replace it under the user's other containers.
func IsMapped() bool {
	has, _ := unix.PrctlRetInt(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_IS_SET, unix.CAP_CHOWN, 0, 0)
	return has == 1 && os.Geteuid() != 0
}
