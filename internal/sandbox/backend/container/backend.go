//go:build linux

package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/gpu"
	"github.com/ferry/ferry/internal/sandbox/lending"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// serviceLog is where an image's entrypoint prints, inside.
const serviceLog = "/tmp/ferry-entrypoint.log"

// backend starts containers of one image.
type backend struct {
	spec     protocol.Sandbox
	image    protocol.Image
	stateDir string
	// engine is nil on a node that runs in a container itself.
	engine *engine.Engine
	user
	// gpus is set by Start.
	gpus gpu.Grant
}

// Serves reports whether the request names an image or an engine.
func (k Kind) Serves(r sandbox.Request) bool {
	return r.Spec.Image != "" || slices.Contains(k.Names(), r.Spec.Kind)
}

// NewBackend finds the engine and the image, and chooses the command's user.
func (Kind) NewBackend(ctx context.Context, r sandbox.Request) (sandbox.Backend, error) {
	b := &backend{spec: r.Spec, stateDir: filepath.Dir(r.NodeDir)}
	switch {
	case b.spec.Image == "":
		return nil, sandbox.NeedsImage("--sandbox " + b.spec.Kind)
	case b.spec.Beside == nil:
		if err := b.findEngine(ctx); err != nil {
			return nil, err
		}
	case len(b.spec.Mounts) > 0:
		return nil, errNoHostFolders("--mount")
	default:
		b.image = b.spec.Beside.Image
	}
	if b.spec.Entrypoint && len(b.image.Service) == 0 {
		return nil, fault.New(fault.Uncontained, "the image %q has no entrypoint and no command", b.spec.Image).
			WithHint("leave out --entrypoint")
	}
	me := sandbox.Self()
	b.user = chooseUser(me, b.image.User, b.engine)
	if b.isRoot() {
		b.user = chooseRoot(me, b.engine)
	} else if me.UID == 0 && b.host != me {
		if err := b.adoptMountOwner(); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *backend) findEngine(ctx context.Context) error {
	e, image, err := engine.Find(ctx, b.spec, b.stateDir)
	if err != nil {
		return err
	}
	if e.Apart {
		return fault.New(fault.Uncontained, "%s cannot see this node's folders", e.Kind).
			WithHint("reach that engine from home: --on local --sandbox %s, with DOCKER_HOST or CONTAINER_HOST set", e.Kind)
	}
	b.engine = e
	b.image = *image
	return nil
}

func (b *backend) Traits() sandbox.Traits {
	info := protocol.SandboxInfo{Kind: b.spec.Kind, Image: b.spec.Image, Advisory: b.spec.Direct, Loosened: b.spec.Loosened()}
	info.HasUsers = b.mayBeRoot()
	if b.engine != nil {
		info.Kind = b.engine.Kind
	}
	return sandbox.Traits{Info: info, Key: state.Key(b.image.ID, fmt.Sprint(b.inside)), Host: b.host, Inside: b.inside}
}

func (b *backend) Close() {}

func (b *backend) Start(config sandbox.Config) (*sandbox.Sandbox, error) {
	s, err := b.start(config)
	if _, explained := errors.AsType[*fault.Error](err); err == nil || explained {
		return s, err
	}
	if b.engine != nil {
		b.engine.Doubt()
	}
	if b.spec.Runtime != "" {
		return nil, fault.New(fault.Uncontained, "cannot start the container with the runtime %s: %w", b.spec.Runtime, err).
			WithHint("the engine must know it, and it must let a container use the node's Unix sockets; for gVisor or Kata, use a cluster")
	}
	hint := cmp.Or(fault.From(err, fault.Uncontained).Hint, "check that the engine can run "+b.spec.Image+" for this user")
	return nil, fault.New(fault.Uncontained, "cannot start the container: %w", err).WithHint("%s", hint)
}

func (b *backend) start(config sandbox.Config) (*sandbox.Sandbox, error) {
	if b.engine == nil && len(config.Tools.Folders) > 0 {
		return nil, errNoHostFolders("--tool")
	}
	b.gpus = config.GPUs
	tools, secrets, err := lending.ToolBinds(config, b.stateDir)
	if err != nil {
		return nil, err
	}
	mounts, err := b.layOut(config, tools)
	if err != nil {
		return nil, err
	}
	if err := b.noteOwed(Remains(config.Scratch), mounts); err != nil {
		return nil, err
	}
	first, err := b.startInit(config, mounts)
	if err != nil {
		return nil, err
	}
	return sandbox.New(first, sandbox.Setup{
		Owner: b.host, Home: sandbox.GuestHome, Env: b.environment(), Service: b.service(),
		Kept: secrets.Kept(), Notices: slices.Concat(secrets.Notices(config), b.userNotices(), b.labelNotices()),
		ServiceLog: filepath.Join(config.Scratch, serviceLog), CarriesImage: true, Volumes: b.imageVolumes(mounts),
		InitConfiguresNetwork: b.needsNetAdmin(),
	}), nil
}

// labelNotices name what the devcontainer CLI would take from the image's label.
func (b *backend) labelNotices() []string {
	if !b.spec.IsDevcontainer || len(b.image.Asked) == 0 {
		return nil
	}
	return []string{"skipped in the image's label devcontainer.metadata: " + strings.Join(b.image.Asked, ", ") +
		"; write what you need of them in your devcontainer.json"}
}

// startInit has the container started, and waits until its init is ready.
func (b *backend) startInit(config sandbox.Config, mounts []engine.Mount) (*sandbox.Init, error) {
	listener, err := sandbox.ListenInFolder(sandbox.InitFolder(config.Scratch))
	if err != nil {
		return nil, err
	}
	request := engine.ContainerRequest{
		Mounts: mounts, Socket: listener.SocketName(), Lasts: config.Lasts,
		UID: b.inside.UID, GID: b.inside.GID, Groups: b.groups(), Steward: b.needsRootInit(), NetAdmin: b.needsNetAdmin(),
	}
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("it has not come up in %v", startTimeout))
	defer cancel()
	var launcher sandbox.Launcher
	var name string
	if b.engine == nil {
		launcher, err = requestFromHome(b.spec.Beside.Courier, request, fail)
	} else {
		container := engine.Container{
			ContainerRequest: request, Run: config.Run, Image: b.image.ID, Spec: b.spec, KeepUser: b.keepUser, Devices: b.devices(),
		}
		name, launcher, err = runContainer(b.engine, container, Remains(config.Scratch), fail)
	}
	if err == nil && config.Lasts {
		if err = Remains(config.Scratch).note(config.Run, b.engine, name, mounts); err != nil {
			launcher.Kill()
		}
	}
	if err != nil {
		listener.Close()
		return nil, err
	}
	return listener.Accept(ctx, b.joinConfig(mounts), launcher)
}

