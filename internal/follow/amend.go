package follow

import (
	"context"
	"errors"
	"sync"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/wire"
)

// An Amendment is a change to a live run's network, for its node and for its record.
type Amendment struct {
	protocol.Amendment
	// Widens says that the command gains by it, and not that it loses.
	Widens bool
	// Note returns the record's tunnels as they are with the change. It must leave the lists of its argument alone.
	Note func(protocol.Tunnels) protocol.Tunnels
}

// Amend returns when the change is in force. The error for a run that has ended is link.ErrOver.
//
// Whatever breaks, the record never shows fewer rights than the run has: a gain
// is on record before the node hears of it, and a loss only once the node has confirmed it.
func Amend(ctx context.Context, c *call.Call, run *runs.Run, change Amendment) error {
	asked := make(chan struct{})
	var answer error
	var once sync.Once
	f := newFollower(c, run, connected, call.Streams{Leave: asked})
	f.link.Beside = func(ctx context.Context, connection *wire.Session) {
		once.Do(func() {
			answer = amendOn(ctx, connection, run, change)
			close(asked)
		})
	}
	err := f.attach(ctx)
	select {
	case <-asked:
		if answer == nil || f.link.Ending == nil {
			return answer
		}
	default:
		if err != nil && !isFinal(err) {
			return err
		}
	}
	return link.ErrOver
}

func amendOn(ctx context.Context, connection *wire.Session, run *runs.Run, change Amendment) error {
	lock, err := run.Lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	before := run.Tunnels
	store := func(tunnels protocol.Tunnels) error {
		run.Tunnels = tunnels
		return run.Save()
	}
	if change.Widens {
		if err := store(change.Note(before)); err != nil {
			return err
		}
	}
	err = egress.Send(ctx, connection, protocol.TunnelRequest{Amend: &change.Amendment})
	refusal, isRefused := errors.AsType[egress.PeerError](err)
	switch {
	case isRefused:
		_ = store(before) // if it fails, the record only shows a right too many
		return explainRefusal(run, refusal)
	case err != nil:
		const text = "the connection to %s broke (%s), so the change may or may not be in force"
		return fault.New(fault.Transfer, text, run.Node.Name, err.Error()).WithHint("give the same command again")
	case !change.Widens:
		return store(change.Note(before))
	}
	return nil
}

func explainRefusal(run *runs.Run, refusal egress.PeerError) error {
	if refusal == egress.ErrCannotAmend {
		return fault.New(fault.Refused, "%s was started by an earlier ferry, so %w; nothing was changed", run.Title(), refusal).
			WithHint("end it with `ferry stop %[1]s`, and go on with `ferry run --from %[1]s` and the flags that it needs", run.ID)
	}
	return fault.New(fault.Refused, "%s cannot take the change: %w; nothing was changed", run.Title(), refusal).
		WithHint("`ferry port %[1]s` lists its ports, and `ferry show %[1]s` its rules", run.ID)
}
