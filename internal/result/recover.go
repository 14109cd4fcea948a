package result

import (
	"context"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// Recover finishes or rolls back a landing that was interrupted in the checkout
// at root, and says so. One whose checkout is not there waits for it.
func Recover(ctx context.Context, home *runs.Home, root string, notice func(string, ...any)) error {
	if !landing.Interrupted(home.Checkout(root).LandingDir()) || !state.Exists(root) {
		return nil
	}
	checkout, err := lock(ctx, home, root, notice)
	if err != nil {
		return err
	}
	return checkout.Close()
}

// checkThere says what to do about a tree whose folder has gone.
func (t *Tree) checkThere() error {
	if state.Exists(t.base.Root) {
		return nil
	}
	return fault.New(fault.Transfer, "%q, which the run came from, is not there; nothing was written to it", t.base.Root).
		WithKind(fault.NotFound).WithHint("if it has moved, move it back")
}

func lock(ctx context.Context, home *runs.Home, root string, notice func(string, ...any)) (*landing.Checkout, error) {
	checkout, err := landing.Lock(ctx, root, home.Checkout(root).LandingDir())
	if err != nil || checkout.Recovered() == nil {
		return checkout, err
	}
	recovery := checkout.Recovered()
	what := "landing"
	verb := "apply"
	if recovery.Undo {
		what = "undo"
		verb = "undo"
	}
	if recovery.Finished {
		notice("finished the interrupted %s of run %s", what, recovery.Run)
	} else {
		notice("rolled back the interrupted %s of run %s; try again with: ferry %s %[2]s", what, recovery.Run, verb)
	}
	for _, path := range recovery.Kept {
		notice("left %q as it is: it was edited after the interruption", path)
	}
	return checkout, nil
}
