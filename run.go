package ferry

import (
	"context"
	"io"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/glance"
	"github.com/ferry/ferry/internal/inplace"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/trip"
)

// Run makes one trip from the checkout that holds dir. See [Client.Run].
func Run(ctx context.Context, dir string, options Options) (*Result, error) {
	return (&Client{Dir: dir}).Run(ctx, options)
}

// Run makes the whole trip: it takes a snapshot, runs the command on it in a
// sandbox, and lands what the command changed.
//
// A command that fails is no error: its code is in the Result, and its edits
// come home. The Result is never nil, and its Error is the error returned.
// Once the command has started, the end of ctx stops it, and the edits made so
// far still come home.
func (c *Client) Run(ctx context.Context, options Options) (*Result, error) {
	// This stands for a run that fails before it has an id.
	record := runs.Record{Command: options.Command, Name: options.Name, Terminal: options.Terminal != nil, Started: time.Now()}
	run := &runs.Run{Record: record}
	if err := spec.CheckCommand(options.Command); err != nil {
		return conclude(run, err)
	}
	if sandbox.Inside() {
		result, err := conclude(inplace.Run(ctx, c.Dir, options.values(), options.internal()))
		result.Sandbox = "inherited"
		return result, err
	}
	err := c.inCheckout(ctx, func(k *call.Call) (err error) {
		run, err = trip.Run(ctx, k, options.values(), options.internal())
		return err
	})
	return conclude(run, err)
}

// Attempts runs the command n times side by side from one snapshot, across the
// nodes that options.On allows, and holds every result. Each attempt has its
// number, from 1, in FERRY_ATTEMPT and in its Events. None gets input; output,
// which may be nil, says where each one's goes. Signals reach them all, and closing Leave leaves them all.
//
// An error means that none was started. Otherwise there are n Results, each
// with its own Error: one attempt's failure does not stop the others.
func (c *Client) Attempts(
	ctx context.Context, n int, options Options, output func(attempt int) (stdout, stderr io.Writer),
) ([]*Result, error) {
	if sandbox.Inside() {
		return nil, publicError(inplace.Refuse("-n"))
	}
	batch := trip.Batch{Count: n, Options: options.values(), Signals: options.Signals, Leave: options.Leave, Output: output}
	if err := batch.Check(); err != nil {
		return nil, publicError(err)
	}
	var results []*Result
	err := c.inCheckout(ctx, func(k *call.Call) error {
		outcomes, err := trip.Attempts(ctx, k, batch)
		for _, outcome := range outcomes {
			result, _ := conclude(outcome.Run, outcome.Err) // the Result has the error too
			results = append(results, result)
		}
		return err
	})
	return results, err
}

// onRun does the work of a method that acts on one run, and describes that run as it then stands.
func (c *Client) onRun(ctx context.Context, work func(*call.Call) (*runs.Run, error)) (*Result, error) {
	var run *runs.Run
	err := c.inCheckout(ctx, func(k *call.Call) (err error) {
		run, err = work(k)
		return err
	})
	return conclude(run, err)
}

// following is onRun for a method that is meant for a run that is still out.
func (c *Client) following(ctx context.Context, ref string, work func(context.Context, *call.Call, *runs.Run) error) (*Result, error) {
	return c.onRun(ctx, func(k *call.Call) (*runs.Run, error) {
		run, err := follow.Find(ctx, k, ref)
		if err != nil {
			return run, err
		}
		return run, work(ctx, k, run)
	})
}

// withRun does the work of a method that needs a run, and does not describe it.
func (c *Client) withRun(ctx context.Context, ref string, work func(*call.Call, *runs.Run) error) error {
	return c.inCheckout(ctx, func(k *call.Call) error {
		run, err := k.FindRun(ctx, ref)
		if err != nil {
			return err
		}
		return work(k, run)
	})
}

// Wait waits for a run and ends as [Client.Run] would have, landing included.
// The end of ctx leaves the run as it is.
func (c *Client) Wait(ctx context.Context, run string) (*Result, error) {
	return c.following(ctx, run, follow.Wait)
}

// WaitEach is Wait for several runs, which land one at a time as they end. A run may also be the name that attempts were
// started with, and no names mean all of the checkout's that are out. ended gets each Result, with its own Error, and
// returns false to leave the other runs as they are. The Results are in the order of names, and nil for those that were left.
func (c *Client) WaitEach(ctx context.Context, names []string, ended func(*Result) (goOn bool)) (results []*Result, err error) {
	err = c.inCheckout(ctx, func(k *call.Call) error {
		list, err := follow.FindEach(ctx, k, names)
		results = make([]*Result, len(list))
		follow.WaitEach(ctx, k, list, func(i int, err error) bool {
			results[i], _ = conclude(list[i], err) // the Result has the error too
			return ended(results[i])
		})
		return err
	})
	return results, err
}

// Attach is Wait with streams. Output goes on from where the user last saw it.
func (c *Client) Attach(ctx context.Context, run string, streams Streams) (*Result, error) {
	return c.following(ctx, run, func(ctx context.Context, k *call.Call, run *runs.Run) error {
		return follow.Attach(ctx, k, run, streams.internal())
	})
}

// Stop asks a run's command to end, kills it if it has not within five seconds,
// and brings its edits so far home. They land with the Run or Wait that is
// following the run, or the next.
func (c *Client) Stop(ctx context.Context, run string) (*Result, error) {
	return c.following(ctx, run, follow.Stop)
}

// Logs writes a run's output so far, or with untilEnd, all of it as it comes. Its node
// keeps the last 16 MiB of each stream.
func (c *Client) Logs(ctx context.Context, run string, stdout, stderr io.Writer, untilEnd bool) error {
	return c.withRun(ctx, run, func(k *call.Call, run *runs.Run) error { return follow.Logs(ctx, k, run, stdout, stderr, untilEnd) })
}

// RenewLogins hands a run each access token that its agent renews on this
// machine, until the run or ctx ends. Run, Wait and Attach do so too, so this is
// for a run that nothing follows. It returns at once if the run has no login,
// or another call is at it.
func (c *Client) RenewLogins(ctx context.Context, run string) error {
	return c.withRun(ctx, run, func(k *call.Call, run *runs.Run) error { return follow.RenewLogins(ctx, k, run) })
}

// List returns every run, newest first.
func (c *Client) List(ctx context.Context) (results []*Result, err error) {
	err = c.inCheckout(ctx, func(k *call.Call) error {
		results = glance.Describer(describeSeen)(glance.Once(ctx, k, glance.Lister(ctx, k)()))
		return nil
	})
	return results, err
}

// Show returns one run.
func (c *Client) Show(ctx context.Context, run string) (result *Result, err error) {
	err = c.withRun(ctx, run, func(k *call.Call, run *runs.Run) error {
		result = describeSeen(glance.Once(ctx, k, []*runs.Run{run})[0])
		return nil
	})
	return result, err
}
