package ferry

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
)

// preparePod sets t.placer.Start.Pod. The source is chosen by then.
func (t *trip) preparePod() {
	t.placer.Start.Pod = protocol.Pod{
		Closed: !t.reachesOut(), Advisory: t.network.advisory, Seconds: int64(math.Ceil(t.Timeout.Seconds())),
		Mounts: len(t.layout.Mounts) > 0, Tools: len(t.tools.folders) > 0,
	}
	for _, p := range t.parts {
		if p.origin.Dest != "" {
			t.placer.Start.Pod.Synced = append(t.placer.Start.Pod.Synced, p.origin.Dest)
		}
	}
}

// planPods takes the clusters that would refuse the run out of the selection.
// If no node is left, it fails as the run would.
func (t *trip) planPods(ctx context.Context) error {
	t.placer.Dialer, t.placer.Start.Sandbox = t.dialer, t.sandbox
	t.preparePod()
	left := t.placer.Clone()
	for i, group := range left.Groups {
		left.Groups[i] = slices.DeleteFunc(group, func(node config.Node) bool {
			if node.Kubernetes == nil {
				return false
			}
			err := reach.CheckPod(node, &t.placer.Start)
			if err != nil {
				t.placer.PassOver(node, err)
			}
			return err != nil
		})
	}
	if len(left.Nodes()) == 0 {
		_, err := t.placer.Place(ctx) // it contacts no node that has been passed over
		return err
	}
	t.placer.Selection = left
	return nil
}

// checkClusters is Doctor's check of those nodes that are clusters. It returns the others.
func (k *call) checkClusters(ctx context.Context, nodes []config.Node) (checks []Check, machines []config.Node) {
	for _, node := range nodes {
		if node.Kubernetes == nil {
			machines = append(machines, node)
			continue
		}
		located, err := k.dialer.CheckCluster(ctx, node)
		at := located.Kubernetes
		checks = append(checks, newCheck(node.Name, fmt.Sprintf("Kubernetes at %s; the namespace %s would take a pod", at.Server, at.Namespace), err))
	}
	return checks, machines
}
