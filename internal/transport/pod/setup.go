package pod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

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
		err = p.setUp(ctx, wire.NewChannel(conn.Stream(), true), waiting, start, program)
	}
	if errors.Is(err, wire.ErrLost) {
		err = conn.Explain(ctx, err)
	}
	complaint, ok := errors.AsType[*transport.Unreachable](err)
	if ok && strings.Contains(complaint.All, "command terminated with exit code") {
		said, _, _ := strings.Cut(complaint.All, "\n")
		return fault.New(fault.NoNode, "the pod cannot receive ferry's program: %.200s", said).WithHint(kube.ShellHint)
	} else if err != nil {
		return err
	}
	return watch.UntilReady(ctx, start.Pod.FurtherContainers().Services)
}

// setUp agrees with the uploaded program on what keeps commands from the network,
// and lets the pod go on if that is enough.
func (p *pod) setUp(ctx context.Context, to *wire.Channel, waiting *kube.Pod, start *protocol.Start, program nodebin.Program) error {
	box := start.Sandbox
	advisory := start.Pod.Advisory || p.cluster.NetAdvisory || box.Direct
	hasServices := len(start.Pod.FurtherContainers().List) > 0
	asked := protocol.Furnishing{
		Sum: program.Sum, Claim: p.cluster.Claim != "", Services: hasServices,
		// Root, sudo and capabilities would mean nothing in a user namespace, and a service would be a way around it.
		Nest: !box.Direct && !box.AllowSudo && len(box.CapAdd) == 0 && !protocol.IsRoot(box.User) && !hasServices,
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
		return fault.New(fault.NoNode, "the pod cannot be set up: %.500s", answer.Fault).
			WithHint("check `claim` and `user` under [kubernetes] in the config")
	case answer.Enclosed:
	case !advisory && hasServices:
		return fault.New(fault.Uncontained, "the services cannot be kept from the network: they share the pod's, and %s", obstacle).
			WithHint("--net-advisory runs them all the same, with all that a pod can reach; or use a node that has Docker or Podman")
	case !advisory:
		const text = "the command cannot be kept from the network: the pod cannot have a network namespace inside, and %s"
		return fault.New(fault.Uncontained, text, obstacle).
			WithHint("this is usual on a restricted cluster; --net-advisory runs it all the same, " +
				"held to --net only if it heeds the proxy's variables")
	case asked.Seal:
		_ = os.WriteFile(p.policyFailure(), nil, 0o600) // only speed depends on it
	}
	if hasServices {
		if err := p.furnishServices(to, start, answer.Enclosed); err != nil {
			return err
		}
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
