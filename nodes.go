package ferry

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
)

// Node is a machine of the fleet, and how it is.
type Node struct {
	Name    string   `json:"name"`
	SSH     string   `json:"ssh"`
	Roles   []string `json:"roles"`
	MaxRuns int      `json:"max_runs"`
	// Error says why the node is not Reachable. The fields below it are then zero.
	Reachable bool    `json:"reachable"`
	Error     *Error  `json:"error"`
	System    string  `json:"system"`
	CPUs      int     `json:"cpus"`
	Load      float64 `json:"load"`
	// Runs counts the runs in flight, of every user of the machine.
	Runs      int    `json:"runs"`
	FreeBytes uint64 `json:"free_bytes"`
}

// Nodes asks every node of the config and its registry how it is.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	return do(ctx, c, func(k *call) ([]Node, error) {
		nodes, err := k.nodes()
		probed, _ := k.probe(ctx, nodes, func(config.Node) protocol.Probe { return protocol.Probe{} })
		return probed, err
	})
}

func (k *call) nodes() ([]config.Node, error) {
	cfg, err := config.Load("", k.home.Dir)
	if err != nil {
		return nil, err
	}
	return cfg.Nodes()
}

func (k *call) probe(ctx context.Context, nodes []config.Node, probe func(config.Node) protocol.Probe) ([]Node, []protocol.ToolsStatus) {
	probed, tools := make([]Node, len(nodes)), make([]protocol.ToolsStatus, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			n := &probed[i]
			*n = Node{Name: node.Name, SSH: node.SSH, Roles: append([]string{}, node.Roles...), MaxRuns: node.MaxRuns}
			reply, err := k.dialer.Ask(ctx, node, protocol.Request{Probe: new(probe(node))})
			if status := reply.Status; err == nil && status != nil {
				n.Reachable, n.System, n.CPUs, n.Load, n.Runs, n.FreeBytes = true, status.System, status.CPUs, status.Load, status.Running, status.FreeBytes
				tools[i] = status.Tools
			} else {
				n.Error = publicError(cmp.Or(err, errors.New("it answered with no status")))
			}
		})
	}
	asking.Wait()
	return probed, tools
}
