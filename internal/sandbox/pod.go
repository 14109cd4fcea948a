//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Enclosure is what keeps the commands of a pod from the network.
type Enclosure string

// The enclosures. A pod that has none must not be taken to have one.
const (
	Open   Enclosure = "open"
	Nested Enclosure = "nested" // a network namespace that init makes
	Sealed Enclosure = "sealed" // a policy that was seen to cut off the whole pod
)

// enclosureFile lies in the folder that commands are shown, where init reads it too.
const enclosureFile = "enclosure"

// podSocket is where init finds the node. It is abstract, and so belongs to the
// pod's network, since under gVisor two containers do not share a socket's file.
// Nothing of the user's runs until init has connected, and then it is closed.
const podSocket = "@ferry-init"

// initPatience is how long init may take to come, once its container runs.
const initPatience = time.Minute

// A pod is the folder of its volume, as the node sees it.
type pod string

func (p pod) path(parts ...string) string {
	return filepath.Join(append([]string{string(p)}, parts...)...)
}

// FurnishPod makes, in the volume at dir, what the command's container mounts.
// program is this one's path.
func FurnishPod(dir, program string, enclosure Enclosure) error {
	p := pod(dir)
	apartPoint := protocol.PodShown + strings.TrimPrefix(protocol.PodApartInside, ferryDir)
	for _, folder := range []string{protocol.PodShown, protocol.PodWorkspace, protocol.PodHome, protocol.PodApart, protocol.PodScratch, apartPoint} {
		// A volume with a group passes on a setgid bit, which folders at home do not have.
		if err := errors.Join(os.MkdirAll(p.path(folder), 0o755), os.Chmod(p.path(folder), 0o755)); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Chmod(p.path(protocol.PodScratch), 0o777|os.ModeSticky),
		Duplicate(program, p.path(protocol.PodShown, protocol.NodeName)),
		os.WriteFile(p.path(protocol.PodShown, markerSource), nil, 0o644),
		state.Write(p.path(protocol.PodShown, enclosureFile), []byte(enclosure), state.Disposable),
	)
}

// choosePod reports whether this node runs in a pod, which is then the sandbox.
// Home has made that as spec asks, and has refused what a pod cannot be.
func choosePod(spec protocol.Sandbox, nodeDir string) (*Maker, bool, error) {
	if filepath.Dir(nodeDir) != path.Join(protocol.PodDir, protocol.PodState) {
		return nil, false, nil
	}
	p := pod(protocol.PodDir)
	text, err := state.Read(p.path(protocol.PodShown, enclosureFile))
	if err != nil {
		return nil, !errors.Is(err, os.ErrNotExist), err
	}
	owner := Owner{os.Geteuid(), os.Getegid()}
	m := &Maker{
		info: protocol.SandboxInfo{Kind: "pod", Image: spec.Image, Loosened: spec.Loosened(), Advisory: Enclosure(text) != Nested && Enclosure(text) != Sealed},
		key:  state.Key("pod", spec.Image), host: owner, inside: owner, workspace: p.path(protocol.PodWork),
	}
	m.start = func(config Config) (*Sandbox, error) {
		s, err := p.start(config, owner, lodging{
			Home: protocol.PodHomeInside, WatchMemory: spec.Memory > 0,
			// The filter comes with the flag that keeps a program from granting rights.
			Filter: !spec.AllowSudo && len(spec.CapAdd) == 0,
		})
		if _, known := errors.AsType[*fault.Error](err); err != nil && !known {
			err = fault.New(fault.Uncontained, "cannot start the sandbox in the pod: %w", err).WithHint("check `runtime_class` and `seccomp_profile` under [kubernetes] in the config")
		}
		return s, err
	}
	return m, true, nil
}

func (p pod) start(config Config, owner Owner, plan lodging) (*Sandbox, error) {
	if config.Workspace != p.path(protocol.PodWorkspace) {
		return nil, fmt.Errorf("its workspace cannot be %s", config.Workspace)
	}
	shown := &mirror{root: p.path(protocol.PodShown), binds: slices.Clone(config.ReadOnly)}
	if config.Shown != "" {
		shown.binds = append(shown.binds, Bind{Source: config.Shown, Target: ShownDir})
	}
	if err := p.layOut(config.Layout, shown); err != nil {
		return nil, err
	}
	porch, err := p.openPorch()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), initPatience, errors.New("the command's container does not answer"))
	defer cancel()
	s, err := porch.admit(ctx, plan, owner, kubelet{})
	if err != nil {
		return nil, err
	}
	s.env = podEnv(s.env)
	s.beforeRun = shown.update
	return s, nil
}

func (p pod) openPorch() (*porch, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(unix.Bind(fd, &unix.SockaddrUnix{Name: podSocket}), unix.Listen(fd, 1)); err != nil {
		closeFDs(fd)
		return nil, err
	}
	return &porch{p.path(protocol.PodShown), os.NewFile(uintptr(fd), podSocket)}, nil
}

// podEnv takes the image's environment, as a container has it. What the
// cluster has added leads to an API server for which commands have no token.
func podEnv(env []string) []string {
	env = slices.DeleteFunc(env, func(variable string) bool {
		return strings.HasPrefix(variable, "KUBERNETES_SERVICE_") || strings.HasPrefix(variable, "KUBERNETES_PORT")
	})
	env = slices.Concat([]string{"PATH=" + defaultPath, "SHELL=/bin/sh"}, env, []string{"HOME=" + protocol.PodHomeInside, "USER=" + guestName, "LOGNAME=" + guestName})
	return lastOfEach(env)
}

// kubelet is the landlord of a pod's init, and out of the node's reach.
type kubelet struct{}

func (kubelet) evict() {}

func (kubelet) vacate() string { return "its container has ended" }
