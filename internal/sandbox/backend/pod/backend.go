//go:build linux

package pod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// initTimeout is how long init may take to connect, once its container runs.
const initTimeout = time.Minute

// shared is the pod's volume.
const shared = volume(protocol.PodDir)

// Serves reports whether this node runs in a pod.
func (Kind) Serves(r sandbox.Request) bool {
	if filepath.Dir(r.NodeDir) != shared.path(protocol.PodState) {
		return false
	}
	_, err := shared.enclosure()
	return !errors.Is(err, os.ErrNotExist)
}

// NewBackend reads how the pod is kept from the network.
func (Kind) NewBackend(_ context.Context, r sandbox.Request) (sandbox.Backend, error) {
	enclosure, err := shared.enclosure()
	if err != nil {
		return nil, err
	}
	return &backend{spec: r.Spec, enclosure: enclosure}, nil
}

type backend struct {
	spec      protocol.Sandbox
	enclosure Enclosure
}

func (b *backend) Traits() sandbox.Traits {
	const name = "pod"
	enclosed := b.enclosure == Nested || b.enclosure == Sealed
	return sandbox.Traits{
		Info: protocol.SandboxInfo{
			Kind: name, Image: b.spec.Image, Loosened: b.spec.Loosened(), Advisory: !enclosed, Sealed: b.enclosure == Sealed,
			HasUsers: protocol.IsRoot(b.spec.User),
		},
		Key: state.Key(name, b.spec.Image), Host: sandbox.Self(), Inside: sandbox.Self(), Workspace: shared.path(protocol.PodWork),
	}
}

func (b *backend) Close() {}

func (b *backend) Start(config sandbox.Config) (*sandbox.Sandbox, error) {
	s, err := b.start(config)
	if _, explained := errors.AsType[*fault.Error](err); err == nil || explained {
		return s, err
	}
	return nil, fault.New(fault.Uncontained, "cannot start the sandbox in the pod: %w", err).
		WithHint("check `runtime_class` and `seccomp_profile` under [kubernetes] in the config")
}

func (b *backend) start(config sandbox.Config) (*sandbox.Sandbox, error) {
	if config.Workspace != shared.path(protocol.PodWorkspace) {
		return nil, fmt.Errorf("its workspace cannot be %s", config.Workspace)
	}
	files, err := shared.layOut(config.Layout)
	if err != nil {
		return nil, err
	}
	shown := &mirror{root: shared.path(protocol.PodShown), binds: slices.Concat(config.FerryBinds(), files)}
	sockets, err := state.Read(shared.path(protocol.PodShown, control.PodSocketsFile))
	if err != nil {
		return nil, err
	}
	own, peer, _ := strings.Cut(sockets, " ")
	listener, err := sandbox.ListenAbstract(shown.root, own, peer)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), initTimeout, errors.New("the command's container does not answer"))
	defer cancel()
	first, err := listener.Accept(ctx, control.JoinConfig{
		Home: protocol.PodHomeInside, WatchMemory: b.spec.Memory > 0,
		// The filter needs no_new_privs, which would keep sudo and added capabilities from working.
		Filter: !b.spec.AllowSudo && len(b.spec.CapAdd) == 0, Steward: b.rootInit(),
	}, kubelet{})
	if err != nil {
		return nil, err
	}
	return sandbox.New(first, sandbox.Setup{
		Owner: sandbox.Self(), Home: protocol.PodHomeInside, Env: b.environment(first.Env), BeforeRun: shown.update,
	}), nil
}

// rootInit returns nil unless the pod's user is root.
func (b *backend) rootInit() *control.RootInit {
	if !protocol.IsRoot(b.spec.User) {
		return nil
	}
	return &control.RootInit{
		User: sandbox.Self(), Name: "root", Home: protocol.PodHomeInside, MayBeRoot: true, Caps: b.spec.CapabilityNumbers(),
	}
}

// environment builds on the variables of the command's container. It leaves out those that
// the cluster has added, which lead to an API server for which commands have no token.
func (b *backend) environment(container []string) []string {
	image := slices.DeleteFunc(container, func(variable string) bool {
		isFerrys := variable == "NVIDIA_VISIBLE_DEVICES=void" // it was meant for the container's runtime
		return isFerrys || strings.HasPrefix(variable, "KUBERNETES_SERVICE_") || strings.HasPrefix(variable, "KUBERNETES_PORT")
	})
	name := sandbox.GuestName
	if protocol.IsRoot(b.spec.User) {
		name = "root"
	}
	return sandbox.GuestLogin(name, protocol.PodHomeInside, sys.DefaultPath).Env(image)
}

// kubelet is the sandbox.Launcher of a pod's init. The node cannot reach it.
type kubelet struct{}

func (kubelet) Kill() {}

func (kubelet) Wait() string { return "its container has ended" }
