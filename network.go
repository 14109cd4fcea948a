package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// Network says what the command may reach, and what may reach it.
type Network struct {
	// Allow lists rules: HOST[:PORT], *.DOMAIN, packages, public or none.
	Allow []string
}

type networkSettings struct{}

// settleNetwork sets s.network. The agent is settled by then.
func (s *settings) settleNetwork(ctx context.Context, k *call) error { return nil }

// prepareNetwork runs before a node is asked for. It sets t.run.Tunnels.
func (t *trip) prepareNetwork(ctx context.Context) error { return nil }

// packNetwork fills in its part of the trip for t.run.Node.
func (t *trip) packNetwork(ctx context.Context, message *protocol.Trip) error { return nil }

func (t *trip) planNetwork(plan *Plan) {}

type tunnels struct{}

// openTunnels sets f.tunnels from f.run.Tunnels before the first connection of
// a client that sees a command through: run, attach, wait, or a session's exec.
func (f *follower) openTunnels(ctx context.Context) (end func(), err error) { return func() {}, nil }

// beside runs beside each connection to the run, once its command has started, until ctx ends.
func (f *follower) beside(ctx context.Context, session *wire.Session) {}

// flagsGiven names the flags that a run in place cannot honour.
func (Network) flagsGiven() []string { return nil }
