package runs

import (
	"fmt"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

// State is where a run stands. The events in events.go lead from one to the next:
//
//	(not on record)       Sent                               running
//	running               NotStarted, Lost                   failed
//	failed                Found                              running
//	running, failed       Received, with no work             unchanged
//	running, failed       Received, with work                held
//	held, undone          LandingEnded in whole, Branched    landed
//	undone, landed        LandingEnded for some paths only   held
//	landed, held          UndoEnded, with nothing standing   undone
//
// A session's pull, and a command that runs in place, are never sent. Their first event is Received.
type State string

// The states of a run. Their values are stored.
const (
	// Running lasts until the run's result is home.
	Running State = "running"
	// Held says that the result is safe at home, and that some or all of it has not landed.
	Held State = "held"
	// Landed says that the result is in the checkout, or on a branch.
	Landed State = "landed"
	// Unchanged says that the result has no work in it.
	Unchanged State = "unchanged"
	// Undone says that all that had landed has been taken back.
	Undone State = "undone"
	// Failed says that there is no result.
	Failed State = "failed"
)

const (
	// notOnRecord is the State of a run that has had no event yet. Other packages ask IsOnRecord.
	notOnRecord State = ""
	// noIntent is the Intent when no landing of a whole result, and no undo, is under way.
	noIntent State = ""
)

// Status has those fields of a Record that only events change. The Record documents them.
// It cannot embed this struct, since that would rename its stored fields.
type Status struct {
	State          State
	Ended          time.Time
	Error          *fault.Error
	Collected      bool
	Missing        bool
	LandingDue     bool
	Intent         State
	LandedBefore   int
	Branch         string
	WasHeld        bool
	AppliedUnnamed bool
}

// Status returns where the run stands.
func (r *Record) Status() Status {
	return Status{
		State:          r.State,
		Ended:          r.Ended,
		Error:          r.Error,
		Collected:      r.Collected,
		Missing:        r.Missing,
		LandingDue:     r.LandingDue,
		Intent:         r.Intent,
		LandedBefore:   r.LandedBefore,
		Branch:         r.Branch,
		WasHeld:        r.WasHeld,
		AppliedUnnamed: r.AppliedUnnamed,
	}
}

// Apply changes the record as the event requires, in memory. It is the only writer of the fields
// that Status has. An event that cannot happen in the run's state is an error, and changes nothing.
func (r *Record) Apply(event Event) error {
	next, err := r.Status().After(event)
	if err != nil {
		return fault.New(fault.Transfer, "run %s: %w; its record is unchanged", r.ID, err).WithHint("see it with: ferry show %s", r.ID)
	}
	r.State = next.State
	r.Ended = next.Ended
	r.Error = next.Error
	r.Collected = next.Collected
	r.Missing = next.Missing
	r.LandingDue = next.LandingDue
	r.Intent = next.Intent
	r.LandedBefore = next.LandedBefore
	r.Branch = next.Branch
	r.WasHeld = next.WasHeld
	r.AppliedUnnamed = next.AppliedUnnamed
	return nil
}

// IsOnRecord is false for a run that failed before it was sent, and has no State.
func (r *Record) IsOnRecord() bool { return r.State != notOnRecord }

// IsOut reports whether the run's node may have a result that is yet to come home.
func (r *Record) IsOut() bool { return r.State == Running || r.State == Failed && r.Missing }

// IsInCheckout reports whether the whole result has landed in the working tree, and not on a branch.
func (s Status) IsInCheckout() bool { return s.State == Landed && s.Branch == "" }

func (s Status) hasWork() bool { return s.State == Held || s.State == Landed || s.State == Undone }

// After returns the status that an event leads to. It is the whole life cycle of a run, and does no I/O.
func (s Status) After(event Event) (Status, error) {
	if !event.allowedIn(s) {
		return s, fmt.Errorf("the event %T cannot happen in the state %q", event, s.State)
	}
	switch e := event.(type) {
	case Sent:
		s.State = Running
	case NotRecorded:
		s.State = notOnRecord
	case NotStarted:
		s = Status{State: Failed, Ended: e.At, Error: e.Cause, Missing: e.Unsure}
	case Lost:
		s = Status{State: Failed, Ended: e.At, Error: e.Cause}
	case Found:
		s = Status{State: Running}
	case Received:
		s = Status{State: Unchanged, Ended: e.At, Collected: true}
		if e.HasWork {
			// The intent is saved with the result, which spares the landing a write of its own.
			s.State = Held
			s.LandingDue = true
			s.Intent = Landed
		}
	case PutOnHold:
		s = s.atRest()
		s.Error = e.Reason
	case LandingBegun:
		s.LandedBefore = e.Standing
		s.Intent = Landed
		if e.Partial {
			s.Intent = noIntent // a part that lands says nothing of the rest
		}
	case LandingEnded:
		s = s.afterLanding(e)
	case Branched:
		s = s.atRest()
		s.State = Landed
		s.Branch = e.Name
		s.AppliedUnnamed = e.Unnamed
		s.Error = nil
	case UndoBegun:
		s.LandedBefore = e.Standing
		s.Intent = Undone
		s.WasHeld = s.State == Held
	case UndoEnded:
		s.Intent = noIntent
		if e.Standing == 0 {
			s = s.atRest()
			s.State = Undone
			s.Error = nil
		}
	case Recovered:
		s = s.afterRecovery(e)
	case CutShort:
		if s.Error == nil {
			s.Error = e.Cause
		}
	case Unreadable:
		s.State = Failed
		s.Error = e.Cause
	}
	return s, nil
}

// atRest returns the status with no landing due or under way.
func (s Status) atRest() Status {
	s.LandingDue = false
	s.Intent = noIntent
	return s
}

func (s Status) afterLanding(e LandingEnded) Status {
	// A second try that fails says nothing against a result that has landed.
	if !s.IsInCheckout() {
		s.Error = e.Failure
	}
	if e.Failure == nil {
		s.AppliedUnnamed = e.Unnamed
	}
	partHasLanded := e.Partial && e.Failure == nil
	switch {
	case e.Whole:
		s.State = Landed
	case e.Standing > 0 && (partHasLanded || s.State == Undone):
		s.State = Held
	}
	return s.atRest()
}

func (s Status) afterRecovery(e Recovered) Status {
	s.Error = nil
	if s.Intent == Undone || !e.HasCommits {
		s.State = s.Intent
		return s.atRest()
	}
	// Commits are imported after the files are written. The run stays held, which keeps clean-up from their only copy.
	s.Intent = noIntent
	if s.State == Undone {
		s.State = Held
	}
	return s
}
