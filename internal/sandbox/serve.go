//go:build linux

package sandbox

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// signalBase plus a signal's number is the exit code of a command killed by it.
const signalBase = 128

// server is init at work: it starts commands, signals them and reaps.
type server struct {
	parent *control
	forked chan struct{} // wakes the reaper when there is a child again
	// steward is nil unless init runs as root.
	steward  *steward
	stopped  []int // by pauseOp
	oomScore oomScore

	// mu is held from a fork until its report, so an exit is never reported first.
	mu       sync.Mutex
	children map[int]*child // by process id
}

func newServer(parent *control) *server {
	return &server{parent: parent, forked: make(chan struct{}, 1), children: map[int]*child{}}
}

// serve reports that the sandbox stands, with env and fds, and answers requests
// until the parent is gone.
func (s *server) serve(env []string, fds ...int) error {
	unix.CloseOnExec(s.parent.fd)
	s.oomScore = openOOMScore() // which init cannot once it is shielded
	// Commands run as the same user. This keeps them from tracing init and from
	// its memory and descriptors in /proc.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("shielding init from tracing: %w", err)
	}
	if err := deafen(); err != nil {
		return fmt.Errorf("shielding init from signals: %w", err)
	}
	if err := s.parent.send(report{Env: env}, fds...); err != nil {
		return err
	}
	go s.reap()
	for {
		var req request
		fds, err := s.parent.receive(&req)
		if err == nil {
			err = s.answer(req, fds)
		}
		if err != nil {
			return err
		}
	}
}

// answer fails only if the parent is gone.
func (s *server) answer(req request, fds []int) (err error) {
	switch req.Op {
	case runOp:
		return s.start(req, fds)
	case signalOp:
		s.signal(req.ID, req.Signal)
		return nil
	case reserveOp:
		reserveThreads()
		return nil
	case socketOp:
		var socket int
		if socket, err = unix.Socket(req.Family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
			defer closeFDs(socket)
			return s.parent.send(report{ID: req.ID}, socket)
		}
	case pauseOp:
		if s.stopped, err = stopCrowd(); err == nil {
			err = s.steward.handBack()
		}
	case resumeOp:
		continueCrowd(s.stopped)
		s.stopped = nil
	case killAllOp:
		err = s.killAll()
	}
	return s.parent.send(reportOn(req.ID, err))
}

func (s *server) killAll() error {
	s.stopped = nil
	if err := killCrowd(); err != nil {
		return err
	}
	return s.steward.handBack()
}

// start starts a command and reports on it. It fails only if the parent is gone.
func (s *server) start(req request, sent []int) error {
	streams, err := openStreams(req, sent)
	if err != nil {
		return s.parent.send(reportOn(req.ID, err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	restore := s.oomScore.raise()
	pid, failure, err := spawn(req, streams, s.steward.rights(req, streams))
	restore()
	if err != nil {
		streams.close()
		return s.parent.send(reportOn(req.ID, err))
	}
	if err := s.parent.send(report{ID: req.ID}, streams.masters()...); err != nil {
		return err
	}
	if failure != nil {
		go func() { // stderr may be a full pipe
			_, _ = unix.Write(streams.standard[2], []byte(failure.line))
			streams.close()
			_ = s.parent.send(report{ID: req.ID, Exited: true, Code: failure.code})
		}()
		return nil
	}
	s.children[pid] = &child{id: req.ID, slave: streams.closeAllButSlave()}
	select {
	case s.forked <- struct{}{}:
	default:
	}
	return nil
}

// child is a running command.
type child struct {
	id int

	// slave is its pty, or noFD. Were it not held open, the master would see
	// an end whenever the command has its terminal closed.
	slave int
}

func (s *server) signal(id int, signal unix.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pid, c := range s.children {
		if c.id != id {
			continue
		}
		if group := foregroundGroup(pid); group > 1 && group != pid {
			_ = unix.Kill(-group, signal)
		}
		_ = unix.Kill(-pid, signal)
	}
}

// reap collects commands, and the orphans that fall to process 1.
func (s *server) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err == unix.ECHILD {
			<-s.forked
		}
		if err != nil {
			continue
		}
		s.mu.Lock()
		c := s.children[pid]
		delete(s.children, pid)
		s.mu.Unlock()
		if c == nil {
			continue
		}
		if c.slave != noFD {
			closeFDs(c.slave)
		}
		code := status.ExitStatus()
		if status.Signaled() {
			code = signalBase + int(status.Signal())
		}
		_ = s.parent.send(report{ID: c.id, Exited: true, Code: code})
	}
}
