package sandbox

import (
	"context"

	"github.com/ferry/ferry/internal/protocol"
)

// A Maker starts sandboxes of one kind, which this node can have as it was asked.
type Maker struct {
	info         protocol.SandboxInfo
	key          string
	host, inside Owner
	workspace    string
	start        func(Config) (*Sandbox, error)
	close        func() // or nil
}

// Choose refuses, with a *fault.Error, a sandbox that this node cannot make.
// nodeDir is where it may remember what it finds out. The caller closes the Maker.
func Choose(ctx context.Context, spec protocol.Sandbox, nodeDir string) (*Maker, error) {
	return choose(ctx, spec, nodeDir)
}

// Info says what will contain the command.
func (m *Maker) Info() protocol.SandboxInfo { return m.info }

// Key differs between makers that must not share workspaces. It is empty for
// the built-in sandbox.
func (m *Maker) Key() string { return m.key }

// Identity returns who must own the workspace and the home on the node's disk,
// and how that owner appears inside.
func (m *Maker) Identity() (host, inside Owner) { return m.host, m.inside }

// Workspace returns the folder that the run's workspace must be, or "" if any will do.
func (m *Maker) Workspace() string { return m.workspace }

// Close ends what was begun for a Start that never came. It leaves sandboxes alone.
func (m *Maker) Close() {
	if m != nil && m.close != nil {
		m.close()
	}
}

// Start builds a sandbox. Its errors are a *fault.Error.
func (m *Maker) Start(config Config) (*Sandbox, error) { return m.start(config) }
