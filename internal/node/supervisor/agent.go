//go:build linux

package supervisor

import "github.com/ferry/ferry/internal/protocol"

// furnishHome is called once r.box has started, before anything runs in it.
// It returns variables for every command.
func (r *run) furnishHome(trip *protocol.Trip) (env []string, err error) { return nil, nil }

// keepConversation is called when the last command has ended, also by a
// process that recovers the run, and has only r.workspace and r.folder.
func (r *run) keepConversation() error { return nil }
