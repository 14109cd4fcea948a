//go:build linux

package sshhelper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
)

// grace is how long the output of a command stays open after a hang-up.
const grace = 5 * time.Second

// pipes are a command's stdin, stdout and stderr. As under sshd, the output
// ends when every process that holds it has closed it.
type pipes struct {
	ours, theirs [3]*os.File
	// names are what /proc calls the pipes.
	names []string
	// drained is closed at the end of the output.
	drained chan struct{}
}

func openPipes() (*pipes, error) {
	p := &pipes{drained: make(chan struct{})}
	var errs [3]error
	p.theirs[0], p.ours[0], errs[0] = os.Pipe()
	p.ours[1], p.theirs[1], errs[1] = os.Pipe()
	p.ours[2], p.theirs[2], errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		closeAll(p.theirs[:]...)
		p.close()
		return nil, err
	}
	for _, end := range p.ours {
		if info, err := end.Stat(); err == nil {
			p.names = append(p.names, fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino))
		}
	}
	return p, nil
}

func (p *pipes) attach(cmd *exec.Cmd) []*os.File {
	cmd.Stdin = p.theirs[0]
	cmd.Stdout = p.theirs[1]
	cmd.Stderr = p.theirs[2]
	return p.theirs[:]
}

func (p *pipes) carry(data, stderr net.Conn, _ <-chan struct{}) {
	defer close(p.drained)
	go func() {
		defer p.ours[0].Close()
		pour(p.ours[0], data)
	}()
	var outputs sync.WaitGroup
	outputs.Go(func() { pour(data, p.ours[1]) })
	outputs.Go(func() { pour(stderr, p.ours[2]) })
	outputs.Wait()
}

// pour reads from to its end, and drops what to no longer takes.
func pour(to io.Writer, from io.Reader) {
	if _, err := io.Copy(to, from); err != nil {
		_, _ = io.Copy(io.Discard, from)
	}
}

func (p *pipes) control(asked protocol.SSHControl) {
	if asked.Broken {
		_ = p.ours[1].Close()
	}
}

// hangUp spares a process that has none of the pipes as a standard stream. That is how
// editors leave a server behind, often in the command's own process group, to come back to it.
func (p *pipes) hangUp() {
	defer p.close()
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		if pid, err := strconv.Atoi(process.Name()); err == nil && p.areHeldBy(pid) {
			_ = unix.Kill(pid, unix.SIGHUP)
		}
	}
	// A process that prints something as it cleans up must not die of a broken pipe first.
	select {
	case <-p.drained:
	case <-time.After(grace):
	}
}

func (p *pipes) areHeldBy(pid int) bool {
	for fd := range 3 {
		if name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd)); slices.Contains(p.names, name) {
			return true
		}
	}
	return false
}

func (p *pipes) close() { closeAll(p.ours[:]...) }
