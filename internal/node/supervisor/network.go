//go:build linux

package supervisor

import (
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/wire"
)

// A door is a sandbox's one way out.
type door struct{}

// showNetwork completes the sandbox's config, and may put files in r.folder.shown().
func (r *run) showNetwork(trip *protocol.Trip, config *sandbox.Config) error { return nil }

// openDoor is called once r.box has started.
func (r *run) openDoor(trip *protocol.Trip) (*door, error) { return &door{}, nil }

// env is what leads a command to the door.
func (d *door) env() []string { return nil }

// forSetup lets packages in, and no key out, until end is called.
func (d *door) forSetup() (env []string, end func()) { return nil, func() {} }

// serve runs beside a client's connection, and returns when session has ended.
func (d *door) serve(session *wire.Session, view protocol.View) {}

// report may be called at any time.
func (d *door) report() protocol.NetworkReport { return protocol.NetworkReport{} }

// close completes the run's attachments.
func (d *door) close() {}
