// Package upkeep looks after home and the nodes as a whole: it says how they are, checks them, and frees their space.
package upkeep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// Freed is what clean-up did in one place: "home", or a node.
type Freed struct {
	Where string
	Bytes int64
	Err   error
}

// GC frees space at home and on every node. A nil limit is left to the config.
func GC(ctx context.Context, c *call.Call, maxAge *time.Duration, budget *int64) ([]Freed, error) {
	cfg, err := c.Config(nil)
	if err != nil {
		return nil, err
	}
	limits := config.GC{MaxAge: *cmp.Or(maxAge, &cfg.GC.MaxAge), Budget: *cmp.Or(budget, &cfg.GC.Budget)}
	engine.RemoveBuilt(ctx, c.Home.Dir, limits.MaxAge) // a node on a volume cannot reach its engine
	before := c.Home.Usage()
	err = c.Home.Collect(limits, 0)
	atHome := Freed{Where: "home", Bytes: max(before-c.Home.Usage(), 0), Err: err}
	request := protocol.Collect{
		Retention:  protocol.Retention(limits),
		OneRuleSet: true,
		Spoiled:    c.Home.Spoiled(),
		Dropped:    c.Home.Dropped(),
	}
	if c.Checkout != nil {
		rules := runs.KeptOptions{Withhold: cfg.Run.Withhold, Allow: cfg.Run.Allow}
		request.Current = []protocol.StoreRef{source.Tree{Checkout: c.Checkout}.Store(c.Home, rules)}
	}
	configured, err := cfg.Nodes()
	return append([]Freed{atHome}, collectOnNodes(ctx, c, configured, request)...), err
}

// collectOnNodes asks the configured nodes, and all others that runs have been on.
func collectOnNodes(ctx context.Context, c *call.Call, configured []config.Node, request protocol.Collect) []Freed {
	used, settled := c.Home.DoneWith()
	nodes := c.Dialer.ToCollect(ctx, configured, used)
	// A machine may have had another name when it took a run. It passes over ids that it does not know.
	all := slices.Concat(slices.Collect(maps.Values(settled))...)
	freed := make([]Freed, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		request := request
		request.Settled = slices.Concat(settled[node.Name], settled[""])
		if kinds.Traits(node).IsOtherMachine() {
			request.Settled = all
		}
		asking.Go(func() { freed[i] = collectOn(ctx, c, node, request) })
	}
	asking.Wait()
	// The nodes on this machine's engines share the name "local", and so its list.
	for i, node := range nodes {
		if freed[i].Err != nil {
			delete(settled, node.Name)
		}
	}
	for _, node := range nodes {
		c.Home.Forget(settled[node.Name])
		delete(settled, node.Name)
	}
	return freed
}

func collectOn(ctx context.Context, c *call.Call, node config.Node, request protocol.Collect) Freed {
	where := node.Name
	if label := kinds.Traits(node).Label; label != "" {
		where += " (" + label + ")"
	}
	bytes, err := c.Dialer.For(node).Collect(ctx, request)
	return Freed{where, bytes, err}
}
