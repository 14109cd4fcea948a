// Package container runs commands in a container of Docker or Podman.
//
// The engine starts init, which connects back through a socket in a mounted folder. Usually the node calls the
// engine itself. If the engine cannot see the node's folders, the node runs in a container too, and home starts
// the command's container for it.
package container

import "github.com/ferry/ferry/internal/protocol"

// Kind is the sandbox.Kind of this package.
type Kind struct{}

// Names returns the values of --sandbox that ask for this kind.
func (Kind) Names() []string { return []string{protocol.Docker, protocol.Podman} }
