package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// Agent says which agent the command is, and which keys it may use.
type Agent struct {
	// Profile is the name of one. The default is the command's name.
	Profile string
}

type agentSettings struct{}

// followAgent may move the call to another checkout, before anything is settled.
func (k *call) followAgent(ctx context.Context, options *Options) error { return nil }

// settleAgent sets s.agent. In a session there is no command yet.
func (s *settings) settleAgent(ctx context.Context, k *call) error { return nil }

// prepareAgent runs before a node is asked for, once t.run.From is known. It sets t.run.Agent.
func (t *trip) prepareAgent(ctx context.Context) error { return nil }

// packAgent fills in its part of the trip for t.run.Node, and may change its command.
func (t *trip) packAgent(ctx context.Context, message *protocol.Trip) error { return nil }

// adaptJob may change a command that is to run in the session that run is.
func (k *call) adaptJob(ctx context.Context, run *runs.Run, command *protocol.Command) error {
	return nil
}

func (t *trip) planAgent(plan *Plan) {}

// flagsGiven names the flags that a run in place cannot honour.
func (Agent) flagsGiven() []string { return nil }
