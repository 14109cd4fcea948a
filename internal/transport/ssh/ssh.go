// Package ssh is the transport to another machine, through the system's ssh. It
// shares connections between runs, and uploads the node program where that is missing.
package ssh

import (
	"context"
	"errors"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

const scheme = "ssh://"

// Kind is the row for machines that ssh reaches.
var Kind = transport.Kind{Owns: owns, New: newTransport, Parse: parse, Form: scheme + "HOST"}

func owns(node config.Node) bool { return node.SSH != "" }

func parse(place string, _ *config.Config) (config.Node, bool, error) {
	destination, ok := strings.CutPrefix(place, scheme)
	if !ok {
		return config.Node{}, false, nil
	}
	if _, _, _, err := config.ParseDestination(destination); err != nil {
		return config.Node{}, true, fault.New(fault.Usage, "--on: %w", err).WithHint("write it as ssh://[USER@]HOST[:PORT]")
	}
	return config.Node{Name: place, SSH: destination}, true, nil
}

type machine struct {
	transport.Base
	env  *transport.Env
	node config.Node
}

func newTransport(env *transport.Env, node config.Node) transport.Transport {
	m := &machine{env: env, node: node}
	m.Base = transport.NewBase(node, m.Dial)
	return m
}

func (m *machine) Traits() transport.Traits {
	return transport.Traits{HasHostFolders: true, AdHoc: m.node.Name == scheme+m.node.SSH}
}

func (m *machine) Dial(ctx context.Context, request protocol.Request, alive func()) (*transport.Conn, protocol.Reply, error) {
	return m.env.Share(m.node.Identify(), m.dialAlone)(ctx, request, alive)
}

func (m *machine) dialAlone(ctx context.Context, request protocol.Request, alive func()) (*transport.Conn, protocol.Reply, error) {
	c := &client{Env: m.env, Node: m.node}
	open := func() (*transport.Conn, error) { return c.dial(ctx, request, alive) }
	conn, reply, err := transport.AwaitReply(ctx, open)
	// A shared connection may have died since its last use, which says nothing of
	// the node. Any request is safe to repeat: a Start alone runs nothing.
	if c.wasUp && errors.Is(err, wire.ErrLost) && ctx.Err() == nil {
		return transport.AwaitReply(ctx, open)
	}
	return conn, reply, err
}
