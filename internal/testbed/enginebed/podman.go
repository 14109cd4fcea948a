//go:build linux

package enginebed

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// accountScript runs its arguments as user $0, where that user has an account and subordinate ids.
const accountScript = `
mount --make-rprivate /
for name in subuid subgid; do mount --bind subids /etc/$name; done
mount --bind passwd /etc/passwd
exec setpriv --clear-groups --reuid="$0" --regid="$0" "$@"`

// pausePodman starts the process that holds a rootless Podman's namespaces.
// Later calls join it, and so need no account on the machine.
func (e *Engine) pausePodman() error {
	if e.options.Rootless == 0 {
		return nil
	}
	cmd := exec.Command("/bin/sh", "-ec", accountScript, strconv.Itoa(e.options.Rootless), "podman", "unshare", "true")
	cmd.Dir = e.dir
	cmd.Env = e.Command().Env
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if _, err := output(cmd); err != nil {
		return err
	}
	text, err := os.ReadFile(e.own("run/libpod/tmp/pause.pid"))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 1 {
		return fmt.Errorf("podman's pause process has the id %q", text)
	}
	// It is found by a descriptor, so its id cannot come to mean another.
	e.pause, err = os.FindProcess(pid)
	return err
}
