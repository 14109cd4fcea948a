package review

import (
	"context"
	"slices"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/runs"
)

// The functions in this file choose a run for a user who has named none. They return "" to leave it at the last run.

// runToUndo chooses the last landing, so that a second undo does not go on to an older one.
func runToUndo(c *call.Call) string {
	if c.Checkout == nil {
		return ""
	}
	list := c.Home.Of(c.Root())
	last := runs.LastLanding(list)
	if last == nil {
		return ""
	}
	if last.State == runs.Undone {
		standing := slices.DeleteFunc(list, func(r *runs.Run) bool { return r.CountLanded() == 0 })
		if earlier := runs.LastLanding(standing); earlier != nil {
			c.Notice("the last landing has been undone already; to take back the one before it, name it: ferry undo %s", earlier.ID)
		}
	}
	return last.ID
}

// runToApply chooses the newest held result. With leftOut, what a landed run has left out counts as held.
func runToApply(ctx context.Context, c *call.Call, leftOut bool) string {
	if c.Checkout == nil {
		return ""
	}
	list := c.Home.Of(c.Root())
	held := runs.NewestHeld(list, leftOut)
	if held == nil {
		return ""
	}
	last, err := c.Home.Find("last", c.Root())
	if err != nil {
		return "" // the newest result may be the damaged one, so that error is the answer
	}
	chosen := runs.JustApplied(list)
	if isAwaited(ctx, c, last) {
		chosen = last
	}
	if chosen == nil || chosen.ID == held.ID {
		return held.ID
	}
	if chosen.Collected {
		c.Notice("run %[1]s, which is older, is still held; to land that, name it: ferry apply %[1]s", held.ID)
	}
	return chosen.ID
}

// checkUnnamedVisit refuses to apply a visit that the user has not named, while another result is held. What was
// changed in a shell may be a correction, which the user wants, or only what a trial has left behind.
func checkUnnamedVisit(c *call.Call, id string) error {
	if id == "" {
		return nil
	}
	visit, err := c.Home.Find(id, c.Root())
	if err != nil || !visit.Visit || visit.State != runs.Held {
		return nil //nolint:nilerr // the apply meets the same error
	}
	others := slices.DeleteFunc(c.Home.Of(c.Root()), func(r *runs.Run) bool { return r.ID == id })
	other := runs.NewestHeld(others, false)
	if other == nil {
		return nil
	}
	const text = "run %s is held, and so is run %s, which has the result of run %s with what you changed in it; nothing was written"
	return fault.New(fault.Usage, text, other.ID, id, visit.From).WithKind(fault.Ambiguous).
		WithHint("name one: `ferry apply %s`, or with your changes, `ferry apply %s`", other.ID, id)
}

// isAwaited reports whether the last run is what its user means to apply, though home holds nothing of it:
// its result waits on its node, or it was started with --hold and has left nothing.
func isAwaited(ctx context.Context, c *call.Call, last *runs.Run) bool {
	switch {
	case last.IsSession():
		return false
	case last.State == runs.Running:
		ended, err := follow.HasEnded(ctx, c, last)
		return err != nil || ended
	}
	return last.Wishes.Hold && (last.State == runs.Unchanged || last.State == runs.Failed)
}
