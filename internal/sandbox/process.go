//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Process is a command that was started inside.
type Process struct {
	sandbox  *Sandbox
	id       int
	terminal *os.File

	started chan error
	exited  chan struct{}
	code    int
}

var errEnded = errors.New("the sandbox has ended")

// Run starts a command. One that is not found, or cannot be executed, is no
// error: it exits 127 or 126 with a line on its stderr, as in a shell.
func (s *Sandbox) Run(cmd Command) (*Process, error) {
	if len(cmd.Args) == 0 {
		return nil, errors.New("no command to run")
	}
	req := request{Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir}
	if cmd.Terminal != nil {
		req.Terminal, req.Size = true, *cmd.Terminal
	}
	var fds []int
	for i, file := range []*os.File{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		if file == nil {
			continue
		}
		fd := int(file.Fd()) // which also puts a pipe in the blocking mode that programs expect
		if err := shareStream(fd); err != nil {
			return nil, fmt.Errorf("passing %s to the sandbox: %w", file.Name(), err)
		}
		req.Sent[i], fds = true, append(fds, fd)
	}

	p := &Process{sandbox: s, started: make(chan error, 1), exited: make(chan struct{})}
	s.mu.Lock()
	s.lastID++
	p.id, req.ID = s.lastID, s.lastID
	s.processes[p.id] = p
	s.mu.Unlock()

	err := s.control.send(req, fds...)
	runtime.KeepAlive(cmd)
	if err != nil {
		s.forget(p)
		return nil, fmt.Errorf("reaching the sandbox: %w", err)
	}
	select {
	case err = <-p.started:
	case <-s.silent:
		if len(p.started) == 0 {
			return nil, errEnded
		}
		err = <-p.started
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// shareStream makes fd fit to be a command's standard stream.
func shareStream(fd int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return unix.EISDIR // it would lead out of the sandbox
	}
	// Opening /dev/stdout opens the pipe anew, which only its owner may do.
	var fs unix.Statfs_t
	if id := currentIdentity(); id.Switch && unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PIPEFS_MAGIC {
		return unix.Fchown(fd, id.Host.UID, id.Host.GID)
	}
	return nil
}

// listen hands init's reports to the processes that they concern.
func (s *Sandbox) listen() {
	defer close(s.silent)
	defer s.control.close()
	defer s.init.end()
	for {
		var news report
		fds, err := s.control.receive(&news)
		if err != nil {
			return
		}
		s.mu.Lock()
		p := s.processes[news.ID]
		s.mu.Unlock()
		switch {
		case p == nil:
			closeFDs(fds...)
		case news.Exited:
			s.forget(p)
			p.code = news.Code
			close(p.exited)
		case news.err() != nil:
			s.forget(p)
			p.started <- news.err()
		default:
			if len(fds) > 0 {
				p.terminal = os.NewFile(uintptr(fds[0]), "pty")
			}
			p.started <- nil
		}
	}
}

func (s *Sandbox) forget(p *Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.processes, p.id)
}

// Terminal returns the master of the command's pty, or nil. It supports
// deadlines, and the caller closes it. After the last output, reads fail with EIO.
func (p *Process) Terminal() *os.File { return p.terminal }

// Resize sets the size of the command's pty.
func (p *Process) Resize(size Size) error {
	if p.terminal == nil {
		return errors.New("the command has no terminal")
	}
	conn, err := p.terminal.SyscallConn()
	if err != nil {
		return err
	}
	var resizeErr error
	if err := conn.Control(func(fd uintptr) { resizeErr = setSize(int(fd), size) }); err != nil {
		return err
	}
	return resizeErr
}

// Signal signals the command's process group and, if that is another, its
// pty's foreground group. After the command's end it returns os.ErrProcessDone.
func (p *Process) Signal(signal syscall.Signal) error {
	select {
	case <-p.exited:
		return os.ErrProcessDone
	default:
	}
	if p.sandbox.control.send(request{ID: p.id, Signal: signal}) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// Wait returns the command's exit code, which is 128+N after signal N, and so
// 137 after Close. It fails only if the sandbox died without reporting one.
// The command's children may live on until Close.
func (p *Process) Wait() (code int, err error) {
	s := p.sandbox
	select {
	case <-p.exited:
	case <-s.silent:
	}
	select {
	case <-p.exited:
		return p.code, nil
	default:
	}
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		return signalBase + int(unix.SIGKILL), nil
	}
	return 0, fmt.Errorf("%w before the command did (%s)", errEnded, s.init.end())
}
