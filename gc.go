package ferry

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// GCOptions override the config's limits on what is kept.
type GCOptions struct {
	MaxAge *time.Duration
	Budget *int64
}

// Freed is what GC did in one place: "home", or a node.
type Freed struct {
	Where string `json:"where"`
	Bytes int64  `json:"bytes"`
	Error *Error `json:"error"`
}

// GC frees space at home and on every node, by age and by a disk budget. It is
// safe beside live runs, and never removes a result that is held or has not come
// home. It also removes what nodes have of a repository under other secret
// rules than it was last sent with, or, for the Client's checkout, than its config has now.
func (c *Client) GC(ctx context.Context, options GCOptions) ([]Freed, error) {
	return do(ctx, c, func(k *call) ([]Freed, error) {
		cfg, err := k.config()
		if err != nil {
			return nil, err
		}
		limits := config.GC{MaxAge: *cmp.Or(options.MaxAge, &cfg.GC.MaxAge), Budget: *cmp.Or(options.Budget, &cfg.GC.Budget)}
		before := k.home.Usage()
		err = k.home.Collect(limits, 0)
		freed := []Freed{{Where: "home", Bytes: max(before-k.home.Usage(), 0)}}
		if err != nil {
			freed[0].Error = publicError(err)
		}
		request := protocol.Collect{Retention: protocol.Retention(limits), OneRuleSet: true, Spoiled: k.home.Spoiled()}
		request.Dropped = k.home.Dropped()
		if k.checkout != nil {
			request.Current = []protocol.StoreRef{k.storeRef(secret.New(cfg.Run.Withhold, cfg.Run.Allow).Fingerprint())}
		}
		nodes, err := cfg.Nodes()
		return append(freed, k.collectOnNodes(ctx, nodes, request)...), err
	})
}

// collectOnNodes asks the configured nodes, and all others that runs have been on.
func (k *call) collectOnNodes(ctx context.Context, nodes []config.Node, request protocol.Collect) []Freed {
	used, settled := k.home.Settled()
	if state.Exists(filepath.Join(k.home.Dir, "node")) {
		used = append(used, reach.Local)
	}
	for _, node := range used {
		// A node that was taken out of the config or the registry is no longer the user's to contact.
		adHoc := reach.IsLocal(node) || node.Name == "ssh://"+node.SSH
		if adHoc {
			nodes = addNode(nodes, node)
		}
	}
	for _, cluster := range k.dialer.Clusters() {
		nodes = addNode(nodes, cluster)
	}
	nodes = append(nodes, k.dialer.Volumes(ctx)...)
	// A machine may have had another name when it took a run. It passes over ids that it does not know.
	all := slices.Concat(slices.Collect(maps.Values(settled))...)
	freed := make([]Freed, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			request := request
			if request.Settled = slices.Concat(settled[node.Name], settled[""]); node.SSH != "" {
				request.Settled = all
			}
			freed[i] = k.collectOn(ctx, node, request)
		})
	}
	asking.Wait()
	// The nodes on this machine's engines share the name "local", and so its list.
	for i, node := range nodes {
		if freed[i].Error != nil {
			delete(settled, node.Name)
		}
	}
	for _, node := range nodes {
		k.home.Forget(settled[node.Name])
		delete(settled, node.Name)
	}
	return freed
}

// addNode adds no second machine of a name, nor a second cluster, whose clean-up
// covers every place that its name has led to. A name may have been both in turn.
func addNode(nodes []config.Node, node config.Node) []config.Node {
	if slices.ContainsFunc(nodes, func(n config.Node) bool {
		return n.Name == node.Name && (n.Kubernetes == nil) == (node.Kubernetes == nil)
	}) {
		return nodes
	}
	return append(nodes, node)
}

func (k *call) collectOn(ctx context.Context, node config.Node, request protocol.Collect) Freed {
	freed := Freed{Where: node.Name}
	var reply protocol.Reply
	var err error
	if node.Engine != nil {
		freed.Where += " (" + node.Engine.Kind + "'s volume)"
		reply, err = k.dialer.CollectVolume(ctx, node, request)
	} else {
		reply, err = k.dialer.Ask(ctx, node, protocol.Request{Collect: &request})
	}
	if freed.Bytes = reply.Freed; err != nil {
		freed.Error = publicError(err)
	}
	return freed
}

// collectIfDue cleans up at home once a day. Nodes do the same by themselves.
// Whatever the budget, what was landed in the last day can still be undone.
func (k *call) collectIfDue(cfg *config.Config) {
	const day = 24 * time.Hour
	if state.Due(filepath.Join(k.home.Dir, "collected"), day) {
		_ = k.home.Collect(cfg.GC, day) // clean-up never fails a run
	}
}
