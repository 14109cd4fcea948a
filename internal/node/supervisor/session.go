//go:build linux

package supervisor

import (
	"cmp"
	"io"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// keptJobs is how many ended jobs a session keeps the output of.
const keptJobs = 64

// A session is what a run that has no command of its own adds. The run's mutex guards it.
type session struct {
	jobs map[string]*job
	// past lists the jobs that have ended, oldest first.
	past []string
	// over says that nothing new may begin; working counts what has.
	over    bool
	working sync.WaitGroup
}

func (r *run) startSession(idle time.Duration) (func() protocol.Ending, error) {
	if err := os.MkdirAll(r.folder.path("jobs"), 0o700); err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.session = &session{jobs: map[string]*job{}}
	r.mu.Unlock()
	r.finishLogs()
	r.open(nil)
	return func() protocol.Ending {
		ending := r.awaitSessionEnd(idle)
		r.endJobs()
		return ending
	}, nil
}

func (r *run) use(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users, r.lastUse = r.users+change, time.Now()
}

func (r *run) isSession() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.session != nil && !r.session.over
}

func (r *run) awaitSessionEnd(idle time.Duration) protocol.Ending {
	for wait := idle; ; {
		select {
		case <-r.halted:
			return protocol.Ending{}
		case <-r.box.Done():
			return protocol.Ending{Lost: true, OutOfMemory: r.box.OutOfMemory()}
		case <-time.After(wait):
		}
		r.mu.Lock()
		if wait = idle - time.Since(r.lastUse); r.users > 0 {
			wait = idle
		}
		r.session.over = wait <= 0
		r.mu.Unlock()
		if wait <= 0 {
			return protocol.Ending{Expired: true}
		}
	}
}

// endJobs asks each command to end, and returns when no job or exchange is at work.
func (r *run) endJobs() {
	r.mu.Lock()
	r.session.over = true
	for _, j := range r.session.jobs {
		go j.steer(protocol.Control{Stop: true})
	}
	r.mu.Unlock()
	r.session.working.Wait()
}

// enter admits a job or an exchange, once the session is set up. It must then call r.session.working.Done.
func (r *run) enter() bool {
	if <-r.settled; !r.started {
		return false
	}
	<-r.ready
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session == nil || r.session.over {
		return false
	}
	r.session.working.Add(1)
	return true
}

// attachJob answers an Attach that names a job.
func (r *run) attachJob(stream io.ReadWriteCloser, request protocol.Request) {
	named, greeting := request.Attach.Job, wire.NewChannel(stream, false)
	if !named.New {
		var j *job
		r.mu.Lock()
		if r.session != nil {
			j = r.session.jobs[named.ID]
		}
		r.mu.Unlock()
		switch {
		case j == nil:
			_ = wire.Send(greeting, protocol.Reply{NotStarted: true, Unknown: true})
		case request.Attach.Snapshot && isClosed(j.ended):
			_ = wire.Send(greeting, protocol.Reply{Over: true})
		default:
			r.attach(j, stream, request)
		}
		return
	}
	if !r.enter() {
		_ = wire.Send(greeting, protocol.Reply{Over: true})
		return
	}
	j, err := r.addJob(named.ID)
	// If the reply is lost, so is the stream, which ends the job.
	if _ = wire.Send(greeting, protocol.Reply{Fault: fault.From(err, fault.Transfer)}); err != nil {
		r.session.working.Done()
		return
	}
	first := r.join(j, wire.Server(stream, request.Compress), request.Attach.View)
	r.runJob(j, first)
	<-first.gone
	r.retire(named, first.received.Load())
}

func (r *run) addJob(id string) (*job, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !state.IsKey(id) || r.session.jobs[id] != nil {
		return nil, fault.New(fault.Transfer, "%q is no id for a new command", id)
	}
	j := newJob(r.folder.path("jobs/" + id + "-"))
	// The end may have begun since enter, and passed this job by.
	if r.session.jobs[id] = j; r.session.over {
		j.halt()
	}
	return j, nil
}

// runJob returns when the job's command has ended and its output is in the logs.
func (r *run) runJob(j *job, from *client) {
	c, err := r.startJob(j, from)
	j.started, j.failure = err == nil, fault.From(err, fault.Transfer)
	j.open(c)
	if close(j.settled); err == nil {
		j.ending = r.awaitJob(j, c, from)
	}
	r.session.working.Done()
	if close(j.ended); err == nil {
		c.release()
	}
	j.finishLogs()
}

// awaitJob lets the session fall idle beside a copy that has lost its client, which could wait for it for ever.
func (r *run) awaitJob(j *job, c *command, from *client) protocol.Ending {
	if !j.copying {
		return c.wait()
	}
	ended := make(chan protocol.Ending, 1)
	go func() { ended <- c.wait() }()
	select {
	case ending := <-ended:
		return ending
	case <-from.gone:
		r.use(-1)
		defer r.use(1)
		return <-ended
	}
}

func (r *run) startJob(j *job, from *client) (*command, error) {
	if <-from.ready; from.err != nil {
		return nil, from.err
	}
	spec, err := wire.Receive[protocol.Command](from.Bulk, protocol.MaxList)
	if err != nil {
		return nil, err
	}
	select {
	case <-from.mayStart:
	case <-from.session.Done():
		return nil, wire.ErrLost
	}
	if isClosed(j.halted) {
		return nil, errInterrupted
	}
	if !path.IsAbs(spec.Dir) {
		spec.Dir = path.Join(r.model.Dir, spec.Dir)
	}
	if j.keyboard, j.copying = spec.Terminal[0], len(spec.Args) > 0 && spec.Args[0] == protocol.Program; !j.copying {
		spec.Timeout = cmp.Or(spec.Timeout, r.model.Timeout)
	}
	spec.Env = r.commandEnv(spec.Env...)
	c, err := startCommand(r.box, spec, j.logs)
	if err == nil {
		j.step(c)
	}
	return c, err
}

// retire forgets a job whose client has seen its end, and the oldest of the others.
func (r *run) retire(named protocol.Job, received bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, forgotten := r.session, named.ID
	if named.Kept || !received {
		if s.past = append(s.past, named.ID); len(s.past) <= keptJobs {
			return
		}
		forgotten, s.past = s.past[0], slices.Delete(s.past, 0, 1)
	}
	_ = s.jobs[forgotten].discard() // they go with the run's folder in any case
	delete(s.jobs, forgotten)
}
