package follow

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/transport"
)

// An Owner follows a run that its own process starts. It calls Start for each node that it tries, and then Finish.
type Owner struct {
	follower     *follower
	closeTunnels func()
}

// NewOwner opens the run's ports on this machine, so that one which is taken fails the run before it starts. The caller must Close it.
func NewOwner(ctx context.Context, c *call.Call, run *runs.Run, streams call.Streams, detach bool) (_ *Owner, err error) {
	if detach && c.Keeper != nil {
		return &Owner{newFollower(c, run, detaching, streams), func() {}}, nil
	}
	m := running
	if detach {
		m = detaching
	} else if run.IsSession() {
		m = openingSession
	}
	o := &Owner{follower: newFollower(c, run, m, streams)}
	if o.closeTunnels, err = o.follower.openTunnels(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	o.closeTunnels = sync.OnceFunc(o.closeTunnels)
	return o, nil
}

// Close closes the run's ports.
func (o *Owner) Close() { o.closeTunnels() }

// View is how the Owner is to be known to a node.
func (o *Owner) View() protocol.View { return o.follower.link.View }

// AddTime adds to the run's timings.
func (o *Owner) AddTime(phase string, took time.Duration) { o.follower.addTime(phase, took) }

// Start sends the trip to a node that has accepted it, and follows the run until it ends or is left.
// If the command has not started and never will, the error is a *link.NotStarted, and
// tryElsewhere says whether another node might do better.
func (o *Owner) Start(ctx context.Context, conn *transport.RunConn, sending Sending) (tryElsewhere bool, err error) {
	f := o.follower
	f.sending = sending
	err = f.link.Start(ctx, conn, sending.Transfer)
	switch {
	case isNotStarted(err):
		return f.link.Interrupt == nil && ctx.Err() == nil, err
	case err == nil || f.link.MayHaveStarted() && !errors.Is(err, source.ErrCacheDamaged):
		return false, err
	case errors.Is(err, link.ErrDetached):
		err = call.Interrupted()
	}
	// The cause lies at home.
	return false, &link.NotStarted{Cause: err}
}

// Finish records how the run went, and lands its result if that is due. startErr is the last error of Start.
func (o *Owner) Finish(ctx context.Context, startErr error) error {
	o.follower.releaseIfDone(ctx, startErr)
	o.closeTunnels() // a companion may take over
	return o.follower.finish(ctx, startErr)
}
