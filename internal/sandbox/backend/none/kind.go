// Package none is --sandbox none, which contains nothing.
//
// Init is a plain child of the supervisor, and still finds and ends every process that a command starts.
// Nothing can be mounted at its usual path, so symlinks stand in for mounts, and usual paths are rewritten.
package none

import "github.com/ferry/ferry/internal/protocol"

// Kind is the sandbox.Kind of this package.
type Kind struct{}

// Names returns the values of --sandbox that ask for this kind.
func (Kind) Names() []string { return []string{protocol.NoSandbox} }
