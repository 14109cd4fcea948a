package transport

import (
	"context"
	"errors"
	"io"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
)

// A DialFunc is the Dial method of a [Transport].
type DialFunc func(ctx context.Context, request protocol.Request, alive func()) (*Conn, protocol.Reply, error)

// Base implements most of [Transport] for a node that outlasts its runs. Such a
// node has nothing to release, and its node program answers every question.
type Base struct {
	node config.Node
	dial DialFunc
}

// NewBase takes the Dial method of the transport that embeds the result.
func NewBase(node config.Node, dial DialFunc) Base { return Base{node, dial} }

// ErrNoStatus is the error for a node whose reply to a probe lacks the status.
var ErrNoStatus = errors.New("it answered with no status")

// ask sends one request, and closes the stream.
func (b Base) ask(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	conn, reply, err := b.dial(ctx, request, nil)
	if err == nil {
		conn.Close()
	}
	return reply, err
}

// Accepts leaves every refusal to the node program.
func (Base) Accepts(*protocol.Start) error { return nil }

// Locate returns the node as it is.
func (b Base) Locate(context.Context) (config.Node, error) { return b.node, nil }

// Check asks the node program.
func (b Base) Check(ctx context.Context, probe protocol.Probe) (Report, error) {
	reply, err := b.ask(ctx, protocol.Request{Probe: &probe})
	if err != nil {
		return Report{}, err
	}
	if reply.Status == nil {
		return Report{}, ErrNoStatus
	}
	return Report{Status: reply.Status}, nil
}

// Ended asks the node program.
func (b Base) Ended(ctx context.Context, runs []string) ([]string, error) {
	reply, err := b.ask(ctx, protocol.Request{Probe: &protocol.Probe{Runs: runs}})
	if err != nil || reply.Status == nil {
		return nil, err
	}
	return reply.Status.Ended, nil
}

// KilledForMemory returns false, since the node program reports that itself.
func (Base) KilledForMemory(context.Context, string) bool { return false }

// Release does nothing.
func (Base) Release(context.Context, string) error { return nil }

// KeptOutput writes nothing, since the output stays on the node.
func (Base) KeptOutput(string, io.Writer, io.Writer) (bool, error) { return false, nil }

// Collect asks the node program.
func (b Base) Collect(ctx context.Context, request protocol.Collect) (int64, error) {
	reply, err := b.ask(ctx, protocol.Request{Collect: &request})
	return reply.Freed, err
}
