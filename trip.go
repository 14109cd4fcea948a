package ferry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// A trip takes one run, or one session, from its options to a node.
type trip struct {
	follower
	*settings
	cargo
	placer fleet.Placer
	// release undoes what the trip has opened, last first.
	release []func()
}

// newTrip has a run to describe, whatever goes wrong later.
func newTrip(options Options) *trip {
	record := runs.Record{Command: options.Command, Name: options.Name, Terminal: options.Terminal != nil, Started: time.Now()}
	return &trip{follower: follower{run: &runs.Run{Record: record}}}
}

func (t *trip) close() {
	for _, release := range slices.Backward(t.release) {
		release()
	}
	t.release = nil
}

// plan gives the run its id and settles the options. Nothing is read or contacted yet.
func (t *trip) plan(ctx context.Context, k *call, options Options) (err error) {
	t.call, t.run = k, k.home.Adopt(t.run.Record)
	t.settings, err = k.settle(ctx, options)
	if t.run.Dir = k.root(); err != nil {
		return err
	}
	t.run.Wishes = t.wishes
	if t.placer.Selection, err = fleet.Select(t.On, t.config); err != nil {
		return err
	}
	t.connect(t.Streams, link.NewView(true, true))
	return t.reachSandbox(ctx)
}

// ready does all that must be done before a node is asked for, and returns the
// function that takes the snapshots.
func (t *trip) ready(ctx context.Context) (take func(context.Context) error, err error) {
	ctx, stop := t.untilSignal(ctx)
	defer stop()
	t.notify(Event{Phase: Preparing})
	if take, err = t.chooseSource(ctx); err != nil {
		return nil, err
	}
	if err := t.prepareAgent(ctx); err != nil {
		return nil, err
	}
	if err := t.prepareNetwork(ctx); err != nil {
		return nil, err
	}
	start := &t.placer.Start
	start.Fresh, start.Retention, start.Sandbox = t.fresh, protocol.Retention(t.config.GC), t.sandbox
	start.Layout = len(t.layout.Mounts)+len(t.layout.Files) > 0 || slices.ContainsFunc(t.parts, func(p part) bool { return p.origin.Dest != "" })
	switch {
	case t.sandbox.Image != "": // only the image knows what it has
	case len(t.Command) > 0:
		start.Program = t.Command[0]
	default:
		start.Program = t.agentProgram()
	}
	if start.Pool != "" && len(t.rights) > 0 {
		start.Pool = state.Key(append(slices.Compact(slices.Sorted(slices.Values(t.rights))), start.Pool)...)
	}
	return take, nil
}

// travel follows the run until it has ended at home, or goes on without this process.
func (t *trip) travel(ctx context.Context, take func(context.Context) error) error {
	t.link.Leave, t.link.UntilReady, t.link.StopOnCancel = t.Detach, t.run.IsSession(), true
	if !t.Detach {
		closeTunnels, err := t.openTunnels(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		t.release = append(t.release, closeTunnels)
	}
	placement, err := t.place(ctx, take)
	if err != nil {
		return err
	}
	err = t.finish(ctx, t.partWithNode(ctx, t.start(ctx, placement)))
	return cmp.Or(err, context.Cause(ctx))
}

// place takes the snapshots while a node is being found.
func (t *trip) place(ctx context.Context, take func(context.Context) error) (placement *fleet.Placement, err error) {
	ctx, stop := t.untilSignal(ctx)
	defer stop()
	t.placer.Dialer, t.placer.Waiting = t.dialer, func() { t.notice("every node is full; waiting for a place") }
	t.placer.Start.Run, t.placer.Start.View = t.run.ID, t.link.View
	t.preparePod()
	if t.noEngine != nil {
		// The local node would say the same, but its program may have to be compiled first.
		t.placer.PassOver(reach.Local, t.noEngine)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer t.time("connect")()
		placement, err = t.placer.Place(ctx)
		return err
	})
	group.Go(func() error {
		defer t.time("snapshot")()
		return take(ctx)
	})
	if err = group.Wait(); err != nil && placement != nil {
		placement.Close()
		t.releaseNode(ctx, placement.Node(), t.run.ID)
	}
	return placement, err
}

// start follows the run on placement's node, or on the next if that one fails
// before the command has started. Once it has, it never runs anywhere else.
func (t *trip) start(ctx context.Context, placement *fleet.Placement) error {
	const triesOnOneNode = 3
	breaks := map[string]int{}
	t.logins = t.run.Agent.Logins
	for {
		node, offers := placement.Node(), placement.Offers
		t.run.Node, t.run.Sandbox = node, placement.Sandbox
		err := t.link.Start(ctx, placement.Session, func(ctx context.Context, bulk *wire.Channel, proceed func() error) error {
			return t.transfer(ctx, bulk, offers, proceed)
		})
		notStarted, ok := errors.AsType[*link.NotStarted](err)
		if !ok && err != nil && (!t.link.MayHaveStarted() || errors.Is(err, source.ErrCacheDamaged)) {
			// The cause is at home, so no other node would do better.
			if errors.Is(err, link.ErrDetached) {
				err = errInterrupted()
			}
			return &link.NotStarted{Cause: err}
		}
		if !ok || t.link.Interrupt != nil || ctx.Err() != nil {
			return err
		}
		t.releaseNode(ctx, node, t.run.ID)
		breaks[node.Name]++
		cause := fault.From(notStarted.Cause, fault.Transfer)
		if !errors.Is(err, wire.ErrLost) && !cause.Passing || breaks[node.Name] == triesOnOneNode {
			t.placer.PassOver(node, cause)
		}
		waiting, stop := t.untilSignal(ctx)
		placement, err = t.placer.Place(waiting)
		if stop(); err != nil {
			return &link.NotStarted{Cause: err}
		}
	}
}
