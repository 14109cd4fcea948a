package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/source"
)

// Tools says what the project needs beside its files.
type Tools struct {
	// Setup is a shell command that runs first, in a new workspace and when a lockfile has changed.
	Setup string
}

// Lent is a folder of the node's that a sandbox shows.
type Lent struct {
	Path string `json:"path"`
}

type toolSettings struct{}

// settleTools sets s.tools, and may add to s.Env.
func (s *settings) settleTools(ctx context.Context, k *call) error { return nil }

// packTools fills in its part of the trip for t.run.Node.
func (t *trip) packTools(ctx context.Context, message *protocol.Trip) error {
	message.Tools.Setup = t.Tools.Setup
	return nil
}

func (t *trip) planTools(ctx context.Context, plan *Plan) error { return nil }

// standIn may change the checkout's snapshot before it is put on record.
func (t *trip) standIn(snapshot *source.Snapshot) error { return nil }

// flagsGiven names the flags that a run in place cannot honour.
func (Tools) flagsGiven() []string { return nil }
