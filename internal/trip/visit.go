package trip

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/spec"
)

// Visit runs a command on the result of earlier, which has ended, in surroundings like that run's. The command
// starts in dir, which counts from its usual folder. What it changes is held, and if that is nothing, no record of it stays.
func Visit(
	ctx context.Context, c *call.Call, earlier *runs.Run, options settings.Values, dir string, streams call.Streams,
) (*runs.Run, error) {
	run := NewRun(c, options, streams)
	run.Visit = true
	s, lacks, err := resolveVisit(ctx, c, earlier, options, streams)
	if err != nil {
		return run, err
	}
	c.Notice("%s has ended, so this is a new sandbox with its result, on %s; what you change here is held", earlier.Title(), s.Options.On)
	if loosened := s.Sandbox.Loosened(); len(loosened) > 0 {
		c.Notice("like that run, it has %s", strings.Join(loosened, ", "))
	}
	if len(lacks) > 0 {
		c.Notice("it is without %s; `ferry run --from %s --hold` takes the options for that", strings.Join(lacks, "; "), earlier.ID)
	}
	s.StartIn = dir
	err = Start(ctx, s, run, streams)
	if run.State == runs.Held {
		return run, cmp.Or(err, c.Home.MakeLast(run))
	}
	forgetIfEmpty(context.WithoutCancel(ctx), run)
	if fault.HasKind(err, fault.NoFolder) {
		return run, fault.New(fault.Usage, "%w; the command was not started", err).WithHint("give --cwd a folder that the result has")
	}
	return run, err
}

// forgetIfEmpty drops a visit that has left nothing, so that verbs which name no run mean what they meant before it.
func forgetIfEmpty(ctx context.Context, run *runs.Run) {
	hasLeftOut := slices.ContainsFunc(run.Trees, func(t runs.Tree) bool { return len(t.LeftOut) > 0 })
	// The output of a set-up that has failed is found by the run's id.
	if !run.IsOnRecord() || run.IsOut() || hasLeftOut || run.Ending.SetupFailed {
		return
	}
	lock, err := run.Lock(ctx)
	if err != nil {
		return
	}
	defer lock.Release()
	if run.State == runs.Unchanged || run.State == runs.Failed {
		_ = run.Drop() // or else it stays listed
	}
}

func resolveVisit(
	ctx context.Context, c *call.Call, earlier *runs.Run, options settings.Values, streams call.Streams,
) (_ *spec.Spec, lacks []string, err error) {
	ctx, stop := streams.UntilSignal(ctx)
	defer func() {
		interrupted := stop()
		err = cmp.Or(err, interrupted)
	}()
	if err := follow.AwaitResult(ctx, c, earlier); err != nil {
		return nil, nil, err
	}
	collect := func(ctx context.Context, run *runs.Run) error { return follow.Collect(ctx, c, run) }
	return spec.ResolveVisit(ctx, c, earlier, spec.Request{Options: options, Collect: collect})
}
