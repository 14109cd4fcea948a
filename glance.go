package ferry

import (
	"context"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/glance"
	"github.com/ferry/ferry/internal/runs"
)

// Monitor calls update with every run, newest first, until ctx ends. The first call has only what home knows. Then it asks
// each node once in every interval, over one connection, and calls update as each answers or fails, so that a dead node
// holds up no other. Later calls may pass the same Results again, so they must not be changed.
func (c *Client) Monitor(ctx context.Context, every time.Duration, update func([]*Result)) error {
	return c.inCheckout(ctx, func(k *call.Call) error {
		describeAll := glance.Describer(describeSeen)
		glance.Monitor(ctx, k, glance.Options{Every: every}, func(list []glance.Seen) { update(describeAll(list)) })
		return nil
	})
}

// describeSeen describes a run with what its node has said of it.
func describeSeen(seen glance.Seen) *Result {
	r := describe(seen.Current())
	r.NodeError = publicError(seen.Err)
	if seen.Glance == nil {
		return r
	}
	r.Finished = seen.Glance.Ended
	r.Activity = describeActivity(seen.Glance.Activity)
	if seen.Glance.Ending != nil {
		r.ExitCode = exitCode(seen.Run, *seen.Glance.Ending, true)
	}
	for i, changes := range seen.Changes {
		r.Changes = append(r.Changes, changesAt(&seen.Run.Trees[i], changes)...)
	}
	if seen.Changes != nil {
		r.ChangeCount = new(len(r.Changes) + seen.More)
	}
	return r
}

// Screen calls show with a run's screen, at once and whenever that changes, until the run or ctx ends. That is what its
// terminal shows, or without one the last lines of its output; for a session, of its latest command. The lines are plain text.
func (c *Client) Screen(ctx context.Context, run string, show func(lines []string)) error {
	return c.withRun(ctx, run, func(k *call.Call, run *runs.Run) error { return glance.Screen(ctx, k, run, show) })
}
