// Package reach passes calls on to package transport.
package reach

import (
	"context"
	"io"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/transport/kinds"
	"github.com/ferry/ferry/internal/transport/local"
	"github.com/ferry/ferry/internal/transport/pod"
	"github.com/ferry/ferry/internal/transport/volume"
)

type (
	Gone    = transport.Gone
	Session = transport.RunConn
	Conn    = transport.Conn
)

var Local = local.Node

func IsLocal(node config.Node) bool { return kinds.IsHome(node) }

func Deadline(node config.Node) time.Time { return kinds.Traits(node).Deadline }

func CheckPod(node config.Node, start *protocol.Start) error {
	return new(Dialer).For(node).Accepts(start)
}

type Dialer struct {
	StateDir     string
	Programs     *nodebin.Builder
	LocalProgram string
	Notice       func(format string, args ...any)
}

func (d *Dialer) kinds() *kinds.Dialer { return &kinds.Dialer{Env: transport.Env(*d)} }

func (d *Dialer) For(node config.Node) transport.Transport { return d.kinds().For(node) }

func (d *Dialer) Tell(format string, args ...any) { d.kinds().Tell(format, args...) }

func (d *Dialer) Dial(ctx context.Context, node config.Node, request protocol.Request, alive func()) (*Conn, protocol.Reply, error) {
	return d.For(node).Dial(ctx, request, alive)
}

func (d *Dialer) Ask(ctx context.Context, node config.Node, request protocol.Request) (protocol.Reply, error) {
	if request.Collect != nil {
		return d.CollectVolume(ctx, node, *request.Collect)
	}
	if len(request.Probe.Runs) > 0 {
		ended, err := d.For(node).Ended(ctx, request.Probe.Runs)
		return protocol.Reply{Status: &protocol.Status{Ended: ended}}, err
	}
	report, err := d.For(node).Check(ctx, *request.Probe)
	return protocol.Reply{Status: report.Status}, err
}

func (d *Dialer) Release(ctx context.Context, node config.Node, run string) error {
	return d.For(node).Release(ctx, run)
}

func (d *Dialer) LocalFor(ctx context.Context, spec protocol.Sandbox) (config.Node, error) {
	return d.kinds().LocalFor(ctx, spec)
}

func (d *Dialer) DropPod(ctx context.Context, run string) error { return d.kinds().Drop(ctx, run) }

func (d *Dialer) KeptOutput(run string, stdout, stderr io.Writer) (bool, error) {
	return d.For(config.Node{Kubernetes: new(config.Kubernetes)}).KeptOutput(run, stdout, stderr)
}

func (d *Dialer) KilledForMemory(ctx context.Context, node config.Node, run string) bool {
	return d.For(node).KilledForMemory(ctx, run)
}

func (d *Dialer) Clusters() []config.Node { return pod.Kind.Used(context.Background(), &d.kinds().Env) }

func (d *Dialer) Volumes(ctx context.Context) []config.Node {
	return volume.Kind.Used(ctx, &d.kinds().Env)
}

func (d *Dialer) CollectVolume(ctx context.Context, node config.Node, request protocol.Collect) (protocol.Reply, error) {
	freed, err := d.For(node).Collect(ctx, request)
	return protocol.Reply{Freed: freed}, err
}

func (d *Dialer) CheckCluster(ctx context.Context, node config.Node) (config.Node, error) {
	node, err := d.For(node).Locate(ctx)
	if err == nil {
		_, err = d.For(node).Check(ctx, protocol.Probe{})
	}
	return node, err
}
