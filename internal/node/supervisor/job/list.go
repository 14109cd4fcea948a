//go:build linux

package job

import (
	"slices"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

// A listing is what a table remembers of a job that has started. It outlasts the job's output.
type listing struct {
	id       string
	args     []string
	terminal bool
	started  time.Time
	console  *Console
}

// enlist notes a job that has started. Of those whose output has been discarded, the latest keptJobs stay listed.
func (t *Table) enlist(id string, spec protocol.Command, console *Console) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listed = append(t.listed, listing{id, shortened(spec.Args), spec.Terminal[1], time.Now(), console})
	discarded := 0
	for i, each := range slices.Backward(t.listed) {
		if t.consoles[each.id] != nil {
			continue
		}
		discarded++
		if discarded > keptJobs {
			t.listed = slices.Delete(t.listed, i, i+1)
		}
	}
}

// shortened cuts args off after protocol.MaxListedArgs bytes, where each also counts for a space.
func shortened(args []string) (short []string) {
	room := protocol.MaxListedArgs
	for _, arg := range args {
		if len(arg) >= room {
			return append(short, arg[:room]+"...")
		}
		short = append(short, arg)
		room -= len(arg) + 1
	}
	return short
}

// List returns the jobs that run, and the latest of those that have ended, oldest first.
func (t *Table) List() (jobs []protocol.JobStatus) {
	t.mu.Lock()
	listed := slices.Clone(t.listed)
	t.mu.Unlock()
	for _, each := range listed {
		status := protocol.JobStatus{
			ID: each.id, Args: each.args, Age: time.Since(each.started), Terminal: each.terminal, Written: each.console.logs[0].written(),
		}
		if isClosed(each.console.ended) {
			status.Ending = &each.console.ending
		}
		jobs = append(jobs, status)
	}
	return jobs
}

// Signal passes on a signal to the job of that id, and reports whether that was running.
func (t *Table) Signal(id string, asked protocol.Control) bool {
	t.mu.Lock()
	console := t.consoles[id]
	t.mu.Unlock()
	return console != nil && console.Signal(asked)
}

// Signal passes on a signal to the console's job, and reports whether one was running.
func (c *Console) Signal(asked protocol.Control) bool {
	if !isClosed(c.announced) || isClosed(c.ended) {
		return false
	}
	c.steer(protocol.Control{Signal: asked.Signal, Stop: asked.Stop, Kill: asked.Kill})
	return true
}

// written counts all the bytes that the log has been given.
func (l *log) written() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}
