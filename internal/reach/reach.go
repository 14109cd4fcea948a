// Package reach opens a stream to a node: a child process, or the system's ssh.
// Past that point every node is spoken to in the same way.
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
func IsLocal(node config.Node) bool { return node.SSH == "" }

// A Dialer is safe for concurrent use.
type Dialer struct {
	StateDir string
	Programs *nodebin.Builder
	// LocalProgram, if set, is the node for this machine, and need not be static.
	LocalProgram string
}

// Dial opens a stream and sends request without waiting for the far end to
// start. alive, if not nil, is called when a node has answered but needs its
// program uploaded first. A Reply with a Fault is returned as that error.
func (d *Dialer) Dial(ctx context.Context, node config.Node, request protocol.Request, alive func()) (*Conn, protocol.Reply, error) {
	if IsLocal(node) {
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
	conn, reply, err := d.Dial(ctx, node, request, nil)
	if err == nil {
		conn.Close()
	}
	return reply, err
}

func (d *Dialer) dialLocal(ctx context.Context, request protocol.Request) (*Conn, error) {
	if runtime.GOOS != "linux" {
		return nil, fault.New(fault.Uncontained, "the built-in sandbox needs Linux, and this is %s", runtime.GOOS).
			WithHint("add a Linux machine with `ferry nodes add NAME USER@HOST`")
	}
	path := d.LocalProgram
	if path == "" || os.Getenv("FERRY_NODE") != "" {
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
