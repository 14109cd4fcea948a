package reach

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// launch makes the pod for start, and sends request to its node. If that fails, no pod is left.
func (p *pod) launch(ctx context.Context, start *protocol.Start, request protocol.Request) (conn *Conn, reply protocol.Reply, err error) {
	if err := CheckPod(p.node, start); err != nil {
		return nil, reply, err
	}
	// Until the node has the run, only this lock tells clean-up that the pod is wanted.
	lock, err := state.Acquire(ctx, string(p.note(p.run)), state.Exclusive)
	if err != nil {
		return nil, reply, err
	}
	defer lock.Release()
	const tries = 3
	for try := 1; ; try++ {
		if err := p.create(ctx, start); err != nil {
			return nil, reply, err
		}
		if err = p.prepare(ctx, start); err == nil {
			err = p.note(p.run).mark(reached)
		}
		if err == nil {
			if conn, reply, err = p.serve(ctx, request); err == nil {
				return conn, reply, nil
			}
		}
		// If the pod cannot be removed now, its note stays for clean-up.
		if p.remove(context.WithoutCancel(ctx)) != nil || !errors.Is(err, wire.ErrLost) || try == tries {
			return nil, reply, err
		}
	}
}

// create takes the place of any earlier pod of the run. An init serves one
// sandbox, so a run whose stream broke before it started needs a new pod.
func (p *pod) create(ctx context.Context, start *protocol.Start) error {
	note := p.note(p.run)
	if earlier, ok := note.node(); ok && earlier.Kubernetes.Server == p.cluster.Server && earlier.Kubernetes.Namespace == p.cluster.Namespace {
		if err := p.purge(ctx, p.cluster, []string{p.run}); err != nil {
			return err
		}
	}
	settings := *p.node.Kubernetes
	settings.Image, settings.Ends = start.Sandbox.Image, time.Now().Add(p.cluster.Lifetime(start))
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

// CheckPod refuses what a pod at node, a cluster, cannot be. It contacts nothing.
func CheckPod(node config.Node, start *protocol.Start) error {
	cluster := kube.Client{Kubernetes: node.Kubernetes}
	box, timeout := start.Sandbox, time.Duration(start.Pod.Seconds)*time.Second
	switch {
	case box.Kind == protocol.Namespaces || box.Kind == protocol.NoSandbox:
		return fault.New(fault.Uncontained, "--sandbox %s cannot be had on a cluster, where the pod is the sandbox", box.Kind).WithHint("leave it out")
	case box.Image == "" && cluster.Image == "":
		return fault.New(fault.Usage, "a pod needs an image").WithHint("name one with --image, or with `image` under [kubernetes] in the config")
	case box.Pids > 0:
		return fault.New(fault.Uncontained, "--pids cannot be enforced: a cluster sets that limit for all its pods").WithHint("leave it out")
	case box.Entrypoint:
		return fault.New(fault.Uncontained, "--entrypoint cannot be had in a pod, since a cluster does not tell an image's entrypoint").WithHint("start the service in your command, or in a session")
	case start.Pod.Mounts:
		return fault.New(fault.Uncontained, "--mount cannot be had in a pod, which has no folders of a machine's").WithHint("carry the folder with --source")
	case start.Pod.Tools:
		return fault.New(fault.Uncontained, "--tool cannot be had in a pod, which has no folders of a machine's").WithHint("put the files in the image, or carry them with --source")
	case cluster.Lifetime(start) <= timeout:
		return fault.New(fault.Usage, "the pod's `deadline` of %v is not beyond the --timeout of %v, so the cluster would end it with the command's edits", cluster.Deadline, timeout).
			WithHint("give a shorter --timeout, or set a longer `deadline` under [kubernetes] in the config")
	}
	for _, place := range start.Pod.Synced {
		if _, _, ok := protocol.InPodVolume(place); !ok {
			return fault.New(fault.Uncontained, "--sync cannot show a folder at %s in a pod", place).WithHint("give it a place under ~, /tmp or /workspace, as in --sync DIR:~/NAME")
		}
	}
	return nil
}

// prepare takes a new pod to where it can take a command.
func (p *pod) prepare(ctx context.Context, start *protocol.Start) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watch := p.cluster.Watch(ctx, p.run, p.Tell)
	waiting, err := watch.Until(ctx, (*kube.Pod).AwaitsUpload)
	if err != nil {
		return err
	}
	conn, _, err := p.exec(ctx, kube.UploadContainer, "", "sh", "-c", receiveScript)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	// The pod would end by then, but a stream that is dead need not.
	defer time.AfterFunc(kube.UploadLimit, conn.Close).Stop()
	program, err := p.upload(ctx, conn)
	if err == nil {
		err = p.furnish(ctx, wire.NewChannel(stream{conn}, true), waiting, start, program)
	}
	if errors.Is(err, wire.ErrLost) {
		err = conn.explain(ctx, err)
	}
	if complaint, ok := errors.AsType[*Unreachable](err); ok && strings.Contains(complaint.All, "command terminated with exit code") {
		said, _, _ := strings.Cut(complaint.All, "\n")
		return fault.New(fault.NoNode, "the pod cannot receive ferry's program: %.200s", said).WithHint(kube.ShellHint)
	} else if err != nil {
		return err
	}
	_, err = watch.Until(ctx, (*kube.Pod).Ready)
	return err
}

