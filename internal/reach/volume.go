package reach

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// LocalFor returns the node that runs spec's image here: Local, unless the
// first engine to answer cannot see this machine's folders. With an error it
// returns Local too.
func (d *Dialer) LocalFor(ctx context.Context, spec protocol.Sandbox) (config.Node, error) {
	e, err := engine.Preferred(ctx, spec, d.StateDir)
	if err != nil || !e.Apart {
		return Local, err
	}
	return onVolume(e), nil
}

func onVolume(e *engine.Engine) config.Node {
	return config.Node{Name: Local.Name, Engine: &config.Engine{Kind: e.Kind, Env: e.Pinned()}}
}

// Volumes lists the nodes in containers that this home has used. An engine that
// has had no run for a month, and does not answer, is taken to be gone.
func (d *Dialer) Volumes(ctx context.Context) (nodes []config.Node) {
	const month = 30 * 24 * time.Hour
	for _, e := range engine.Known(d.StateDir) {
		node := onVolume(e)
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

func (d *Dialer) openVolume(ctx context.Context, node config.Node) (*engine.Volume, error) {
	e, err := engine.Open(ctx, node.Engine.Kind, node.Engine.Env, d.StateDir)
	if err != nil {
		return nil, err
	}
	arch := nodebin.Machines[e.Machine]
	if arch == "" {
		return nil, fault.New(fault.Uncontained, "%s runs on %.20q", e.Kind, e.Machine).WithHint("ferry needs an engine on x86-64 or arm64")
	}
	program, err := d.Programs.Program(ctx, arch)
	if err != nil {
		return nil, err
	}
	return e.Volume(program.Path, program.Sum)
}

// dialVolume opens a stream by the engine's exec. For a Start it also sees to
// the run's container, which the node cannot.
func (d *Dialer) dialVolume(ctx context.Context, node config.Node, request protocol.Request, alive func()) (*Conn, protocol.Reply, error) {
	v, err := d.openVolume(ctx, node)
	if err == nil && request.Start != nil {
		request.Start, err = resolve(ctx, v, *request.Start)
	}
	if err != nil {
		return nil, protocol.Reply{}, asOutage(ctx, request, err)
	}
	// The node's container may have ended for want of work, or be about to.
	const tries = 4
	for try := 1; ; try++ {
		conn, reply, err := awaitReply(ctx, func() (*Conn, error) { return execNode(ctx, v, node, request) })
		if !errors.Is(err, wire.ErrLost) || ctx.Err() != nil || try == tries {
			return conn, reply, err
		}
		if alive != nil {
			alive()
		}
		time.Sleep(time.Duration(try-1) * 300 * time.Millisecond)
		if err := v.Raise(ctx); err != nil {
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
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Code == fault.Uncontained && request.Attach != nil && ctx.Err() == nil {
		return outage{err}
	}
	return err
}

// resolve adds to start what the node would have asked the engine.
func resolve(ctx context.Context, v *engine.Volume, start protocol.Start) (*protocol.Start, error) {
	image, err := v.Resolve(ctx, start.Sandbox)
	if err != nil {
		return nil, err
	}
	start.Sandbox.Kind = v.Kind
	start.Sandbox.Beside = &protocol.Beside{Image: *image, UID: os.Getuid(), GID: os.Getgid(), Courier: rand.Text()}
	return &start, nil
}

func execNode(ctx context.Context, v *engine.Volume, node config.Node, request protocol.Request) (*Conn, error) {
	node.Path = "/" // there is no login shell to ask
	first, err := encode(node, request)
	if err != nil {
		return nil, err
	}
	conn, err := start(node, v.Command(context.WithoutCancel(ctx), "exec", "--interactive", v.Container, engine.NodePath, "serve", engine.NodeStateDir))
	if err != nil {
		return nil, err
	}
	if request.Start != nil {
		if conn.release, err = sendCourier(v, request.Start); err != nil {
			conn.Close()
			return nil, err
		}
	}
	conn.sent += int64(len(first))
	if _, err := conn.greet(ctx, string(first)); err != nil {
		return nil, err
	}
	return conn, nil
}

// sendCourier waits, until recall, for the node's order, and starts the container.
func sendCourier(v *engine.Volume, start *protocol.Start) (recall func(), err error) {
	ctx := context.Background()
	courier := v.Command(ctx, "exec", "--interactive", v.Container, engine.NodeInitPath, "courier", start.Sandbox.Beside.Courier)
	courier.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	back, inErr := courier.StdinPipe()
	orders, outErr := courier.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	}
	if err := courier.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer courier.Wait() //nolint:errcheck // if it fails, the node says that nobody came
		defer back.Close()
		point, err := v.MountPoint(ctx)
		container := engine.Container{Run: start.Run, Image: start.Sandbox.Beside.Image.ID, Spec: start.Sandbox}
		if gob.NewDecoder(io.LimitReader(orders, protocol.MaxSmall)).Decode(&container.Order) != nil {
			return
		}
		if err == nil {
			err = engine.Locate(container.Mounts, point)
		}
		if err == nil {
			err = v.Start(ctx, container)
		}
		if err != nil {
			_, _ = io.WriteString(back, err.Error())
		}
	}()
	return func() { _ = back.Close() }, nil
}

// CollectVolume is Ask for a Collect, on a node from Volumes. It also removes
// the containers of runs that have ended, and lets the node's own go.
func (d *Dialer) CollectVolume(ctx context.Context, node config.Node, request protocol.Collect) (protocol.Reply, error) {
	v, err := d.openVolume(ctx, node)
	if err != nil {
		return protocol.Reply{}, err
	}
	reply, err := d.Ask(ctx, node, protocol.Request{Collect: &request})
	if err != nil {
		return reply, err
	}
	err = v.Reap(ctx, func(runs []string) ([]string, error) {
		reply, err := d.Ask(ctx, node, protocol.Request{Probe: &protocol.Probe{Runs: runs}})
		if err != nil || reply.Status == nil {
			return nil, err
		}
		return reply.Status.Ended, nil
	})
	return reply, errors.Join(err, v.Retire(ctx))
}
