//go:build linux

package namespaces

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/cgroup"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/docker"
	"github.com/ferry/ferry/internal/sandbox/removable"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// Serves reports whether the request names no image, and no other kind.
func (Kind) Serves(r sandbox.Request) bool {
	return r.Spec.Image == "" && slices.Contains([]string{"", protocol.Auto, protocol.Namespaces}, r.Spec.Kind)
}

// NewBackend boots the first init at once, while home is still busy with its snapshot.
func (Kind) NewBackend(_ context.Context, r sandbox.Request) (sandbox.Backend, error) {
	if err := r.RefuseContainerFlags(); err != nil {
		return nil, err
	}
	limits, err := cgroup.Find(r.Spec)
	if err != nil {
		return nil, err
	}
	id := currentIdentity()
	if r.Spec.Docker {
		if id, err = id.withDocker(); err != nil {
			return nil, err
		}
	}
	b := &backend{id: id, limits: limits, loosened: r.Spec.Loosened(), early: make(chan *sandbox.Init, 1)}
	go func() {
		defer close(b.early)
		if first, err := boot(id, limits); err == nil { // Start would meet an error again, and report it
			b.early <- first
		}
	}()
	return b, nil
}

type backend struct {
	id       identity
	limits   cgroup.Confiner
	loosened []string
	// early gives the init that NewBackend booted, and is then closed.
	early chan *sandbox.Init
}

func (b *backend) Traits() sandbox.Traits {
	host, inside := Identity()
	info := protocol.SandboxInfo{Kind: protocol.Namespaces, Loosened: b.loosened}
	return sandbox.Traits{Info: info, Host: host, Inside: inside, Overlays: true}
}

func (b *backend) Start(config sandbox.Config) (*sandbox.Sandbox, error) {
	if first := <-b.early; first != nil {
		return finish(first, b.id, config)
	}
	return bootAndFinish(b.id, b.limits, config)
}

func (b *backend) Close() {
	if first := <-b.early; first != nil {
		first.Close()
	}
}

func bootAndFinish(id identity, limits cgroup.Confiner, config sandbox.Config) (*sandbox.Sandbox, error) {
	first, err := boot(id, limits)
	if err != nil {
		return nil, err
	}
	return finish(first, id, config)
}

// boot starts an init that waits for its plan. It is confined before it has a child, so the limits hold for all that it starts.
func boot(id identity, limits cgroup.Confiner) (*sandbox.Init, error) {
	if id.isMachineRoot() {
		return nil, fault.New(fault.Uncontained, "cannot start the sandbox: there is no user but root to run the command as").
			WithHint("run ferry as an ordinary user, or in a user namespace that maps more ids than root's")
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, refusal(err)
	}
	process, err := startInit(id, ends[1])
	sys.CloseFDs(ends[1])
	if err != nil {
		sys.CloseFDs(ends[0])
		return nil, refusal(err)
	}
	first := &sandbox.Init{Conn: control.NewConn(ends[0]), Process: process}
	if first.Cgroups, err = limits.Confine(process.pid); err != nil {
		first.Close()
		return nil, refusal(err)
	}
	first.OOMEvents = first.Cgroups.OpenOOMEvents()
	return first, nil
}

// finish has a booted init build the sandbox. If that fails, it ends init.
func finish(first *sandbox.Init, id identity, config sandbox.Config) (*sandbox.Sandbox, error) {
	setup, err := build(first, id, config)
	if err != nil {
		first.Close()
		return nil, refusal(err)
	}
	return sandbox.New(first, setup), nil
}

// build plans the mounts, sends init the plan, and waits until the sandbox is ready.
func build(first *sandbox.Init, id identity, config sandbox.Config) (sandbox.Setup, error) {
	plan, err := planMounts(config, id)
	if err != nil {
		return sandbox.Setup{}, err
	}
	built, fds, err := plan.send(first.Conn)
	if err != nil {
		return sandbox.Setup{}, err
	}
	err = first.AwaitReady()
	if err == nil && len(first.Cgroups) > 0 {
		err = first.Conn.Send(control.Request{Op: control.ReserveOp})
	}
	if err != nil {
		sys.CloseFDs(fds...)
		return sandbox.Setup{}, err
	}
	helper := plan.startHelper(fds)
	// A copy is better than an overlay that cannot be removed. The helper does not serve the containers of an engine.
	if process, _ := first.Process.(*initProcess); helper == nil || plan.HasDocker() || !removable.MayRead(process.pid) {
		built.Unshared = append(built.Unshared, plan.inheritedInTrees()...)
	}
	login, env := plan.lending.Login(), slices.Concat(plan.lending.Env(), first.Env)
	if len(plan.inheritedInTrees()) > 0 {
		env = append(env, "GIT_DISCOVERY_ACROSS_FILESYSTEM=1") // a build may ask git about the repository from its own folder
	}
	if plan.HasDocker() {
		env = append(env, docker.HostVariable)
	}
	return sandbox.Setup{
		Owner: plan.Identity.Host, Home: login.Home, Env: login.Env(nil, env...),
		Notices: slices.Concat(plan.notices, built.Notices, plan.secrets.Notices(config)), Unshared: built.Unshared,
		Kept: plan.secrets.Kept(), DependenciesReset: plan.droppedLayer, Hidden: plan.lending.Hidden, Helper: helper,
	}, nil
}