// furnish settles what keeps commands from the network, and lets the pod go on if that is enough.
func (p *pod) furnish(ctx context.Context, to *wire.Channel, waiting *kube.Pod, start *protocol.Start, program nodebin.Program) error {
	box := start.Sandbox
	advisory := start.Pod.Advisory || p.cluster.NetAdvisory || box.Direct
	asked := protocol.Furnishing{
		Sum: program.Sum, Claim: p.cluster.Claim != "",
		// Sudo and capabilities would mean nothing in a user namespace.
		Nest: !box.Direct && !box.AllowSudo && len(box.CapAdd) == 0,
		// The proxy shares the pod's network, so a policy cannot let it alone through.
		Seal: start.Pod.Closed && !box.Direct && (!advisory || !p.policiesFailedLately()),
	}
	answer, err := exchange(to, asked)
	obstacle := "nothing there shows whether a NetworkPolicy works"
	if !start.Pod.Closed {
		obstacle = "a NetworkPolicy can only serve a run with --net none"
	}
	if err == nil && answer.WantsPolicy {
		obstacle = "it does not enforce a NetworkPolicy"
		refused := p.note(p.run).mark(policy)
		if refused == nil {
			refused = p.cluster.DenyAll(ctx, waiting)
		}
		if refused != nil {
			obstacle = fmt.Sprintf("a NetworkPolicy cannot be had (%v)", refused)
		}
		answer, err = exchange(to, refused == nil)
	}
	switch {
	case err != nil:
		return err
	case answer.Fault != "":
		return fault.New(fault.NoNode, "the pod cannot be set up: %.500s", answer.Fault).WithHint("check `claim` and `user` under [kubernetes] in the config")
	case answer.Enclosed:
	case !advisory:
		return fault.New(fault.Uncontained, "the command cannot be kept from the network: the pod cannot have a network namespace inside, and %s", obstacle).
			WithHint("this is usual on a restricted cluster; --net-advisory runs it all the same, held to --net only if it heeds the proxy's variables")
	case asked.Seal:
		_ = os.WriteFile(p.policyFailure(), nil, 0o600) // only speed depends on it
	}
	return wire.Send(to, true)
}

func exchange[T any](to *wire.Channel, message T) (protocol.Furnished, error) {
	if err := wire.Send(to, message); err != nil {
		return protocol.Furnished{}, err
	}
	return wire.Receive[protocol.Furnished](to, protocol.MaxSmall)
}

// policyFailure is the file whose time says when a policy last failed in the pod's namespace.
func (p *pod) policyFailure() string {
	return filepath.Join(p.podsDir(), "open-"+state.Key(p.cluster.Server, p.cluster.Namespace))
}

// policiesFailedLately spares runs that can do without a policy the seconds that it takes to see one fail.
func (p *pod) policiesFailedLately() bool {
	info, err := os.Stat(p.policyFailure())
	return err == nil && time.Since(info.ModTime()) < day
}
