package ferry

import (
	"context"
	"errors"
	"os"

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
		f.agentHome().Watch(ctx, f.logins, func(keys []protocol.Key) {
			select {
			case renewed <- keys:
			case <-ctx.Done():
			}
		})
	}()
	return renewed
}

// RenewLogins hands a run each access token that its agent renews on this
// machine, until the run or ctx ends. Run, Wait and Attach do so too, so this is
// for a run that nothing follows. It returns at once if the run has no login,
// or another call is at it.
func (c *Client) RenewLogins(ctx context.Context, run string) error {
	_, err := onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.find(ctx, run) }, func(k *call, run *runs.Run) error {
		if run.State != runs.Running || len(run.Agent.Logins) == 0 {
			return nil
		}
		_ = os.Mkdir(run.Path("renewing"), 0o700) // the lock tells if it is not there
		lock, err := state.TryLock(run.Path("renewing"), state.Exclusive)
		if errors.Is(err, state.ErrBusy) {
			return nil
		} else if err != nil {
			return err
		}
		defer lock.Release()
		f := &follower{call: k, run: run}
		view := link.NewView(false, false)
		view.Background = true
		f.connect(Streams{}, view)
		if err := f.attach(ctx); !errors.Is(err, link.ErrDetached) {
			return err
		}
		return nil
	})
	return err
}
