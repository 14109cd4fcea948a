//go:build linux

package pid1

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// A server answers ferry's requests: it starts commands, signals them and reaps them.
type server struct {
	parent *control.Conn
	forked chan struct{} // wakes the reaper when there is a child again
	// root is nil unless init runs as root.
	root *rootInit
	// stopped are the processes that a PauseOp has stopped.
	stopped  []int
	oomScore oomScore
	// tracked are the folders of a TrackOp.
	tracked []string

	// mu is held from a fork until its report, so an exit is never reported first.
	mu       sync.Mutex
	children map[int]*child // by process id
	// keeper is the process id of the keeper of the sandbox's engine, or 0. It outlives a KillAllOp.
	keeper int
}

func newServer(parent *control.Conn) *server {
	return &server{parent: parent, forked: make(chan struct{}, 1), children: map[int]*child{}}
}

// serve sends the report that the sandbox is ready, with fds. It then answers requests until the parent is gone.
func (s *server) serve(ready control.Report, fds ...int) error {
	s.parent.CloseOnExec()
	s.oomScore = openOOMScore() // the file cannot be opened after the next step
	// Commands run as the same user. This keeps them from tracing init and from
	// its memory and descriptors in /proc.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("shielding init from tracing: %w", err)
	}
	if err := ignoreSignals(); err != nil {
		return fmt.Errorf("shielding init from signals: %w", err)
	}
	if err := s.parent.Send(ready, fds...); err != nil {
		return err
	}
	go s.reap()
	for {
		var req control.Request
		fds, err := s.parent.Receive(&req)
		if err == nil {
			err = s.answer(req, fds)
		}
		if err != nil {
			return err
		}
	}
}

// answer carries out a request, and reports on it. It fails only if the parent is gone.
func (s *server) answer(req control.Request, fds []int) (err error) {
	switch req.Op {
	case control.RunOp:
		return s.start(req, fds)
	case control.SignalOp:
		s.signal(req.ID, req.Signal)
		return nil
	case control.ReserveOp:
		reserveThreads()
		s.oomScore.limited = true
		return nil
	case control.SocketOp:
		var socket int
		if socket, err = req.OpenSocket(); err == nil {
			defer sys.CloseFDs(socket)
			return s.parent.Send(control.Report{ID: req.ID}, socket)
		}
	case control.NetlinkOp:
		err = configureNetwork(req)
	case control.PauseOp:
		if s.stopped, err = stopProcesses(); err == nil {
			err = s.settle()
		}
	case control.TrackOp:
		s.tracked = req.Args
	case control.ResumeOp:
		continueProcesses(s.stopped)
		s.stopped = nil
	case control.KillAllOp:
		err = s.killAll()
	}
	return s.parent.Send(control.ReportOn(req.ID, err))
}

func (s *server) killAll() error {
	s.stopped = nil
	s.mu.Lock()
	keeper := s.keeper
	s.mu.Unlock()
	if err := killProcesses(keeper); err != nil {
		return err
	}
	return s.settle()
}

// start starts a command and reports on it. It fails only if the parent is gone.
func (s *server) start(req control.Request, sent []int) error {
	streams, err := openStreams(req, sent)
	if err != nil {
		return s.parent.Send(control.ReportOn(req.ID, err))
	}
	credentials, err := s.root.credentials(&req, streams)
	if err != nil {
		streams.close()
		return s.parent.Send(control.ReportOn(req.ID, err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	restore := s.oomScore.raise()
	pid, failure, err := spawn(req, streams, credentials)
	restore()
	if err != nil {
		streams.close()
		return s.parent.Send(control.ReportOn(req.ID, err))
	}
	if err := s.parent.Send(control.Report{ID: req.ID}, streams.masters()...); err != nil {
		return err
	}
	if failure != nil {
		go func() { // stderr may be a full pipe
			_, _ = unix.Write(streams.standard[2], []byte(failure.line))
			streams.close()
			_ = s.parent.Send(control.Report{ID: req.ID, Exited: true, Code: failure.code})
		}()
		return nil
	}
	s.children[pid] = &child{id: req.ID, slave: streams.closeAllButSlave(), isLeader: streams.leader != noFD}
	s.wakeReaper()
	return nil
}

func (s *server) wakeReaper() {
	select {
	case s.forked <- struct{}{}:
	default:
	}
}

// child is a running command.
type child struct {
	id int

	// slave is its pty, or noFD. Init holds it open, since otherwise the master
	// would report an end whenever the command has closed its terminal.
	slave int
	// isLeader says that the process only leads the session, and that its own child is the command.
	isLeader bool
	// exited, if set, takes the exit code in the place of a report.
	exited chan<- int
}

// signal signals the process group of command id, and the foreground group of its terminal.
func (s *server) signal(id int, signal unix.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pid, c := range s.children {
		if c.id != id {
			continue
		}
		command := pid
		if c.isLeader {
			command = ledBy(pid)
		}
		if group := foregroundGroup(pid); group > 1 && group != command && group != pid {
			_ = unix.Kill(-group, signal)
		}
		_ = unix.Kill(-command, signal)
		if signal == unix.SIGKILL {
			_ = unix.Kill(pid, signal) // a leader that was stopped would never report the end
		}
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
		if pid == s.keeper {
			s.keeper = 0
		}
		s.mu.Unlock()
		if c == nil {
			continue
		}
		if c.exited != nil {
			c.exited <- codeOf(status)
			continue
		}
		if c.slave != noFD {
			sys.CloseFDs(c.slave)
		}
		_ = s.parent.Send(control.Report{ID: c.id, Exited: true, Code: codeOf(status)})
	}
}