// privileged reports whether a command can act as another user.
func (b *backend) privileged() bool { return b.spec.AllowSudo || len(b.spec.CapAdd) > 0 }

// needsRootInit reports whether init must start as root. It must to give commands privileges,
// and to open root's home to them if the image keeps tools there.
func (b *backend) needsRootInit() bool {
	usesRootHome := slices.ContainsFunc(b.image.Env, func(variable string) bool {
		return strings.Contains(variable, "="+control.RootHome+"/") || strings.Contains(variable, ":"+control.RootHome+"/")
	})
	return b.privileged() || b.spec.User != "" || b.inside.UID != 0 && usesRootHome
}

// needsNetAdmin reports whether only init can change the container's network. The node can if it is root
// on the engine's machine, or the user of a rootless engine.
func (b *backend) needsNetAdmin() bool {
	return !b.spec.Direct && (b.engine == nil || !b.engine.Rootless && sandbox.Self().UID != 0)
}

func (b *backend) joinConfig(mounts []engine.Mount) control.JoinConfig {
	config := control.JoinConfig{
		Home: sandbox.GuestHome, ImageHome: cmp.Or(sys.Getenv(b.image.Env, "HOME"), b.image.User.Home),
		Limits:      protocol.Sandbox{Memory: b.spec.Memory, CPUs: b.spec.CPUs, Pids: b.spec.Pids},
		WatchMemory: b.spec.Memory > 0, Filter: !b.privileged(), NoSetID: b.couldLeaveSetID() && !b.privileged(),
		WithholdNetAdmin: b.needsNetAdmin() && !slices.Contains(b.spec.CapabilityNumbers(), unix.CAP_NET_ADMIN),
	}
	if !b.needsRootInit() {
		return config
	}
	root := &control.RootInit{
		User: b.inside, Caps: b.spec.CapabilityNumbers(), Sudo: b.spec.AllowSudo, Name: b.userName(), Home: sandbox.GuestHome,
		IsRoot: b.isRoot(), MayBeRoot: b.mayBeRoot(), RootGroup: uint32(b.image.User.GID), Login: b.spec.User,
	}
	if b.isRoot() {
		root.Name = sandbox.GuestName // it is for the owner of the files
	}
	for _, gid := range b.groups() {
		root.Groups = append(root.Groups, uint32(gid))
	}
	for _, m := range b.ownFolders(mounts) {
		root.Writable = append(root.Writable, m.Target)
	}
	config.Steward = root
	return config
}

func (b *backend) environment() []string {
	host := sandbox.Owner{UID: os.Getuid(), GID: os.Getgid()}
	if beside := b.spec.Beside; beside != nil {
		host = sandbox.Owner{UID: beside.UID, GID: beside.GID}
	}
	login := sandbox.GuestLogin(b.userName(), sandbox.GuestHome, engine.DefaultPath)
	return login.Env(b.image.Env, fmt.Sprint("FERRY_HOST_UID=", host.UID), fmt.Sprint("FERRY_HOST_GID=", host.GID))
}

// service returns the request that starts the image's entrypoint, or nil without --entrypoint.
func (b *backend) service() *control.Request {
	if !b.spec.Entrypoint {
		return nil
	}
	return &control.Request{
		Op: control.RunOp, Args: b.image.Service, Dir: b.image.Dir, Log: serviceLog,
		AsRoot: (b.privileged() || b.mayBeRoot()) && b.image.ServesAsRoot,
	}
}
