package result

import (
	"context"

	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/source"
)

// applyCovered calls Checkout.Apply. If the changes take away what kept a file at home,
// such as an ignore rule, later snapshots still keep it there. See runs.Cover.
func (r *Result) applyCovered(ctx context.Context, t *Tree, to *landing.Checkout, request landing.Request) (landing.Outcome, error) {
	var outcome landing.Outcome
	err := source.KeepCovered(ctx, r.home, &t.base.Snapshot, request.Run, request.Changes, func() (err error) {
		outcome, err = to.Apply(ctx, request)
		return err
	})
	return outcome, err
}
