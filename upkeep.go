package ferry

import (
	"context"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/upkeep"
)

// Check is one thing that Doctor looked at. Error is nil if it is in order.
type Check struct {
	// Name says what was looked at.
	Name string `json:"name"`
	// Detail says what was found.
	Detail string `json:"detail"`
	// Notes lists problems that keep no run from starting, but may make its command fail.
	Notes []string `json:"notes"`
	// Error is nil if all is in order.
	Error *Error `json:"error"`
}

// Doctor checks git, the config, and a sandbox on each node that on selects. By
// default those are this machine, if it runs Linux, and every configured node.
// It reads the caches here and on those nodes, and throws away what is damaged.
// In a project it also proposes a set-up, and compares the versions of the
// project's tools on each node with those here.
func (c *Client) Doctor(ctx context.Context, on string) (checks []Check, err error) {
	err = c.inCheckout(ctx, func(k *call.Call) error {
		for _, check := range upkeep.Doctor(ctx, k, on) {
			if check.Err != nil {
				checks = append(checks, Check{Name: check.Name, Notes: []string{}, Error: publicError(check.Err)})
			} else {
				checks = append(checks, Check{Name: check.Name, Detail: check.Detail, Notes: listOf(check.Notes)})
			}
		}
		return nil
	})
	return checks, err
}

// Init writes a commented .ferry.toml for a checkout that has none, and trusts it. It returns the settings that this grants.
func (c *Client) Init(ctx context.Context) (granted []string, err error) {
	err = c.inCheckout(ctx, func(k *call.Call) (err error) {
		granted, err = upkeep.Init(k)
		return err
	})
	return granted, err
}

// Node is a machine of the fleet, and how it is.
type Node struct {
	// Name is the node's name for --on.
	Name string `json:"name"`
	// SSH is the destination that ssh connects to.
	SSH string `json:"ssh"`
	// Roles lists the roles by which --on can choose it.
	Roles []string `json:"roles"`
	// MaxRuns is the most runs that it takes at once, or 0 for no limit.
	MaxRuns int `json:"max_runs"`
	// Reachable says that the node answered. If it did not, the fields after Error are empty.
	Reachable bool `json:"reachable"`
	// Error says why the node is not reachable, or is nil.
	Error *Error `json:"error"`
	// System names its operating system and kind of processor.
	System string `json:"system"`
	// CPUs counts its processors.
	CPUs int `json:"cpus"`
	// Load is its load average.
	Load float64 `json:"load"`
	// Runs counts the runs in flight, of every user of the machine.
	Runs int `json:"runs"`
	// FreeBytes is the free space on the disk of ferry's folder there.
	FreeBytes uint64 `json:"free_bytes"`
	// GPUs names the model of each GPU that a run could be given.
	GPUs []string `json:"gpus"`
	// FreeGPUs counts those that no run has, of any user of the machine.
	FreeGPUs int `json:"free_gpus"`
}

// Nodes asks every node of the config and its registry how it is.
func (c *Client) Nodes(ctx context.Context) (nodes []Node, err error) {
	err = c.inCheckout(ctx, func(k *call.Call) error {
		all, err := upkeep.Nodes(ctx, k)
		nodes = make([]Node, len(all))
		for i, probed := range all {
			node, status := probed.Node, probed.Status
			nodes[i] = Node{
				Name: node.Name, SSH: node.Destination(), Roles: listOf(node.Roles), MaxRuns: node.MaxRuns,
				Reachable: probed.Err == nil, Error: publicError(probed.Err),
				System: status.System, CPUs: status.CPUs, Load: status.Load, Runs: status.Running, FreeBytes: status.FreeBytes,
				GPUs: listOf(status.GPUs.Models), FreeGPUs: status.GPUs.Free,
			}
		}
		return err
	})
	return nodes, err
}

// GCOptions override the config's limits on what is kept.
type GCOptions struct {
	MaxAge *time.Duration
	Budget *int64
}

// Freed is what GC did in one place: "home", or a node.
type Freed struct {
	// Where is "home", or the name of a node.
	Where string `json:"where"`
	// Bytes counts what was freed there.
	Bytes int64 `json:"bytes"`
	// Error says why the clean-up failed there, or is nil.
	Error *Error `json:"error"`
}

// GC frees space at home and on every node, by age and by a disk budget. It is
// safe beside live runs, and never removes a result that is held or has not come
// home. It also removes what nodes have of a repository under other secret
// rules than it was last sent with, or, for the Client's checkout, than its config has now.
func (c *Client) GC(ctx context.Context, options GCOptions) (freed []Freed, err error) {
	err = c.inCheckout(ctx, func(k *call.Call) error {
		places, err := upkeep.GC(ctx, k, options.MaxAge, options.Budget)
		for _, place := range places {
			freed = append(freed, Freed{place.Where, place.Bytes, publicError(place.Err)})
		}
		return err
	})
	return freed, err
}
