// Package volume is the transport to a Docker or Podman that cannot see this
// machine's folders, such as Docker Desktop. The node program runs in a container
// of that engine, with its state on a volume, and the engine's exec reaches it.
package volume

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// Kind is the row for nodes in containers. No place in --on names one: see [NodeFor].
var Kind = transport.Kind{Owns: owns, New: newTransport, Used: used}

func owns(node config.Node) bool { return node.Engine != nil }

// NodeFor returns the node that must stand in for this machine to run spec's
// image. needed is false if the first engine to answer can see this machine's folders.
func NodeFor(ctx context.Context, env *transport.Env, spec protocol.Sandbox) (node config.Node, needed bool, err error) {
	e, err := engine.Preferred(ctx, spec, env.StateDir)
	if err != nil || !e.Apart {
		return config.Node{}, false, err
	}
	return nodeOn(e), true, nil
}

func nodeOn(e *engine.Engine) config.Node {
	return config.Node{Name: "local", Engine: &config.Engine{Kind: e.Kind, Env: e.Pinned()}}
}

// used lists the nodes in containers that this home has used. An engine that
// has had no run for a month, and does not answer, is taken to be gone.
func used(ctx context.Context, env *transport.Env) (nodes []config.Node) {
	const month = 30 * 24 * time.Hour
	for _, e := range engine.Known(env.StateDir) {
		node := nodeOn(e)
		same := func(n config.Node) bool {
			return n.Engine.Kind == e.Kind && slices.Equal(n.Engine.Env, node.Engine.Env)
		}
		if e.VolumeUsed().IsZero() || slices.ContainsFunc(nodes, same) {
			continue
		}
		if time.Since(e.VolumeUsed()) > month {
			if _, err := e.Call(ctx, "version"); err != nil {
				continue
			}
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// container is the transport to the node's container.
type container struct {
	transport.Base
	env  *transport.Env
	node config.Node
}

func newTransport(env *transport.Env, node config.Node) transport.Transport {
	c := &container{env: env, node: node}
	c.Base = transport.NewBase(node, c.Dial)
	return c
}

func (c *container) Traits() transport.Traits {
	return transport.Traits{OnThisMachine: true, Label: c.node.Engine.Kind + "'s volume"}
}

func (c *container) open(ctx context.Context) (*engine.Volume, error) {
	e, err := engine.Open(ctx, c.node.Engine.Kind, c.node.Engine.Env, c.env.StateDir)
	if err != nil {
		return nil, err
	}
	arch := nodebin.Machines[e.Machine]
	if arch == "" {
		return nil, fault.New(fault.Uncontained, "%s runs on %.20q", e.Kind, e.Machine).WithHint("ferry needs an engine on x86-64 or arm64")
	}
	program, err := c.env.Programs.Program(ctx, arch)
	if err != nil {
		return nil, err
	}
	return e.Volume(program.Path, program.Sum)
}

func (c *container) Dial(ctx context.Context, request protocol.Request, alive func()) (*transport.Conn, protocol.Reply, error) {
	return c.env.Share(c.node.Identify(), c.dialAlone)(ctx, request, alive)
}

// dialAlone starts the node's container if it is not running. For a Start it also
// starts the run's container, since the node program cannot reach the engine.
func (c *container) dialAlone(ctx context.Context, request protocol.Request, alive func()) (*transport.Conn, protocol.Reply, error) {
	v, err := c.open(ctx)
	if err == nil && request.Start != nil {
		request.Start, err = withImage(ctx, v, *request.Start)
	}
	if err != nil {
		return nil, protocol.Reply{}, asOutage(ctx, request, err)
	}
	// The node's container may have ended for want of work, or be about to.
	const tries = 4
	for try := 1; ; try++ {
		conn, reply, err := transport.AwaitReply(ctx, func() (*transport.Conn, error) { return c.serve(ctx, v, request) })
		if !errors.Is(err, wire.ErrLost) || ctx.Err() != nil || try == tries {
			return conn, reply, err
		}
		if alive != nil {
			alive()
		}
		time.Sleep(time.Duration(try-1) * 300 * time.Millisecond)
		if err := v.StartNode(ctx); err != nil {
			return nil, reply, asOutage(ctx, request, err)
		}
	}
}

// An outage is an engine's failure that counts as a lost connection.
type outage struct{ error }

func (o outage) Unwrap() []error { return []error{o.error, wire.ErrLost} }

// asOutage makes an engine's failure worth another try for a run that is under
// way, which goes on without the engine's service. To a new run it is a refusal.
func asOutage(ctx context.Context, request protocol.Request, err error) error {
	failure, ok := errors.AsType[*fault.Error](err)
	if ok && failure.Code == fault.Uncontained && request.Attach != nil && ctx.Err() == nil {
		return outage{err}
	}
	return err
}

// serve starts the node program in the node's container, and sends it request.
func (c *container) serve(ctx context.Context, v *engine.Volume, request protocol.Request) (*transport.Conn, error) {
	peer := transport.Peer{Node: c.node}
	peer.Node.Path = "/" // there is no login shell to ask
	first, err := peer.Encode(request)
	if err != nil {
		return nil, err
	}
	cmd := v.Command(context.WithoutCancel(ctx), "exec", "--interactive", v.Container, engine.NodePath, "serve", engine.NodeStateDir)
	conn, err := peer.Start(cmd)
	if err != nil {
		return nil, err
	}
	if request.Start != nil {
		stopRelays, err := c.startRelays(v, request.Start)
		if err != nil {
			conn.Close()
			return nil, err
		}
		conn.AtClose(stopRelays)
	} else if attach := request.Attach; attach != nil && attach.Job.ID == "" && attach.Exchange == "" {
		if stop := c.serveLasting(v, attach.Run); stop != nil {
			conn.AtClose(stop)
		}
	}
	if _, err := conn.Greet(ctx, first); err != nil {
		return nil, err
	}
	return conn, nil
}

// Collect also removes the containers of runs that have ended, and lets the node's own container end.
func (c *container) Collect(ctx context.Context, request protocol.Collect) (int64, error) {
	v, err := c.open(ctx)
	if err != nil {
		return 0, err
	}
	freed, err := c.Base.Collect(ctx, request)
	if err != nil {
		return freed, err
	}
	ended := func(runs []string) ([]string, error) { return c.endedAndUnwanted(ctx, v, request, runs) }
	reapErr := v.Reap(ctx, ended)
	if reapErr == nil {
		reapErr = v.ReapVolumes(ctx, ended)
	}
	retireErr := v.Retire(ctx)
	return freed, errors.Join(reapErr, retireErr)
}
