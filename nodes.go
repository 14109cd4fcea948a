package ferry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/source"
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
		return k.probe(ctx, nodes, protocol.Probe{}), err
	})
}

func (k *call) nodes() ([]config.Node, error) {
	cfg, err := config.Load("", k.home.Dir)
	if err != nil {
		return nil, err
	}
	return cfg.Nodes()
}

func (k *call) probe(ctx context.Context, nodes []config.Node, probe protocol.Probe) []Node {
	probed := make([]Node, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			n := &probed[i]
			*n = Node{Name: node.Name, SSH: node.SSH, Roles: append([]string{}, node.Roles...), MaxRuns: node.MaxRuns}
			reply, err := k.dialer.Ask(ctx, node, protocol.Request{Probe: &probe})
			if status := reply.Status; err == nil && status != nil {
				n.Reachable, n.System, n.CPUs, n.Load, n.Runs, n.FreeBytes = true, status.System, status.CPUs, status.Load, status.Running, status.FreeBytes
			} else {
				n.Error = publicError(cmp.Or(err, errors.New("it answered with no status")))
			}
		})
	}
	asking.Wait()
	return probed
}

// Check is one thing that Doctor looked at. Error is nil if it is in order.
type Check struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Error  *Error `json:"error"`
}

// Doctor checks git, the config, and a sandbox on each node that on selects. By
// default those are this machine, if it runs Linux, and every configured node.
func (c *Client) Doctor(ctx context.Context, on string) ([]Check, error) {
	return do(ctx, c, func(k *call) (checks []Check, _ error) {
		add := func(name, detail string, err error) {
			check := Check{Name: name, Detail: detail}
			if err != nil {
				check.Detail, check.Error = "", publicError(err)
			}
			checks = append(checks, check)
		}
		version, err := git.Version(ctx)
		add("git", version, err)
		add("state", k.home.Dir, nil)
		file, _ := config.UserFile()
		nodes, err := k.nodesToCheck(on)
		if add("config", file, err); sandbox.Inside() {
			add("local", "inside a ferry sandbox, where commands run in place", nil)
			return checks, nil
		}
		for _, node := range k.probe(ctx, nodes, protocol.Probe{Thorough: true}) {
			if node.Error != nil {
				checks = append(checks, Check{Name: node.Name, Error: node.Error})
			} else {
				add(node.Name, fmt.Sprintf("%s, %d cores, %s free; the sandbox starts", node.System, node.CPUs, source.FormatSize(int64(node.FreeBytes))), nil)
			}
		}
		return checks, nil
	})
}

func (k *call) nodesToCheck(on string) ([]config.Node, error) {
	cfg, err := k.config()
	if err != nil {
		return nil, err
	}
	if on != "" {
		selection, err := fleet.Select(on, cfg)
		return selection.Nodes(), err
	}
	nodes, err := cfg.Nodes()
	if runtime.GOOS == "linux" || len(nodes) == 0 {
		nodes = slices.Insert(nodes, 0, reach.Local)
	}
	return nodes, err
}
