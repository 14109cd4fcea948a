package runs

import (
	"time"

	"github.com/ferry/ferry/internal/fault"
)

// An Event is something that happens to a run. Record.Apply takes it.
type Event interface {
	// allowedIn reports whether the event can happen to a run with that status.
	allowedIn(Status) bool
}

// These events happen while the run's result is not at home.
type (
	// Sent says that the run is being put on record, so that its command may start. It happens again for each node that is tried.
	Sent struct{}
	// NotRecorded takes Sent back, because the record could not be stored.
	NotRecorded struct{}
	// NotStarted says that the command has not run and never will. Unsure says that
	// the node only has no trace of the run, which another machine of that name may have.
	NotStarted struct {
		Cause  *fault.Error
		At     time.Time
		Unsure bool
	}
	// Lost says that the run's node is gone, and the result with it.
	Lost struct {
		Cause *fault.Error
		At    time.Time
	}
	// Found says that a node knows a run again that had failed.
	Found struct{}
	// Received says that the result has come home.
	Received struct {
		HasWork bool
		At      time.Time
	}
)

// These events happen to a result with work in it. Standing counts the changes that stand applied in the checkout at that moment.
type (
	// PutOnHold ends the landing that the run was started with, without trying it. Reason is nil if the user asked for that.
	PutOnHold struct{ Reason *fault.Error }
	// LandingBegun comes before any file is written. Partial says that only some paths were named.
	LandingBegun struct {
		Partial  bool
		Standing int
	}
	// LandingEnded says how a landing went. Whole says that all that can land now stands.
	// Unnamed says that the user left it to ferry which run to land. Standing counts only if Whole is false.
	LandingEnded struct {
		Whole, Partial, Unnamed bool
		Standing                int
		Failure                 *fault.Error
	}
	// Branched says that the result has been put on a branch.
	Branched struct {
		Name    string
		Unnamed bool
	}
	// UndoBegun comes before any file is restored.
	UndoBegun struct{ Standing int }
	// UndoEnded says how an undo went.
	UndoEnded struct{ Standing int }
	// Recovered says that a landing or undo was killed after its files were in place, but before the record was saved.
	Recovered struct{ HasCommits bool }
)

// These events can happen in any state.
type (
	// CutShort says why the command has no exit code. An error that the run has already comes first.
	CutShort struct{ Cause *fault.Error }
	// Unreadable says that the run's record is damaged. It is never saved.
	Unreadable struct{ Cause *fault.Error }
)

func (Sent) allowedIn(s Status) bool         { return s.State == notOnRecord || s.State == Running }
func (NotRecorded) allowedIn(s Status) bool  { return s.State == Running }
func (NotStarted) allowedIn(s Status) bool   { return s.State == Running || s.State == Failed }
func (Lost) allowedIn(s Status) bool         { return s.State == Running || s.State == Failed }
func (Found) allowedIn(s Status) bool        { return s.State == Failed }
func (Received) allowedIn(s Status) bool     { return !s.Collected }
func (PutOnHold) allowedIn(s Status) bool    { return s.hasWork() }
func (LandingBegun) allowedIn(s Status) bool { return s.hasWork() }
func (LandingEnded) allowedIn(s Status) bool { return s.hasWork() }
func (Branched) allowedIn(s Status) bool     { return s.hasWork() }
func (UndoBegun) allowedIn(s Status) bool    { return s.hasWork() }
func (UndoEnded) allowedIn(s Status) bool    { return s.hasWork() }
func (Recovered) allowedIn(s Status) bool    { return s.hasWork() && s.Intent != noIntent }
func (CutShort) allowedIn(Status) bool       { return true }
func (Unreadable) allowedIn(Status) bool     { return true }
