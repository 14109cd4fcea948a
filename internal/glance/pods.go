package glance

import (
	"context"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// podLimits bound the streams to nodes that have one run each. Every such stream is a kubectl, and attempts come in hundreds.
type podLimits struct {
	// kept has a place for each stream that stays open between questions, and passing for each other one.
	kept, passing chan struct{}
}

func newPodLimits() podLimits {
	const mostKept, mostPassing = 16, 8
	return podLimits{kept: make(chan struct{}, mostKept), passing: make(chan struct{}, mostPassing)}
}

// probe sends one question within the limits.
func (n *node) probe(ctx context.Context, list []*runs.Run, probe protocol.Probe) (*protocol.Status, error) {
	if n.isKept || !kinds.Traits(list[0].Node).PerRun {
		return n.prober.Ask(ctx, list, probe)
	}
	select {
	case n.limits.kept <- struct{}{}:
		n.isKept = true
	case n.limits.passing <- struct{}{}:
		defer func() {
			n.prober.Close()
			<-n.limits.passing
		}()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return n.prober.Ask(ctx, list, probe)
}

// close ends the node's stream, and frees its place.
func (n *node) close() {
	n.prober.Close()
	if n.isKept {
		<-n.limits.kept
	}
}
