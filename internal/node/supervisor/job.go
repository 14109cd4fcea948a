//go:build linux

package supervisor

import (
	"errors"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// A job is what clients attach to: a run, whose steps share one pair of logs,
// or one command in a session.
type job struct {
	logs [2]*log
	// settled is closed when started is known, ready when the steps before the
	// command proper are over, and ended when ending or failure is set.
	settled, ready, ended chan struct{}
	started               bool
	ending                protocol.Ending
	failure               *fault.Error
	// copying says that the command is ferry's own, for a copy.
	copying bool

	// writing orders input. It guards proper, keyboard and typedAhead.
	writing    sync.Mutex
	proper     *command
	keyboard   bool
	typedAhead []byte

	steering sync.Mutex
	current  *command
	// halted is closed when the user has asked for the end, so no further step starts.
	halted chan struct{}
	halt   func()

	roll    sync.Mutex
	clients map[string]*client
}

// newJob keeps its logs in files whose paths start with prefix.
func newJob(prefix string) *job {
	j := &job{
		settled: make(chan struct{}), ready: make(chan struct{}), ended: make(chan struct{}), halted: make(chan struct{}),
		clients: map[string]*client{},
	}
	j.halt = sync.OnceFunc(func() { close(j.halted) })
	for i, name := range []string{"stdout", "stderr"} {
		j.logs[i] = openLog(prefix+name, logCapacity)
	}
	return j
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// step makes c the command that clients steer.
func (j *job) step(c *command) {
	j.steering.Lock()
	defer j.steering.Unlock()
	if j.current = c; isClosed(j.halted) {
		c.stop()
	}
}

// steer carries out a client's wishes.
func (j *job) steer(wish protocol.Control) {
	j.steering.Lock()
	if wish.Stop || wish.Kill || slices.Contains([]protocol.Signal{"INT", "TERM", "HUP", "QUIT"}, wish.Signal) {
		j.halt()
	}
	current := j.current
	j.steering.Unlock()
	if current != nil {
		current.control(wish)
	}
}

// open lets input through to the command proper, which is nil if there is none.
func (j *job) open(proper *command) {
	if !j.keyboard {
		// A writer may be waiting, with the lock.
		j.proper = proper
		close(j.ready)
		return
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.proper = proper; proper != nil && len(j.typedAhead) > 0 {
		proper.write(j.typedAhead)
	}
	close(j.ready)
}

// write passes on a chunk of stdin, which only the command proper gets. Other
// steps hear of Ctrl-C from a keyboard. The caller holds j.writing.
func (j *job) write(chunk []byte) {
	const interrupt, mostAhead = "\x03", 2 << 10
	j.steering.Lock()
	current := j.current
	j.steering.Unlock()
	switch {
	case !j.keyboard:
		<-j.ready
	case current != j.proper && string(chunk) == interrupt:
		j.steer(protocol.Control{Signal: "INT"})
		return
	case isClosed(j.ready):
	case len(chunk) > 0 && len(j.typedAhead)+len(chunk) <= mostAhead:
		j.typedAhead = append(j.typedAhead, chunk...)
		return
	default:
		j.writing.Unlock()
		<-j.ready
		j.writing.Lock()
	}
	if j.proper != nil {
		j.proper.write(chunk)
	}
}

func (j *job) finishLogs() {
	for _, log := range j.logs {
		log.finish()
	}
}

// discard deletes the logs.
func (j *job) discard() (err error) {
	for _, log := range j.logs {
		err = errors.Join(err, log.discard())
	}
	return err
}
