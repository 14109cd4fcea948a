// Package reach opens a stream to a node: a child process, the system's ssh, an
// engine's exec or kubectl's. Past that point every node is spoken to in the same way.
package reach

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// Local is the node that is this machine.
var Local = config.Node{Name: "local"}

// IsLocal reports whether node is this machine.
func IsLocal(node config.Node) bool {
	return node.SSH == "" && node.Kubernetes == nil && node.Engine == nil
}

// A Dialer is safe for concurrent use.
type Dialer struct {
	StateDir string
	Programs *nodebin.Builder
	// LocalProgram, if set, is the node for this machine, and need not be static.
	LocalProgram string
	// Notice, if set, is given lines for the user.
	Notice func(format string, args ...any)
}

// Tell passes a line on to Notice.
func (d *Dialer) Tell(format string, args ...any) {
	if d.Notice != nil {
		d.Notice(format, args...)
	}
}

// Dial opens a stream and sends request without waiting for the far end to
// start. alive, if not nil, is called when a node has answered but needs its
// program uploaded first. A Reply with a Fault is returned as that error.
func (d *Dialer) Dial(ctx context.Context, node config.Node, request protocol.Request, alive func()) (*Conn, protocol.Reply, error) {
	switch {
	case node.Kubernetes != nil:
		return d.dialPod(ctx, node, request)
	case node.Engine != nil:
		return d.dialVolume(ctx, node, request, alive)
	case IsLocal(node):
		return awaitReply(ctx, func() (*Conn, error) { return d.dialLocal(ctx, request) })
	}
	far := &sshNode{Dialer: d, Node: node}
	open := func() (*Conn, error) { return far.dial(ctx, request, alive) }
	conn, reply, err := awaitReply(ctx, open)
	// A shared connection may have died since its last use, which says nothing of
	// the node. Any request is safe to repeat: a Start alone runs nothing.
	if far.wasUp && errors.Is(err, wire.ErrLost) && ctx.Err() == nil {
		return awaitReply(ctx, open)
	}
	return conn, reply, err
}

func awaitReply(ctx context.Context, open func() (*Conn, error)) (*Conn, protocol.Reply, error) {
	conn, err := open()
	if err != nil {
		return nil, protocol.Reply{}, err
	}
	reply, err := conn.reply(ctx)
	if err != nil {
		conn.Close()
		return nil, reply, err
	}
	return conn, reply, nil
}

// Ask is Dial for a single question.
func (d *Dialer) Ask(ctx context.Context, node config.Node, request protocol.Request) (protocol.Reply, error) {
	switch {
	case node.Kubernetes != nil && request.Collect != nil:
		return d.collectPods(ctx, node, *request.Collect)
	case node.Kubernetes != nil && request.Probe != nil:
		return d.probePods(ctx, node, request.Probe.Runs)
	}
	conn, reply, err := d.Dial(ctx, node, request, nil)
	if err == nil {
		conn.Close()
	}
	return reply, err
}

// Release removes what a node has made for one run alone. It is for a run whose
// result is safe at home or unwanted, or that never started, and may be called twice.
func (d *Dialer) Release(ctx context.Context, node config.Node, run string) error {
	if node.Kubernetes == nil {
		return nil
	}
	return d.releasePod(ctx, run)
}

func (d *Dialer) dialLocal(ctx context.Context, request protocol.Request) (*Conn, error) {
	if runtime.GOOS != "linux" {
		return nil, fault.New(fault.Uncontained, "the built-in sandbox needs Linux, and this is %s", runtime.GOOS).
			WithHint("use --image with Docker or Podman, or add a Linux machine with `ferry nodes add NAME USER@HOST`")
	}
	path := d.LocalProgram
	// In an image, the program is the container's init, and finds no libraries.
	inImage := request.Start != nil && request.Start.Sandbox.Image != ""
	if path == "" || os.Getenv("FERRY_NODE") != "" || inImage && !nodebin.Static(path) {
		program, err := d.Programs.Program(ctx, runtime.GOARCH)
		if err != nil {
			return nil, err
		}
		path = program.Path
	}
	node := Local
	node.Path = os.Getenv("PATH")
	first, err := encode(node, request)
	if err != nil {
		return nil, err
	}
	conn, err := start(node, &exec.Cmd{Path: path, Args: []string{protocol.NodeName, "serve", d.StateDir}, Dir: "/"})
	if err != nil {
		return nil, err
	}
	conn.sent += int64(len(first))
	if _, err := conn.greet(ctx, string(first)); err != nil {
		return nil, err
	}
	return conn, nil
}
