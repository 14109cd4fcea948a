//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
)

// Start builds a sandbox. Its errors are a *fault.Error with fault.Uncontained.
func Start(config Config) (*Sandbox, error) {
	s, err := boot(cgroupPlan{})
	if err != nil {
		return nil, err
	}
	return s.build(config)
}

// boot starts an init that waits for its blueprint, so all that it starts
// will be within limits too.
func boot(limits confiner) (*Sandbox, error) {
	id := currentIdentity()
	if id.isMachineRoot() {
		return nil, fault.New(fault.Uncontained, "cannot start the sandbox: there is no user but root to run the command as").
			WithHint("run ferry as an ordinary user, or in a user namespace that maps more ids than root's")
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, refusal(err)
	}
	s := newSandbox(ends[0])
	first, err := startInit(id, ends[1])
	closeFDs(ends[1])
	if err != nil {
		s.control.close()
		return nil, refusal(err)
	}
	s.keeper, s.owner = first, id.Host
	if s.cgroups, err = limits.confine(first.pid); err != nil {
		s.release()
		return nil, refusal(err)
	}
	s.oomEvents = s.cgroups.oomEvents()
	return s, nil
}

// build finishes what boot began, or ends it.
func (s *Sandbox) build(config Config) (*Sandbox, error) {
	err := s.furnish(config, currentIdentity())
	if err == nil && len(s.cgroups) > 0 {
		err = s.control.send(request{Op: reserveOp})
	}
	if err != nil {
		s.release()
		return nil, refusal(err)
	}
	go s.listen()
	return s, nil
}

// furnish plans the sandbox while init boots, and waits until it is built.
func (s *Sandbox) furnish(config Config, id identity) error {
	plan, env, err := draw(config, id)
	if err != nil {
		return err
	}
	s.lent, s.relent = plan.lent, plan.relent
	if s.notices, err = plan.deliver(s.control); err != nil {
		return err
	}
	s.noteKept(plan.findings, config)
	ready, err := s.awaitReady()
	s.env, s.home = append(env, ready.Env...), lookUp(env, "HOME")
	return err
}

// Check starts and closes a sandbox in a folder that it makes under scratch.
func Check(scratch string) (err error) {
	dir, err := os.MkdirTemp(scratch, "check-")
	if err != nil {
		return refusal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	config := Config{Workspace: filepath.Join(dir, "workspace"), Home: filepath.Join(dir, "home"), Scratch: filepath.Join(dir, "scratch")}
	for _, folder := range []string{config.Workspace, config.Home, config.Scratch} {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return refusal(err)
		}
	}
	s, err := Start(config)
	if err != nil {
		return err
	}
	return s.Close()
}

// errNamespaces marks a failure to create the namespaces or to use them.
var errNamespaces = errors.New("creating namespaces")

// initProcess is a sandbox's process 1, seen from outside.
type initProcess struct {
	pid int

	mu     sync.Mutex
	dead   bool // from then on pid may be another's
	status unix.WaitStatus
	reaped chan struct{}
}

func startInit(id identity, socket int) (*initProcess, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = null.Close() }()
	attr := &syscall.ProcAttr{
		Env:   initEnv,
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), controlFD: uintptr(socket)},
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

	p := &initProcess{reaped: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Init is killed when the thread that forked it ends, so no other
		// goroutine may get the chance to end this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		p.pid, err = syscall.ForkExec(ownProgram, []string{InitName}, attr)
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

func (p *initProcess) reap() {
	defer close(p.reaped)
	for unix.Waitid(unix.P_PID, p.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = true
	_, _ = unix.Wait4(p.pid, &p.status, unix.WNOHANG, nil)
}

// end kills init if need be, and says how it ended. The kernel lets process 1
// be reaped only after every other process of its namespace is gone.
func (p *initProcess) end() string {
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
