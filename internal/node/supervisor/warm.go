//go:build linux

package supervisor

import (
	"github.com/ferry/ferry/internal/node/warm"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

// inherited lists the folders that the sandbox shows over the layers of a seed.
func (r *run) inherited() (folders []sandbox.Inherited) {
	for _, overlay := range r.trees.Overlays() {
		folders = append(folders, sandbox.Inherited(overlay))
	}
	return folders
}

// noteJob bars the workspace from seeding others, if a job may bring in what the run's rights do not show.
func (r *run) noteJob(command protocol.Command) {
	if command.User != "" && command.User != r.request.Start.Sandbox.User {
		r.trees.Workspace.Retire() // another user may have rights that the pool's runs lack
	}
	if bringsMore(command, r.live.isSession()) {
		r.trees.Workspace.Bar(warm.Entered)
	}
}

// bringsMore is false for a copy out, and for a session's plain commands, which are to it what its one command is to a run.
func bringsMore(command protocol.Command, inSession bool) bool {
	if len(command.Args) > 1 && command.Args[0] == protocol.Program {
		return command.Args[1] != protocol.PackVerb && command.Args[1] != protocol.ReadVerb
	}
	return !inSession || len(command.Env) > 0 || command.Terminal[0]
}
