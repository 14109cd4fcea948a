package follow

import (
	"context"
	"errors"
	"os"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// renewals yields the run's logins, and then each that is renewed at home. It is
// closed when ctx ends, and nil for a run with none.
func (f *follower) renewals(ctx context.Context) <-chan []protocol.Key {
	if len(f.logins) == 0 {
		return nil
	}
	renewed := make(chan []protocol.Key)
	go func() {
		defer close(renewed)
		f.call.AgentHome().Watch(ctx, f.logins, func(keys []protocol.Key) {
			select {
			case renewed <- keys:
			case <-ctx.Done():
			}
		})
	}()
	return renewed
}

// RenewLogins stays connected to a run only to hand it renewed logins. It returns
// at once if the run has none, or if another process is at it.
func RenewLogins(ctx context.Context, c *call.Call, run *runs.Run) error {
	if run.State != runs.Running || len(run.Agent.Logins) == 0 {
		return nil
	}
	_ = os.Mkdir(run.Path("renewing"), 0o700) // the lock tells if it is not there
	lock, err := state.TryLock(run.Path("renewing"), state.Exclusive)
	if errors.Is(err, state.ErrBusy) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := newFollower(c, run, inBackground, call.Streams{}).attach(ctx); !errors.Is(err, link.ErrDetached) {
		return err
	}
	return nil
}
