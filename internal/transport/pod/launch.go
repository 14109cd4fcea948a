package pod

import (
	"context"
	"errors"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// launch makes the pod for start, and sends request to its node. If that fails, no pod is left.
func (p *pod) launch(ctx context.Context, start *protocol.Start, request protocol.Request) (*transport.Conn, protocol.Reply, error) {
	if err := checkStart(p.node, start); err != nil {
		return nil, protocol.Reply{}, err
	}
	// Until the node has the run, only this lock tells clean-up that the pod is wanted.
	lock, err := state.Acquire(ctx, string(p.note(p.run)), state.Exclusive)
	if err != nil {
		return nil, protocol.Reply{}, err
	}
	defer lock.Release()
	const tries = 3
	for try := 1; ; try++ {
		if err := p.create(ctx, start); err != nil {
			return nil, protocol.Reply{}, err
		}
		conn, reply, err := p.enter(ctx, start, request)
		if err == nil {
			return conn, reply, nil
		}
		// If the pod cannot be removed now, its note stays for clean-up.
		removeErr := p.remove(context.WithoutCancel(ctx))
		if removeErr != nil || !errors.Is(err, wire.ErrLost) || try == tries {
			return nil, reply, err
		}
	}
}

// enter prepares a pod that has just been created, and sends request to its node.
func (p *pod) enter(ctx context.Context, start *protocol.Start, request protocol.Request) (*transport.Conn, protocol.Reply, error) {
	if err := p.prepare(ctx, start); err != nil {
		return nil, protocol.Reply{}, err
	}
	if err := p.note(p.run).mark(reached); err != nil {
		return nil, protocol.Reply{}, err
	}
	return p.serve(ctx, request)
}

// create makes the pod, in the place of any earlier one of the run.
// An init serves one sandbox, so a run whose stream broke before it started needs a new pod.
func (p *pod) create(ctx context.Context, start *protocol.Start) error {
	note := p.note(p.run)
	earlier, ok := note.node()
	if ok && earlier.Kubernetes.Server == p.cluster.Server && earlier.Kubernetes.Namespace == p.cluster.Namespace {
		if err := p.purge(ctx, p.cluster, []string{p.run}); err != nil {
			return err
		}
	}
	settings := *p.node.Kubernetes
	settings.Image = start.Sandbox.Image
	settings.Ends = time.Now().Add(p.cluster.Lifetime(start))
	p.node.Kubernetes = &settings
	if err := note.save(p.node); err != nil {
		return err
	}
	// It is not interrupted, so that it is known whether there is a pod to remove.
	err := p.cluster.Create(context.WithoutCancel(ctx), start)
	if err != nil && !kube.MayHaveArrived(err) {
		note.unmark(made)
	}
	return err
}

// checkStart refuses what a pod at node, a cluster, cannot be. It contacts nothing.
func checkStart(node config.Node, start *protocol.Start) error {
	cluster := kube.Client{Kubernetes: node.Kubernetes}
	box := start.Sandbox
	timeout := time.Duration(start.Pod.Seconds) * time.Second
	switch {
	case backend.RulesOutImage(box.Kind):
		return fault.New(fault.Uncontained, "--sandbox %s cannot be had on a cluster, where the pod is the sandbox", box.Kind).
			WithHint("leave it out")
	case box.Docker:
		return protocol.NoDockerIn("in a pod")
	case box.Image == "" && cluster.Image == "":
		return fault.New(fault.Usage, "a pod needs an image").
			WithHint("name one with --image, or with `image` under [kubernetes] in the config")
	case box.Pids > 0:
		return fault.New(fault.Uncontained, "--pids cannot be enforced: a cluster sets that limit for all its pods").
			WithHint("leave it out")
	case box.GPUs == protocol.AllGPUs:
		return fault.New(fault.Uncontained, "--gpu all cannot be had in a pod, since a cluster chooses the machine by the number").
			WithHint("give the number, as in --gpu 1")
	case box.Entrypoint:
		return fault.New(fault.Uncontained, "--entrypoint cannot be had in a pod, since a cluster does not tell an image's entrypoint").
			WithHint("start the service in your command, or in a session")
	case start.Pod.Mounts:
		return fault.New(fault.Uncontained, "--mount cannot be had in a pod, which has no folders of a machine's").
			WithHint("carry the folder with --source")
	case start.Pod.Tools:
		return fault.New(fault.Uncontained, "--tool cannot be had in a pod, which has no folders of a machine's").
			WithHint("put the files in the image, or carry them with --source")
	case cluster.Lifetime(start) <= timeout:
		const text = "the pod's `deadline` of %v is not beyond the --timeout of %v, so the cluster would end it with the command's edits"
		return fault.New(fault.Usage, text, cluster.Deadline, timeout).
			WithHint("give a shorter --timeout, or set a longer `deadline` under [kubernetes] in the config")
	}
	if _, _, err := kube.ParseUser(box.User); box.User != "" && err != nil {
		return err
	}
	for _, place := range start.Pod.Synced {
		if _, _, ok := protocol.InPodVolume(place); !ok {
			return fault.New(fault.Uncontained, "--sync cannot show a folder at %s in a pod", place).
				WithHint("give it a place under ~, /tmp or /workspace, as in --sync DIR:~/NAME")
		}
	}
	return kube.CheckServices(start)
}
