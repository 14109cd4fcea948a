package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/protocol"
)

// Sandbox says what contains the command.
type Sandbox struct {
	// Kind is auto, ns, docker, podman or none.
	Kind  string
	Image string
}

// settleSandbox sets s.sandbox. The network is settled by then.
func (s *settings) settleSandbox(ctx context.Context, k *call) error {
	s.sandbox = protocol.Sandbox{Kind: s.Sandbox.Kind, Image: s.Sandbox.Image}
	return nil
}

// reachSandbox may change t.placer.Selection, for a sandbox that decides how its node is reached.
func (t *trip) reachSandbox(ctx context.Context) error { return nil }

func (t *trip) planSandbox(plan *Plan) { plan.Sandbox = "ns" }

// flagsGiven names the flags that a run in place cannot honour.
func (Sandbox) flagsGiven() []string { return nil }
