package result

import (
	"context"

	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/source"
)

// applyCovered lands changes so that they uncover no private file for a later command.
func (r *Result) applyCovered(ctx context.Context, t *Tree, to *landing.Checkout, request landing.Request) (landing.Outcome, error) {
	var outcome landing.Outcome
	err := source.KeepCovered(ctx, r.home, &t.base.Snapshot, r.run.ID, request.Changes, func() (err error) {
		outcome, err = to.Apply(ctx, request)
		return err
	})
	return outcome, err
}
