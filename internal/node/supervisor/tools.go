//go:build linux

package supervisor

import (
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

// lend completes the sandbox's config. The trees are added, and not filled yet.
func (r *run) lend(trip *protocol.Trip, config *sandbox.Config) error { return nil }

// equip is called when the trees are filled and r.box has started, before anything runs in it.
func (r *run) equip(trip *protocol.Trip) error { return nil }

// setupDue reports whether the trip's set-up must run. done is called if it then succeeds.
func (r *run) setupDue(trip *protocol.Trip) (due bool, done func() error) {
	return trip.Tools.Setup != "", func() error { return nil }
}

// toolsReport is called when the command has ended.
func (r *run) toolsReport(ending protocol.Ending) protocol.ToolsReport { return protocol.ToolsReport{} }
