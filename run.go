package ferry

import (
	"context"
	"errors"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/sandbox"
)

// Run makes the whole trip: it takes a snapshot, runs the command on it in a
// sandbox, and lands what the command changed.
//
// A command that fails is no error: its code is in the Result, and its edits
// come home. The Result is never nil, and its Error is the error returned.
// Once the command has started, the end of ctx stops it, and the edits made so
// far still come home.
func (c *Client) Run(ctx context.Context, options Options) (*Result, error) {
	t := newTrip(options)
	err := checkCommand(options.Command)
	if err == nil && sandbox.Inside() {
		return runInPlace(ctx, c.Dir, options)
	} else if err == nil {
		_, err = do(ctx, c, func(k *call) (struct{}, error) { return struct{}{}, t.make(ctx, k, options) })
	}
	return conclude(t.run, err)
}

func checkCommand(command []string) error {
	if len(command) == 0 || command[0] == "" {
		return fault.New(fault.Usage, "there is no command to run").WithHint("put one after two dashes: ferry run -- make test")
	}
	return nil
}

func (t *trip) make(ctx context.Context, k *call, options Options) error {
	defer t.close()
	if err := t.plan(ctx, k, options); err != nil {
		return err
	}
	take, err := t.ready(ctx)
	if err != nil {
		return err
	}
	err = t.travel(ctx, take)
	t.close()
	k.collectIfDue(t.config)
	return err
}

// conclude describes a run as a method leaves it.
func conclude(run *runs.Run, err error) (*Result, error) {
	described := describe(run)
	if described.State == "" {
		described.State = Failed
	}
	if err == nil {
		return described, nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		described.Error = known
	} else {
		described.Error = publicError(err)
	}
	return described, described.Error
}
