//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// containers makes sandboxes from one image.
type containers struct {
	spec     protocol.Sandbox
	image    protocol.Image
	stateDir string
	// engine is nil on a node that runs in a container itself.
	engine *engine.Engine

	host, inside Owner
	// keepUser is engine.Container's.
	keepUser bool
}

func chooseContainer(ctx context.Context, spec protocol.Sandbox, stateDir string) (*Maker, error) {
	c := &containers{spec: spec, stateDir: stateDir}
	kind := spec.Kind
	if spec.Beside != nil {
		c.image = spec.Beside.Image
	} else if err := c.findEngine(ctx); err != nil {
		return nil, err
	} else {
		kind = c.engine.Kind
	}
	if spec.Entrypoint && len(c.image.Service) == 0 {
		return nil, fault.New(fault.Uncontained, "the image %q has no entrypoint and no command", spec.Image).WithHint("leave out --entrypoint")
	}
	c.chooseUser(Owner{os.Geteuid(), os.Getegid()})
	return &Maker{
		info: protocol.SandboxInfo{Kind: kind, Image: spec.Image, Advisory: spec.Direct, Loosened: spec.Loosened()},
		key:  state.Key(c.image.ID, fmt.Sprint(c.inside)), host: c.host, inside: c.inside, start: c.start,
	}, nil
}

// findEngine takes the first engine that has the image. If none has, the error
// is that of the first one that is installed.
func (c *containers) findEngine(ctx context.Context) error {
	var first error
	kinds := engine.Kinds(c.spec.Kind)
	for _, kind := range kinds {
		err := c.tryEngine(ctx, kind)
		if err == nil {
			return nil
		}
		if first == nil && (len(kinds) == 1 || !errors.Is(err, engine.ErrNotInstalled)) {
			first = err
		}
	}
	if first == nil {
		return fault.New(fault.Uncontained, "--image needs docker or podman, and neither is on PATH").
			WithHint("install one of them, or leave out --image for the built-in sandbox")
	}
	return first
}

func (c *containers) tryEngine(ctx context.Context, kind string) error {
	e, err := engine.Open(ctx, kind, engine.Environment(), c.stateDir)
	if err != nil {
		return err
	}
	image, err := e.Image(ctx, c.spec.Image)
	if err == nil {
		err = cmp.Or(e.CheckLimits(c.spec), e.Probe(ctx, image.ID))
	}
	if err != nil {
		return err
	}
	if e.Apart {
		return fault.New(fault.Uncontained, "%s cannot see this node's folders", kind).
			WithHint("reach that engine from home instead: --on local, with DOCKER_HOST or CONTAINER_HOST set")
	}
	c.engine, c.image = e, *image
	return nil
}

// chooseUser picks the image's user where the node, which runs as me, can own
// and read that user's files, and else a user whose files it can.
func (c *containers) chooseUser(me Owner) {
	wanted := Owner{c.image.User.UID, c.image.User.GID}
	switch rootless := c.engine != nil && c.engine.Rootless; {
	case rootless && !c.engine.Podman:
		c.host, c.inside = me, Owner{} // every other user inside is a stranger outside
	case rootless && c.engine.MapsUser && wanted.UID != 0:
		c.host, c.inside, c.keepUser = me, wanted, true
	case rootless || me.UID != 0:
		c.host, c.inside, c.keepUser = me, me, rootless
	case wanted.UID != 0:
		c.host, c.inside = wanted, wanted
	default:
		spare := Owner{spareShortID, spareShortID}
		c.host, c.inside = spare, spare
	}
}

// groups lets the command into what the image's user shares with its groups.
// Root's group is left out, for the sake of the node's folders that are mounted.
func (c *containers) groups() (groups []int) {
	for _, gid := range append([]int{c.image.User.GID}, c.image.User.Groups...) {
		if gid != 0 && gid != c.inside.GID && !slices.Contains(groups, gid) {
			groups = append(groups, gid)
		}
	}
	return groups
}

// privileged reports whether a command can act as another user.
func (c *containers) privileged() bool { return c.spec.AllowSudo || len(c.spec.CapAdd) > 0 }

