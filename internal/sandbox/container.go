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
	// adopted says that the user is the owner of a mount, and perhaps root.
	adopted bool
}

func chooseContainer(ctx context.Context, spec protocol.Sandbox, stateDir string) (*Maker, error) {
	c := &containers{spec: spec, stateDir: stateDir}
	kind := spec.Kind
	switch {
	case spec.Beside == nil:
		if err := c.findEngine(ctx); err != nil {
			return nil, err
		}
		kind = c.engine.Kind
	case len(spec.Mounts) > 0:
		return nil, errOffVolume("--mount")
	default:
		c.image = spec.Beside.Image
	}
	if spec.Entrypoint && len(c.image.Service) == 0 {
		return nil, fault.New(fault.Uncontained, "the image %q has no entrypoint and no command", spec.Image).WithHint("leave out --entrypoint")
	}
	me := Owner{os.Geteuid(), os.Getegid()}
	if c.chooseUser(me); me.UID == 0 && c.host != me {
		if err := c.adoptMountOwner(); err != nil {
			return nil, err
		}
	}
	return &Maker{
		info: protocol.SandboxInfo{Kind: kind, Image: spec.Image, Advisory: spec.Direct, Loosened: spec.Loosened()},
		key:  state.Key(c.image.ID, fmt.Sprint(c.inside)), host: c.host, inside: c.inside, start: c.start,
	}, nil
}

func (c *containers) findEngine(ctx context.Context) error {
	e, image, err := engine.Find(ctx, c.spec, c.stateDir)
	if err != nil {
		return err
	}
	if e.Apart {
		return fault.New(fault.Uncontained, "%s cannot see this node's folders", e.Kind).
			WithHint("reach that engine from home: --on local --sandbox %s, with DOCKER_HOST or CONTAINER_HOST set", e.Kind)
	}
	c.engine, c.image = e, *image
	return nil
}

// privileged reports whether a command can act as another user.
func (c *containers) privileged() bool { return c.spec.AllowSudo || len(c.spec.CapAdd) > 0 }

// needsSteward also holds for an image with tools in root's home, which is closed to others.
func (c *containers) needsSteward() bool {
	return c.privileged() || c.inside.UID != 0 && slices.ContainsFunc(c.image.Env, func(variable string) bool {
		return strings.Contains(variable, "="+rootHome+"/") || strings.Contains(variable, ":"+rootHome+"/")
	})
}

func (c *containers) environment() []string {
	user := Owner{os.Getuid(), os.Getgid()}
	if beside := c.spec.Beside; beside != nil {
		user = Owner{beside.UID, beside.GID}
	}
	return lastOfEach(slices.Concat(
		[]string{"PATH=" + engine.DefaultPath, "SHELL=/bin/sh"},
		c.image.Env,
		[]string{
			"HOME=" + fallbackHome, "USER=" + c.userName(), "LOGNAME=" + c.userName(),
			fmt.Sprint("FERRY_HOST_UID=", user.UID), fmt.Sprint("FERRY_HOST_GID=", user.GID),
		}))
}

func (c *containers) lodging(mounts []engine.Mount) lodging {
	plan := lodging{
		Home: fallbackHome, ImageHome: cmp.Or(lookUp(c.image.Env, "HOME"), c.image.User.Home),
		Limits:      protocol.Sandbox{Memory: c.spec.Memory, CPUs: c.spec.CPUs, Pids: c.spec.Pids},
		WatchMemory: c.spec.Memory > 0, Filter: !c.privileged(), NoSetID: c.adopted && !c.privileged(),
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
	asked, findings, err := c.askedFor(config)
	if err != nil {
		return nil, err
	}
	mounts, err := c.layOut(config, asked)
	if err != nil {
		return nil, err
	}
	door, err := openPorch(porchIn(config.Scratch))
	if err != nil {
		return nil, err
	}
	order := engine.Order{Mounts: mounts, Socket: door.socket(), UID: c.inside.UID, GID: c.inside.GID, Groups: c.groups(), Steward: c.needsSteward()}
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
	s, err := door.admit(ctx, c.lodging(mounts), c.host, by)
	if err != nil {
		return nil, err
	}
	s.noteKept(findings, config)
	return s, nil
}
