package fleet

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// A Placer finds a node for one run. It can be asked again if that node fails before the command starts.
type Placer struct {
	Selection
	Dialer *kinds.Dialer
	Start  protocol.Start
	// NeedsProgram keeps Start.Program for a named node too, where a missing one
	// would be the command's own exit 127.
	NeedsProgram bool
	// Waiting is called when every node is full.
	Waiting func()
	// Order, if set, is called for a node that lacks the image, and says how it is to get it.
	Order func(config.Node) transport.Order
	// ServiceOrders, if set, does the same for the images of the run's services.
	ServiceOrders func(config.Node) []transport.Order

	// failed has, by name, why a node was passed over.
	failed map[string]error
	// told has the names of the nodes whose failure the user has been told of.
	told map[string]bool
}

// A Placement is a node that has accepted the run.
type Placement struct {
	*transport.RunConn
	Offers  []protocol.Offer
	Sandbox protocol.SandboxInfo
}

// PassOver keeps later placements away from a node.
func (p *Placer) PassOver(node config.Node, reason error) {
	if p.failed == nil {
		p.failed = map[string]error{}
		p.told = map[string]bool{}
	}
	p.failed[node.Name] = reason
}

// Place claims a place on the best node, and waits in line while all are full,
// for as long as [WaitUntil] lets it.
// It never falls back to a node outside the selection.
func (p *Placer) Place(ctx context.Context) (*Placement, error) {
	if p.Named && !p.NeedsProgram {
		p.Start.Program = ""
	}
	needs := p.Start.Program
	if gpus := p.Start.Sandbox.GPUs; gpus != 0 {
		needs += " --gpu " + gpus.String()
	}
	line := newLine(p.Dialer.StateDir, p.Nodes(), needs, p.Waiting)
	defer line.leave()
	for wait := 100 * time.Millisecond; ; wait = min(wait*3/2, time.Second) {
		if err := line.awaitTurn(ctx); err != nil {
			return nil, err
		}
		for i, group := range p.Groups {
			p.locate(ctx, group)
			placed, err := p.placeIn(ctx, p.remaining(group))
			if placed != nil {
				p.tellPassedOver(p.Groups[:i], placed.Node())
			}
			if placed != nil || err != nil {
				return placed, err
			}
		}
		if len(p.remaining(p.Nodes())) == 0 {
			return nil, p.refusal()
		}
		if err := line.stand(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// locate pins each node of group to where it leads now. Later groups are left alone, since they may never be needed.
func (p *Placer) locate(ctx context.Context, group []config.Node) {
	for i, node := range group {
		var err error
		if p.failed[node.Name] == nil {
			group[i], err = p.Dialer.For(node).Locate(ctx)
		}
		if err != nil {
			p.PassOver(node, err)
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func (p *Placer) remaining(nodes []config.Node) []config.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n config.Node) bool { return p.failed[n.Name] != nil })
}

// placeIn returns nothing if every node of the group is full or has failed.
func (p *Placer) placeIn(ctx context.Context, group []config.Node) (*Placement, error) {
	if len(group) == 1 {
		// With no choice to make, there is no probe, and the claim is the first request.
		start := p.Start
		start.Limit = group[0].MaxRuns
		conn, reply, err := p.Dialer.For(group[0]).Dial(ctx, protocol.Request{Start: &start}, nil)
		if protocol.LacksImage(err) {
			conn, reply, err = p.claimWithImage(ctx, group[0], &start, err)
		}
		if err == nil && reply.Status != nil {
			conn.Close()
			return nil, nil
		}
		return p.accept(ctx, group[0], conn, reply, err)
	}
	candidates := p.probe(ctx, group)
	defer func() {
		for _, c := range candidates {
			c.conn.Close()
		}
	}()
	for ctx.Err() == nil {
		standings := make([]standing, len(candidates))
		fewest := math.MaxInt
		for i, c := range candidates {
			standings[i] = c.standing
			standings[i].ahead = recentOn(p.Dialer.StateDir, c.node).count()
			fewest = min(fewest, standings[i].ahead)
		}
		for i := range standings {
			standings[i].ahead -= fewest
		}
		best, limit := choose(standings)
		if best < 0 {
			return nil, nil
		}
		c := &candidates[best]
		start := p.Start
		start.Limit = limit
		reply, err := c.conn.Ask(ctx, protocol.Request{Start: &start})
		if protocol.LacksImage(err) {
			c.conn.Close()
			c.conn, reply, err = p.claimWithImage(ctx, c.node, &start, err)
		}
		if err == nil && reply.Status != nil {
			// The load stays as it was sampled with the others', so that they compare.
			c.Running = max(reply.Status.Running, limit)
			c.GPUsTaken = reply.Status.GPUsTaken
			continue
		}
		node := c.node
		conn := c.conn
		candidates = slices.Delete(candidates, best, best+1)
		recentOn(p.Dialer.StateDir, node).add(start.Run)
		if placed, err := p.accept(ctx, node, conn, reply, err); placed != nil || err != nil {
			return placed, err
		}
	}
	return nil, context.Cause(ctx)
}

// accept turns the answer to a claim into a Placement, or passes over the node.
func (p *Placer) accept(
	ctx context.Context, node config.Node, conn *transport.Conn, reply protocol.Reply, err error,
) (*Placement, error) {
	if err == nil && len(reply.Offers) != len(p.Start.Stores) {
		err = errors.New("it answered with no offer")
	}
	if err == nil {
		err = p.Start.Sandbox.CheckGPUs(reply.Sandbox)
	}
	if err == nil {
		var opened *transport.RunConn
		if opened, err = conn.OpenChannels(); err == nil {
			return &Placement{opened, reply.Offers, reply.Sandbox}, nil
		}
	}
	if conn != nil {
		conn.Close()
		_ = p.Dialer.For(node).Release(context.WithoutCancel(ctx), p.Start.Run) // clean-up finishes what this cannot
	}
	p.PassOver(node, err)
	return nil, context.Cause(ctx)
}
