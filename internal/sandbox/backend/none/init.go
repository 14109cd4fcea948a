//go:build linux

package none

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/cgroup"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// child is the sandbox.Launcher of an init that is a plain child process.
type child struct {
	cmd     *exec.Cmd
	cgroups cgroup.Groups
	exited  chan struct{}
}

// startInit starts init within limits, and waits until it has connected to a socket in dir and is ready.
func startInit(dir, home string, limits cgroup.Confiner) (*sandbox.Init, error) {
	listener, err := sandbox.ListenInFolder(dir)
	if err != nil {
		return nil, err
	}
	c := &child{exited: make(chan struct{}), cmd: &exec.Cmd{
		Path: sys.OwnProgram, Args: []string{control.InitName, control.JoinRole, filepath.Join(dir, listener.SocketName())},
		Env: control.InitEnv(), Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if err := c.cmd.Start(); err != nil {
		listener.Close()
		return nil, err
	}
	c.cgroups, err = limits.Confine(c.cmd.Process.Pid)
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	go func() {
		defer close(c.exited)
		exitErr := c.cmd.Wait()
		fail(cmp.Or(exitErr, sandbox.ErrEnded))
	}()
	if err != nil {
		listener.Close()
		c.Kill()
		c.Wait()
		return nil, err
	}
	first, err := listener.Accept(ctx, control.JoinConfig{Home: home}, c)
	if err != nil {
		return nil, err
	}
	first.OOMEvents = c.cgroups.OpenOOMEvents()
	return first, nil
}

func (c *child) Kill() { _ = c.cmd.Process.Kill() }

func (c *child) Wait() string {
	<-c.exited
	c.cgroups.Remove()
	return c.cmd.ProcessState.String()
}
