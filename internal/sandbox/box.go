//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/protocol"
)

// A keeper is what holds a sandbox's init: ferry itself, an engine or a cluster.
type keeper interface {
	// end returns when no process of the sandbox is left, and says how init
	// ended. It may be called many times, and side by side.
	end() string
}

// Sandbox is a running sandbox. Its methods may be called concurrently.
type Sandbox struct {
	lent    *lending // of the built-in one
	relent  bool
	kept    protocol.Kept
	keeper  keeper
	control *control
	env     []string
	home    string
	owner   Owner // of the commands, on the node
	notices []string
	cgroups cgroups
	// oomEvents is the cgroup's file that counts kills for memory, or nil.
	oomEvents *os.File
	places    places
	// beforeRun, if set, is called before a command starts or resumes.
	beforeRun func() error
	// service is started before the first command, and again after KillAll.
	service *service

	// silent is closed once init has sent its last report.
	silent chan struct{}
	// paused is held for writing from Pause until its resume.
	paused sync.RWMutex

	mu        sync.Mutex
	closed    bool
	lastID    int
	questions map[int]chan answer
	processes map[int]*Process
	oomKills  int
}

// An answer is init's first report on a request, with the descriptors that it sent.
type answer struct {
	report
	fds []int
}

var errEnded = errors.New("the sandbox has ended")

// newSandbox takes over socket, at whose far end an init will be.
func newSandbox(socket int) *Sandbox {
	return &Sandbox{
		control: &control{fd: socket}, silent: make(chan struct{}),
		questions: map[int]chan answer{}, processes: map[int]*Process{},
	}
}

// greet sends init its plan, and waits until it is ready for requests.
func (s *Sandbox) greet(plan any) (answer, error) {
	// If init has given up already, its report says more than a failed send.
	_ = s.control.send(plan)
	return s.awaitReady()
}

func (s *Sandbox) awaitReady() (answer, error) {
	var ready answer
	var err error
	if ready.fds, err = s.control.receive(&ready.report); err != nil {
		return ready, fmt.Errorf("its first process ended early (%s)", s.keeper.end())
	}
	return ready, ready.err()
}

// Env returns the environment that commands should build on.
func (s *Sandbox) Env() []string { return slices.Clone(s.env) }

// Home returns the path of the private home inside.
func (s *Sandbox) Home() string { return s.home }

// Path returns where a command finds what is usually at path, such as Program.
// That differs only where there is no sandbox.
func (s *Sandbox) Path(usual string) string { return s.places.find(usual) }

// Done is closed when the sandbox has ended, for whatever reason.
func (s *Sandbox) Done() <-chan struct{} { return s.silent }

// Relent reports whether what earlier commands did to a dependency folder was dropped, though home's is unchanged.
func (s *Sandbox) Relent() bool { return s.relent }

// Kept names the secrets in lent folders, which the command cannot read.
func (s *Sandbox) Kept() protocol.Kept { return s.kept }

// Notices say where the sandbox shows less than it should.
func (s *Sandbox) Notices() []string { return slices.Clone(s.notices) }

// Close kills everything inside, and returns when no process is left.
func (s *Sandbox) Close() error {
	s.countOOMKills()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.keeper.end()
	<-s.silent
	return nil
}

// Pause stops every process but init, and returns when none of them runs. No
// command starts until resume is called. Shells do not notice.
func (s *Sandbox) Pause() (resume func(), err error) {
	s.paused.Lock()
	resume = sync.OnceFunc(func() {
		if s.beforeRun != nil {
			_ = s.beforeRun() // the next Run meets the error again
		}
		_, _ = s.ask(request{Op: resumeOp}, nil) // it fails only if nothing is left to resume
		s.paused.Unlock()
	})
	if _, err := s.ask(request{Op: pauseOp}, nil); err != nil {
		resume()
		return nil, fmt.Errorf("pausing the sandbox: %w", err)
	}
	return resume, nil
}

// KillAll kills every process but init, and returns when they are gone.
func (s *Sandbox) KillAll() error {
	defer s.service.forget()
	_, err := s.ask(request{Op: killAllOp}, nil)
	return err
}

// ask sends req under a new id, and returns the descriptors of init's answer.
// If req starts a command, its end is reported to p.
func (s *Sandbox) ask(req request, p *Process, fds ...int) ([]int, error) {
	answered := make(chan answer, 1)
	s.mu.Lock()
	s.lastID++
	req.ID, s.questions[s.lastID] = s.lastID, answered
	if p != nil {
		p.id, s.processes[req.ID] = req.ID, p
	}
	s.mu.Unlock()

	if err := s.control.send(req, fds...); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.questions, req.ID)
		delete(s.processes, req.ID)
		return nil, fmt.Errorf("reaching the sandbox: %w", err)
	}
	select {
	case got := <-answered:
		return got.fds, got.err()
	case <-s.silent:
	}
	select {
	case got := <-answered:
		return got.fds, got.err()
	default:
		return nil, errEnded
	}
}

// release ends the sandbox, and frees what it held.
func (s *Sandbox) release() {
	s.countOOMKills() // a container's count goes with it
	s.keeper.end()
	s.closeOOMEvents()
	s.cgroups.remove()
	s.control.close()
}

// listen hands init's reports to those that they concern.
func (s *Sandbox) listen() {
	defer close(s.silent)
	defer s.release()
	for {
		var news answer
		var err error
		if news.fds, err = s.control.receive(&news.report); err != nil {
			return
		}
		s.mu.Lock()
		answered, p := s.questions[news.ID], s.processes[news.ID]
		delete(s.questions, news.ID)
		if news.Exited || news.err() != nil {
			delete(s.processes, news.ID)
		}
		s.mu.Unlock()
		if answered != nil {
			answered <- news
			continue
		}
		closeFDs(news.fds...)
		if p != nil && news.Exited {
			p.code, p.outOfMemory = news.Code, s.countOOMKills() > p.oomKillsBefore
			close(p.exited)
		}
	}
}
