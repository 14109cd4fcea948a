//go:build linux

package namespaces

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// errNamespaces marks a failure to create the namespaces or to use them.
var errNamespaces = errors.New("creating namespaces")

// initProcess is a sandbox's process 1, seen from outside.
type initProcess struct {
	pid int

	mu     sync.Mutex
	dead   bool // once it is set, pid may belong to another process
	status unix.WaitStatus
	reaped chan struct{}
}

// startInit starts init in new namespaces, with socket as its control.InitFD.
func startInit(id identity, socket int) (*initProcess, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = null.Close() }()
	attr := &syscall.ProcAttr{
		Env:   control.InitEnv(),
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), control.InitFD: uintptr(socket)},
		Sys: &syscall.SysProcAttr{
			Setsid: true,
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
				unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			UidMappings:                id.uids,
			GidMappings:                id.gids,
			GidMappingsEnableSetgroups: id.Switch,
		},
	}
	if !id.Switch {
		// Anyone but uid 0 would lose these at exec.
		attr.Sys.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE}
	}

	if !id.Switch && id.subordinate != (control.Owner{}) {
		// Init maps the engine's ids with the first two. An overlay needs the rest of its maker, to keep the files of containers.
		attr.Sys.AmbientCaps = append(attr.Sys.AmbientCaps, unix.CAP_SETUID, unix.CAP_SETGID)
		attr.Sys.AmbientCaps = append(attr.Sys.AmbientCaps, unix.CAP_CHOWN, unix.CAP_FOWNER, unix.CAP_FSETID)
		attr.Sys.GidMappingsEnableSetgroups = true
	}

	p := &initProcess{reaped: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Init is killed when the thread that forked it ends, so no other
		// goroutine may get the chance to end this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		// The child goes on in pid1.Main.
		p.pid, err = syscall.ForkExec(sys.OwnProgram, []string{control.InitName}, attr)
		started <- err
		if err == nil {
			p.reap()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("%w: %w", errNamespaces, err)
	}
	return p, nil
}

// reap waits for init to die. It collects the status only under the lock, so that End never signals a reused pid.
func (p *initProcess) reap() {
	defer close(p.reaped)
	for unix.Waitid(unix.P_PID, p.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = true
	_, _ = unix.Wait4(p.pid, &p.status, unix.WNOHANG, nil)
}

// End kills init if need be, and says how it ended. The kernel lets process 1
// be reaped only after every other process of its namespace is gone.
func (p *initProcess) End() string {
	p.mu.Lock()
	if !p.dead {
		_ = unix.Kill(p.pid, unix.SIGKILL)
	}
	p.mu.Unlock()
	<-p.reaped
	if p.status.Signaled() {
		return "signal: " + p.status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", p.status.ExitStatus())
}
