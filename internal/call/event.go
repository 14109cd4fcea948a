package call

import (
	"fmt"
	"sync"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// Phase is a step of a trip. The values are those of ferry.Phase.
type Phase string

// The phases, in order.
const (
	Preparing Phase = "preparing"
	Sending   Phase = "sending"
	Started   Phase = "started"
	Receiving Phase = "receiving"
	Ended     Phase = "ended"
	Ready     Phase = "ready"
	Done      Phase = "done"
)

// Event is news for the caller. See ferry.Event.
type Event struct {
	Phase       Phase
	Done, Total int64
	Notice      string
	Log         string
	Node        string
	Attempt     int
	// Uncopied comes with the Notice for a path that a copy lacks, whole or in part.
	Uncopied *protocol.Note
	// Outcome comes with the phase Done.
	Outcome *Outcome
}

// An Outcome is a run as a call leaves it, and the error that the call has for it.
type Outcome struct {
	Run *runs.Run
	Err error
}

type listener struct {
	notify func(Event)
	// turn makes events come one at a time, also from several attempts.
	turn        *sync.Mutex
	attempt     int
	noticesOnly bool
}

// Notify tells the caller of an event.
func (c *Call) Notify(event Event) {
	l := c.listener
	if l.notify == nil || l.noticesOnly && event.Notice == "" {
		return
	}
	l.turn.Lock()
	defer l.turn.Unlock()
	event.Attempt = l.attempt
	l.notify(event)
}

// Notice gives the caller a line for the user.
func (c *Call) Notice(format string, args ...any) {
	c.Notify(Event{Notice: fmt.Sprintf(format, args...)})
}

// Receiving tells the caller how much of a result has arrived.
func (c *Call) Receiving(progress protocol.Progress) {
	c.Notify(Event{Phase: Receiving, Done: progress.Done, Total: progress.Total})
}

// ForAttempt returns the call with each of its events marked as that attempt's.
func (c *Call) ForAttempt(number int) *Call {
	marked := *c
	marked.listener.attempt = number
	return &marked
}

// InBackground returns the call for work beside its own, of which only notices are news.
func (c *Call) InBackground() *Call {
	quiet := *c
	quiet.listener.noticesOnly = true
	return &quiet
}

// Apart returns the call for work that outlasts it. The caller hears nothing of that work, whose notices go to onNotice.
func (c *Call) Apart(onNotice func(Event)) *Call {
	apart := *c
	apart.listener = listener{notify: onNotice, turn: new(sync.Mutex), noticesOnly: true}
	return &apart
}

// AndMore is what follows the first of count+1 things in a message.
func AndMore(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", count)
}