// needsSteward also holds for an image with tools in root's home, which is closed to others.
func (c *containers) needsSteward() bool {
	return c.privileged() || c.inside.UID != 0 && slices.ContainsFunc(c.image.Env, func(variable string) bool {
		return strings.Contains(variable, "="+rootHome+"/") || strings.Contains(variable, ":"+rootHome+"/")
	})
}

func (c *containers) isImageUser() bool {
	return c.inside.UID == c.image.User.UID && c.image.User.Name != ""
}

func (c *containers) userName() string {
	if c.isImageUser() {
		return c.image.User.Name
	} else if c.inside.UID == 0 {
		return "root"
	}
	return guestName
}

func (c *containers) environment() []string {
	user := Owner{os.Getuid(), os.Getgid()}
	if beside := c.spec.Beside; beside != nil {
		user = Owner{beside.UID, beside.GID}
	}
	return lastOfEach(slices.Concat(
		[]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "SHELL=/bin/sh"},
		c.image.Env,
		[]string{
			"HOME=" + fallbackHome, "USER=" + c.userName(), "LOGNAME=" + c.userName(),
			fmt.Sprint("FERRY_HOST_UID=", user.UID), fmt.Sprint("FERRY_HOST_GID=", user.GID),
		}))
}

func (c *containers) lodging(mounts []engine.Mount) lodging {
	plan := lodging{
		Home: fallbackHome, ImageHome: cmp.Or(lookUp(c.image.Env, "HOME"), c.image.User.Home),
		WatchMemory: c.spec.Memory > 0, Filter: !c.privileged(),
	}
	if !c.needsSteward() {
		return plan
	}
	plan.Steward = &steward{User: c.inside, Caps: c.spec.CapabilityNumbers(), Sudo: c.spec.AllowSudo, Name: c.userName(), Home: fallbackHome}
	for _, gid := range c.groups() {
		plan.Steward.Groups = append(plan.Steward.Groups, uint32(gid))
	}
	for _, m := range mounts {
		// What a --mount holds is the user's own, whoever owns it.
		if m.Writable && c.privileged() && within(m.Source, c.stateDir) {
			plan.Steward.Writable = append(plan.Steward.Writable, m.Target)
		}
	}
	return plan
}

func (c *containers) start(config Config) (*Sandbox, error) {
	s, err := c.build(config)
	if _, known := errors.AsType[*fault.Error](err); known {
		return nil, err
	} else if err != nil {
		if c.engine != nil {
			c.engine.Doubt()
		}
		return nil, fault.New(fault.Uncontained, "cannot start the container: %w", err).
			WithHint("%s", cmp.Or(fault.From(err, fault.Uncontained).Hint, "check that the engine can run "+c.spec.Image+" for this user"))
	}
	s.env = c.environment()
	if c.spec.Entrypoint {
		s.service = &service{request: request{
			Op: runOp, Args: c.image.Service, Dir: c.image.Dir, Log: serviceLog, AsRoot: c.privileged() && c.image.User.UID == 0,
		}}
	}
	return s, nil
}

func (c *containers) build(config Config) (*Sandbox, error) {
	mounts, err := c.layOut(config)
	if err != nil {
		return nil, err
	}
	door, err := openPorch(porchIn(config.Scratch))
	if err != nil {
		return nil, err
	}
	order := engine.Order{Mounts: mounts, UID: c.inside.UID, GID: c.inside.GID, Groups: c.groups(), Steward: c.needsSteward()}
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, startPatience, fmt.Errorf("it has not come up in %v", startPatience))
	defer cancel()
	var by landlord
	if c.engine == nil {
		by, err = sendOrder(c.spec.Beside.Courier, order, fail)
	} else {
		by, err = runContainer(c.engine, engine.Container{Order: order, Run: config.Run, Image: c.image.ID, Spec: c.spec, KeepUser: c.keepUser}, fail)
	}
	if err != nil {
		door.close()
		return nil, err
	}
	return door.admit(ctx, c.lodging(mounts), c.host, by)
}
