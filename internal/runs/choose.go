package runs

import (
	"slices"
	"time"

	"github.com/ferry/ferry/internal/landing"
)

// landedAt is when the run last landed, even if it has been undone since. It is zero if it never has.
func (r *Run) landedAt() time.Time {
	at := r.LandedAt
	for i := range r.Trees {
		// The landing's own record also tells of one that was killed before the run was saved.
		if written := landing.LandedAt(r.LandingDir(i)); written.After(at) {
			at = written
		}
	}
	return at
}

// NoteLanding records which of the run's trees have changes that stand applied, and since when.
func (r *Run) NoteLanding() {
	for i := range r.Trees {
		r.Trees[i].Stands = len(r.LandedPaths(i)) > 0
	}
	r.LandedAt = r.landedAt()
}

// LastLanding returns the one of list that landed last, even if it has been undone since, or nil.
func LastLanding(list []*Run) *Run { return latest(list, (*Run).landedAt) }

// NewestHeld returns the one of list whose result has come to wait last, or nil. An
// undone run waits only until another lands. With leftOut, so does a landed one of which something was left out.
func NewestHeld(list []*Run, leftOut bool) *Run {
	lastLanding := LastLanding(list)
	return latest(list, func(r *Run) time.Time {
		switch {
		case r.State == Held, leftOut && r.State == Landed && r.keepsLeftOut():
			return r.Ended
		case r.State == Undone && (lastLanding == nil || r == lastLanding || r.lastUsed().After(lastLanding.landedAt())):
			return r.lastUsed()
		}
		return time.Time{}
	})
}

// JustApplied returns the run that an apply which named none has landed, if no
// run of list has ended, landed or been undone since. Otherwise it returns nil.
func JustApplied(list []*Run) *Run {
	last := LastLanding(list)
	if last == nil || last.State != Landed || !last.AppliedUnnamed {
		return nil
	}
	at := last.lastUsed()
	if slices.ContainsFunc(list, func(r *Run) bool { return r.lastUsed().After(at) }) {
		return nil
	}
	return last
}

// latest returns the run with the latest time that is not zero, or nil.
func latest(list []*Run, timeOf func(*Run) time.Time) (found *Run) {
	var newest time.Time
	for _, r := range list {
		if at := timeOf(r); at.After(newest) {
			found = r
			newest = at
		}
	}
	return found
}

// EndedAfter returns the one of list whose result has come home last, if that was after run's, or nil.
func EndedAfter(list []*Run, run *Run) *Run {
	last := latest(list, func(r *Run) time.Time { return r.Ended })
	if last == nil || !last.Ended.After(run.Ended) {
		return nil
	}
	return last
}
