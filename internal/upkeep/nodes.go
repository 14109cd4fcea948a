package upkeep

import (
	"context"
	"sync"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
)

// Probed is a node, and how it is. Status is zero if Err is set.
type Probed struct {
	Node   config.Node
	Status protocol.Status
	Err    error
}

// Nodes asks every node of the config and its registry how it is.
func Nodes(ctx context.Context, c *call.Call) ([]Probed, error) {
	nodes, err := c.Nodes()
	return probe(ctx, c, nodes, func(config.Node) protocol.Probe { return protocol.Probe{ListGPUs: true} }), err
}

// probe asks all nodes at once, each with the question that questionFor gives.
func probe(ctx context.Context, c *call.Call, nodes []config.Node, questionFor func(config.Node) protocol.Probe) []Probed {
	probed := make([]Probed, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			report, err := c.Dialer.For(node).Check(ctx, questionFor(node))
			probed[i] = Probed{Node: node, Err: err}
			if report.Status != nil {
				probed[i].Status = *report.Status
			}
		})
	}
	asking.Wait()
	return probed
}
