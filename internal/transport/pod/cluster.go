// Package pod is the transport to a Kubernetes cluster, where each run gets a pod
// of its own that kubectl's exec reaches. Home keeps a note of every pod that it
// makes, so that clean-up finds the pod however the run ended.
package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
)

// Kind is the row for clusters.
var Kind = transport.Kind{
	Owns: owns, New: newTransport, Parse: parse, Form: config.KubernetesScheme + "CONTEXT/NAMESPACE", Used: used, Drop: drop,
}

func owns(node config.Node) bool { return node.Kubernetes != nil }

func parse(place string, cfg *config.Config) (config.Node, bool, error) {
	return cfg.Cluster.Node(place)
}

// home holds what all the pods of one state folder share: their notes, and the node programs.
type home struct{ *transport.Env }

// A cluster is the transport to one namespace.
type cluster struct {
	home
	node config.Node
}

func newTransport(env *transport.Env, node config.Node) transport.Transport {
	return cluster{home{env}, node}
}

func (c cluster) Traits() transport.Traits {
	return transport.Traits{PerRun: true, Deadline: c.node.Kubernetes.Ends, Sandbox: "pod", Image: c.node.Kubernetes.Image}
}

func (c cluster) Accepts(start *protocol.Start) error { return checkStart(c.node, start) }

// Locate pins the cluster to where kubectl's config leads now, and names it for that.
func (c cluster) Locate(ctx context.Context) (config.Node, error) {
	node := c.node
	if node.Kubernetes.Located() {
		return node, nil
	}
	located, err := kube.Client{Kubernetes: node.Kubernetes}.Locate(ctx)
	if err != nil {
		return node, err
	}
	node.Kubernetes = located
	if config.IsClusterAddress(node.Name) {
		node.Name = config.KubernetesScheme + located.Context + "/" + located.Namespace
	}
	return node, nil
}

// Dial makes a pod for a Start, and finds the run's pod for any other request.
func (c cluster) Dial(ctx context.Context, request protocol.Request, _ func()) (*transport.Conn, protocol.Reply, error) {
	switch {
	case request.Start != nil:
		start := *request.Start
		start.Sandbox.Image = cmp.Or(start.Sandbox.Image, c.node.Kubernetes.Image)
		start.Program = "" // only the command's container knows which programs it has
		if start.Sandbox.GPUs != 0 {
			start.Pod.GPUResource = kube.Client{Kubernetes: c.node.Kubernetes}.GPUResourceName()
		}
		request.Start = &start
		return c.pod(c.node, start.Run).launch(ctx, &start, request)
	case request.Attach != nil:
		return c.pod(c.node, request.Attach.Run).serve(ctx, request)
	case request.Fetch != nil:
		return c.pod(c.node, request.Fetch.Run).serve(ctx, request)
	case request.Probe != nil && len(request.Probe.Runs) == 1:
		return c.pod(c.node, request.Probe.Runs[0]).serve(ctx, request)
	}
	return nil, protocol.Reply{}, errors.New("a cluster has a node only for a run")
}

// Check asks whether the cluster would take a pod. It makes none.
func (c cluster) Check(ctx context.Context, _ protocol.Probe) (transport.Report, error) {
	node, err := c.Locate(ctx)
	if err != nil {
		return transport.Report{}, err
	}
	client := kube.Client{Kubernetes: node.Kubernetes}
	// The limits are there for a quota that wants some.
	trial := &protocol.Start{Run: newPodID(), Sandbox: protocol.Sandbox{Image: "image", CPUs: 0.1, Memory: 128 << 20}}
	if err := client.Check(ctx, trial); err != nil {
		return transport.Report{}, err
	}
	detail := fmt.Sprintf("Kubernetes at %s; the namespace %s would take a pod", client.Server, client.Namespace)
	return transport.Report{Detail: detail}, nil
}

// Ended counts a run whose pod is gone as ended. It fails only if it has found no run that has ended.
func (c cluster) Ended(ctx context.Context, runs []string) (ended []string, err error) {
	hasEnded := make([]bool, len(runs))
	errs := make([]error, len(runs))
	inTurns(len(runs), func(i int) { hasEnded[i], errs[i] = c.pod(c.node, runs[i]).hasEnded(ctx) })
	for i, run := range runs {
		if hasEnded[i] {
			ended = append(ended, run)
		}
	}
	if len(ended) > 0 {
		return ended, nil
	}
	return nil, cmp.Or(errs...)
}

// inTurns calls work for 0 to count-1, a few at a time, since each call starts kubectl.
func inTurns(count int, work func(i int)) {
	var working sync.WaitGroup
	places := make(chan struct{}, 8)
	for i := range count {
		places <- struct{}{}
		working.Go(func() {
			work(i)
			<-places
		})
	}
	working.Wait()
}

// KilledForMemory reads the pod's status, which alone tells that the command's whole container was killed.
func (c cluster) KilledForMemory(ctx context.Context, run string) bool {
	client := kube.Client{Kubernetes: c.node.Kubernetes}
	// The status lags behind by a second or two.
	const tries = 10
	for range tries {
		found, _ := client.Pod(ctx, run)
		if found == nil || !found.CommandRuns() {
			return found != nil && found.KilledForMemory()
		}
		time.Sleep(500 * time.Millisecond)
	}
	return false
}
