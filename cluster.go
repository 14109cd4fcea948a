package ferry

import (
	"context"
	"fmt"
	"math"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
)

// preparePod sets t.placer.Start.Pod. The agent and the network are prepared by then.
func (t *trip) preparePod() {
	t.placer.Start.Pod = protocol.Pod{
		Closed: !t.reachesOut(), Advisory: t.network.advisory, Seconds: int64(math.Ceil(t.Timeout.Seconds())),
		Mounts: len(t.layout.Mounts) > 0, Tools: len(t.tools.folders) > 0,
	}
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
