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
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// Run makes the whole trip: it takes a snapshot, runs the command on it in a
// sandbox, and lands what the command changed.
//
// A command that fails is no error: its code is in the Result, and its edits
// come home. The Result is never nil, and its Error is the error returned.
// Once the command has started, the end of ctx stops it, and the edits made so
// far still come home.
func (c *Client) Run(ctx context.Context, options Options) (*Result, error) {
	t := &trip{follower: follower{run: &runs.Run{}}}
	t.run.Command, t.run.Started = options.Command, time.Now()
	var err error
	switch {
	case len(options.Command) == 0 || options.Command[0] == "":
		err = fault.New(fault.Usage, "there is no command to run").WithHint("put one after two dashes: ferry run -- make test")
	case sandbox.Inside():
		return runInPlace(ctx, c.Dir, options)
	default:
		_, err = do(ctx, c, func(k *call) (struct{}, error) { return struct{}{}, t.make(ctx, k, options) })
	}
	return conclude(t.run, err)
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

// A trip is one call of Run.
type trip struct {
	follower
	*settings
	placer   fleet.Placer
	snapshot *source.Snapshot // nil with no workspace
	// release undoes what the trip has opened, last first.
	release []func()
}

func (t *trip) close() {
	for _, release := range slices.Backward(t.release) {
		release()
	}
	t.release = nil
}

func (t *trip) make(ctx context.Context, k *call, options Options) (err error) {
	defer t.close()
	started := t.run.Started
	t.call, t.run = k, k.home.NewRun()
	t.run.Command, t.run.Name, t.run.Terminal, t.run.Started = options.Command, options.Name, options.Terminal != nil, started
	t.settings, err = k.settle(ctx, options)
	if t.run.Dir = k.root(); err != nil {
		return err
	}
	t.run.Wishes = t.wishes
	if err := t.selectNodes(ctx); err != nil {
		return err
	}
	t.connect(t.Streams, link.NewView(true, true))
	t.link.Leave, t.link.StopOnCancel = t.Detach, true
	placement, err := t.prepare(ctx)
	if err != nil {
		return err
	}
	err = t.finish(ctx, t.start(ctx, placement))
	t.close()
	k.collectIfDue(t.config)
	return cmp.Or(err, context.Cause(ctx))
}

func (t *trip) selectNodes(ctx context.Context) (err error) {
	if t.placer.Selection, err = fleet.Select(t.On, t.config); err != nil {
		return err
	}
	return t.reachSandbox(ctx)
}

// prepare takes the snapshot while a node is being found.
func (t *trip) prepare(ctx context.Context) (placement *fleet.Placement, err error) {
	ctx, stop := t.untilSignal(ctx)
	defer stop()
	take, err := t.chooseSource(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.prepareAgent(ctx); err != nil {
		return nil, err
	}
	if err := t.prepareNetwork(ctx); err != nil {
		return nil, err
	}
	if !t.Detach {
		closeTunnels, err := t.openTunnels(context.WithoutCancel(ctx))
		if err != nil {
			return nil, err
		}
		t.release = append(t.release, closeTunnels)
	}
	t.placer.Dialer, t.placer.Waiting = t.dialer, func() { t.notice("every node is full; waiting for a place") }
	start := &t.placer.Start
	start.Run, start.Program, start.Fresh, start.View = t.run.ID, t.Command[0], t.fresh, t.link.View
	start.Retention, start.Sandbox = protocol.Retention(t.config.GC), t.sandbox
	if t.sandbox.Image != "" {
		start.Program = "" // only the image knows what it has
	}
	if start.Pool != "" && len(t.rights) > 0 {
		start.Pool = state.Key(append(slices.Sorted(slices.Values(t.rights)), start.Pool)...)
	}
	t.preparePod()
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
	}
	return placement, err
}

// start follows the run on placement's node, or on the next if that one fails
// before the command has started. Once it has, it never runs anywhere else.
func (t *trip) start(ctx context.Context, placement *fleet.Placement) error {
	const triesOnOneNode = 3
	breaks := map[string]int{}
	for {
		node, offers := placement.Node(), placement.Offers
		t.run.Node = node
		err := t.link.Start(ctx, placement.Session, func(ctx context.Context, bulk *wire.Channel, proceed func() error) error {
			return t.transfer(ctx, bulk, offers, proceed)
		})
		notStarted, ok := errors.AsType[*link.NotStarted](err)
		if !ok && err != nil && !t.link.MayHaveStarted() {
			// The cause is at home, so no other node would do better.
			if errors.Is(err, link.ErrDetached) {
				err = errInterrupted()
			}
			return &link.NotStarted{Cause: err}
		}
		if !ok || t.link.Interrupt != nil || ctx.Err() != nil {
			return err
		}
		if breaks[node.Name]++; !errors.Is(err, wire.ErrLost) || breaks[node.Name] == triesOnOneNode {
			t.placer.PassOver(node, fault.From(notStarted.Cause, fault.Transfer))
		}
		waiting, stop := t.untilSignal(ctx)
		placement, err = t.placer.Place(waiting)
		if stop(); err != nil {
			return &link.NotStarted{Cause: err}
		}
	}
}
