package ferry

import (
	"context"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/runs"
)

// runToUndo returns the run that an undo means by ref. With none named that is
// the last landing, so a second undo does not go on to an older one.
func (k *call) runToUndo(ref string) string {
	if ref != "" || k.checkout == nil {
		return ref
	}
	list := k.home.Of(k.root())
	last := runs.LastLanding(list)
	if last == nil {
		return ref
	}
	if last.State == runs.Undone {
		standing := slices.DeleteFunc(list, func(r *runs.Run) bool { return r.CountLanded() == 0 })
		if earlier := runs.LastLanding(standing); earlier != nil {
			k.notice("the last landing has been undone already; to take back the one before it, name it: ferry undo %s", earlier.ID)
		}
	}
	return last.ID
}

// runToApply returns the run that an apply means by ref. With none named that is the
// newest held result, and else the last run. leftOut counts what a landed run has left out as held.
func (k *call) runToApply(ctx context.Context, ref string, leftOut bool) string {
	if ref != "" || k.checkout == nil {
		return ref
	}
	list := k.home.Of(k.root())
	held := runs.NewestHeld(list, leftOut)
	if held == nil {
		return ref
	}
	chosen := runs.JustApplied(list)
	if last, err := k.home.Find("last", k.root()); err != nil {
		return ref // the newest result may be the damaged one, so the error is the answer
	} else if k.isAwaited(ctx, last) {
		chosen = last
	}
	if chosen == nil || chosen.ID == held.ID {
		return held.ID
	}
	if chosen.Collected {
		k.notice("run %[1]s, which is older, is still held; to land that, name it: ferry apply %[1]s", held.ID)
	}
	return chosen.ID
}

// isAwaited reports whether the last run is what its user means to apply, though home holds nothing of it:
// its result waits on its node, or it was started with --hold and has left nothing.
func (k *call) isAwaited(ctx context.Context, last *runs.Run) bool {
	switch {
	case last.IsSession():
		return false
	case last.State == runs.Running:
		ended, err := k.ended(ctx, k.locate(ctx, last), last.ID)
		return err != nil || len(ended) > 0
	}
	return last.Wishes.Hold && (last.State == runs.Unchanged || last.State == runs.Failed)
}

// findToFollow is find for a verb that is meant for a run that is out. If none is named
// and the last one has ended, it points to one that has not.
func (k *call) findToFollow(ctx context.Context, ref string) (*runs.Run, error) {
	run, err := k.find(ctx, ref)
	if err != nil || ref != "" || run.IsOut() {
		return run, err
	}
	list := k.home.Of(run.Dir)
	if i := slices.IndexFunc(list, func(r *runs.Run) bool { return r.State == runs.Running && !r.IsSession() }); i >= 0 {
		k.notice("the last run has ended; run %s, which was started before it, is still out, and must be named", list[i].ID)
	}
	return run, nil
}

// checkUnnamedDrop refuses to drop the last run, unnamed, where the user may well mean another.
func (k *call) checkUnnamedDrop(ref string, run *runs.Run) error {
	// Dropping twice must not take an older run's only copy with it.
	if last := k.home.LastID(run.Dir); (ref == "" || ref == "last") && last != "" && last != run.ID {
		return fault.New(fault.Usage, "the last run, %s, has been dropped already; nothing was changed", last).
			WithHint("to drop the one before it, name it: ferry drop %s", run.ID)
	}
	if ref != "" || run.State != runs.Held {
		return nil
	}
	if other := runs.EndedAfter(k.home.Of(run.Dir), run); other != nil {
		return fault.New(fault.Usage, "run %s was started last and is held, but run %s ended last; nothing was dropped", run.ID, other.ID).
			WithHint("name the one to drop: ferry drop RUN")
	}
	return nil
}
