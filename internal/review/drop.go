package review

import (
	"context"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// Drop discards a run, and returns it as it was. force also drops one that is damaged, or whose node cannot be reached.
func Drop(ctx context.Context, c *call.Call, ref string, force bool) (*runs.Run, error) {
	run, err := c.FindRun(ctx, ref)
	isDamaged := force && run != nil && run.Damaged()
	if err != nil && !isDamaged {
		return run, err
	}
	if err := checkUnnamedDrop(c, ref, run); err != nil {
		return run, err
	}
	if err := checkEnded(ctx, c, run, force); err != nil {
		return run, err
	}
	if err := c.Dialer.Drop(context.WithoutCancel(ctx), run.ID); err != nil {
		c.Notice("%v; `ferry gc` tries again", err)
	}
	if err := c.Home.Disown(ctx, run); err != nil {
		return run, err
	}
	if isDamaged {
		return run, run.DropDamaged(ctx)
	}
	return run, c.WithResult(ctx, run, func(opened *result.Result) error {
		opened.RemoveRefs(ctx)
		if len(run.Trees) > 0 {
			if err := c.Home.Checkout(run.Trees[0].Base.Root).Spoil(ctx, run.Workspace); err != nil {
				return err
			}
		}
		return run.Drop()
	})
}

// checkUnnamedDrop refuses to drop the last run, unnamed, where the user may well mean another.
func checkUnnamedDrop(c *call.Call, ref string, run *runs.Run) error {
	// Dropping twice must not take an older run's only copy with it.
	if last := c.Home.LastID(run.Dir); (ref == "" || ref == "last") && last != "" && last != run.ID {
		return fault.New(fault.Usage, "the last run, %s, has been dropped already; nothing was changed", last).WithKind(fault.NoRun).
			WithHint("to drop the one before it, name it: ferry drop %s", run.ID)
	}
	if ref != "" || run.State != runs.Held {
		return nil
	}
	if other := runs.EndedAfter(c.Home.Of(run.Dir), run); other != nil {
		return fault.New(fault.Usage, "run %s was started last and is held, but run %s ended last; nothing was dropped", run.ID, other.ID).
			WithKind(fault.Ambiguous).
			WithHint("name the one to drop: ferry drop RUN")
	}
	return nil
}

// checkEnded refuses to drop a run whose command goes on, or may.
func checkEnded(ctx context.Context, c *call.Call, run *runs.Run, force bool) error {
	if run.State != runs.Running {
		return nil
	}
	ended, err := follow.HasEnded(ctx, c, run)
	switch {
	case err != nil && force:
	case err != nil:
		const text = "run %s may still be running on %s, which cannot be reached: %w; nothing was dropped"
		return fault.New(fault.NoNode, text, run.ID, run.Node.Name, err).
			WithHint("if its work is not wanted: ferry drop --force %s", run.ID)
	case !ended:
		return fault.New(fault.Usage, "run %s is still running", run.ID).
			WithKind(fault.StillRunning).WithHint("end it first: ferry stop %s", run.ID)
	case !kinds.Traits(run.Node).PerRun:
		_ = follow.Fetch(ctx, c, run) // only to learn its workspace, which in a pod goes with the run
	}
	return nil
}
