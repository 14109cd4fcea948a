package trip

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport/local"
)

// newPlacer returns what finds a node for one run of s.
func newPlacer(c *call.Call, s *spec.Spec, run string, view protocol.View) *fleet.Placer {
	placer := &fleet.Placer{
		Selection:    s.Nodes.Clone(),
		Dialer:       c.Dialer,
		Start:        claimFor(s),
		NeedsProgram: s.Agent.NeedsProgram,
		Waiting:      func() { c.Notice("every node is full; waiting for a place") },
	}
	if s.Sandbox.GPUs != 0 {
		placer.Waiting = func() { c.Notice("every node is full, or has too few free GPUs; waiting for a place") }
	}
	placer.Start.Run = run
	placer.Start.View = view
	if s.Nodes.NoEngine != nil {
		// The local node would say the same, but its program may have to be compiled first.
		placer.PassOver(local.Node, s.Nodes.NoEngine)
	}
	return placer
}

// claimFor returns the request with which a run of s claims a place on a node. It needs no snapshot.
func claimFor(s *spec.Spec) protocol.Start {
	claim := protocol.Start{
		Fresh:     settings.IsOn(s.Options.Fresh),
		Retention: protocol.Retention(s.Config.GC),
		Sandbox:   s.Sandbox,
		Layout:    len(s.Layout.Mounts)+len(s.Layout.Files) > 0 || slices.ContainsFunc(s.Trees, source.Tree.IsSynced),
		Pod: protocol.Pod{
			Closed:   !s.Network.ReachesOut,
			Advisory: s.Network.Advisory,
			Seconds:  int64(math.Ceil(s.Timeout.Seconds())),
			Mounts:   len(s.Layout.Mounts) > 0,
			Tools:    len(s.Tools.Folders) > 0,
		},
	}
	// Only an image knows which programs it has.
	if s.Sandbox.Image == "" {
		claim.Program = s.Agent.Program
	}
	if len(s.Trees) == 0 {
		return claim
	}
	home := s.Call.Home
	for _, tree := range s.Trees {
		claim.Stores = append(claim.Stores, tree.Store(home, s.Kept))
		if tree.IsSynced() {
			claim.Pod.Synced = append(claim.Pod.Synced, tree.Origin.Mount())
		}
	}
	memory := home.Checkout(s.Trees[0].Root)
	claim.Spoiled = append(memory.Spoiled(), home.LatelyDisowned(claim.Stores[0].Repository)...)
	claim.Pool = memory.Key()
	if rights := s.Rights(); len(rights) > 0 {
		claim.Pool = state.Key(append(rights, claim.Pool)...)
	}
	return claim
}

// placeAndTake takes the snapshots while a node is being found.
func (t traveller) placeAndTake(
	ctx context.Context, placer *fleet.Placer, future *futureSnapshots, owner *follow.Owner,
) (placement *fleet.Placement, taken *snapshots, err error) {
	ctx, stop := t.streams.UntilSignal(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		began := time.Now()
		placement, err = t.place(ctx, placer, future)
		owner.AddTime("connect", time.Since(began))
		return err
	})
	group.Go(func() (err error) {
		taken, err = future.get(ctx)
		owner.AddTime("snapshot", future.took)
		return err
	})
	err = group.Wait()
	interrupted := stop()
	err = cmp.Or(err, interrupted)
	if err != nil {
		t.giveUp(ctx, placement)
	}
	return placement, taken, err
}

// place claims a node with the run's images. It may return a placement together with an error.
func (t traveller) place(ctx context.Context, placer *fleet.Placer, future *futureSnapshots) (*fleet.Placement, error) {
	early, guessed := t.claimLastBuild(ctx, *placer)
	if err := t.chooseImage(ctx, placer, future); err != nil {
		return early, err
	}
	if early != nil && guessed == placer.Start.Sandbox.Image {
		return early, nil
	}
	t.giveUp(ctx, early)
	if err := t.chooseServiceImages(ctx, placer, future); err != nil {
		return nil, err
	}
	placement, err := placer.Place(ctx)
	if err == nil && t.canGuessBuild() {
		t.call.Home.Checkout(t.spec.Dir).NoteBuild(placement.Node().Name, placer.Start.Sandbox.Image)
	}
	return placement, err
}

// claimLastBuild claims the image that the checkout last had built on the node, if it can. Only the snapshot tells
// which image a build gives, and it is nearly always that one. So its container starts while home is still scanning.
func (t traveller) claimLastBuild(ctx context.Context, placer fleet.Placer) (placement *fleet.Placement, image string) {
	if !t.canGuessBuild() {
		return nil, ""
	}
	placer.Selection = placer.Clone()
	image = t.call.Home.Checkout(t.spec.Dir).LastBuild(placer.Nodes()[0].Name)
	if image == "" {
		return nil, ""
	}
	placer.Start.Sandbox.Image = image
	placement, _ = placer.Place(ctx) // the real claim says what is wrong
	return placement, image
}

// canGuessBuild is false where an early claim would decide more than the image.
func (t traveller) canGuessBuild() bool {
	s := t.spec
	isAlone := t.batch == protocol.Batch{} && len(s.Sandbox.Services) == 0
	return s.Image.Recipe != nil && s.Dir != "" && isAlone && len(s.Nodes.Nodes()) == 1 && s.Nodes.NoEngine == nil
}

// giveUp frees a place that was claimed and will not be used. placement may be nil.
func (t traveller) giveUp(ctx context.Context, placement *fleet.Placement) {
	if placement != nil {
		placement.Close()
		follow.Release(ctx, t.call, placement.Node(), t.run.ID)
	}
}
