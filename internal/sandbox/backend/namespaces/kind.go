// Package namespaces is the built-in sandbox, which is made of Linux namespaces and needs nothing installed.
//
// It starts this program again, as init, in new namespaces. Meanwhile it plans the sandbox's mounts. Init gets that
// plan, builds the file tree, gives up every privilege, and stays on as process 1. The sandbox ends when it is closed,
// or with the process that started it. If any step fails there is no sandbox, never a weaker one.
package namespaces

import "github.com/ferry/ferry/internal/protocol"

// Kind is the sandbox.Kind of this package.
type Kind struct{}

// Names returns the values of --sandbox that ask for this kind.
func (Kind) Names() []string { return []string{protocol.Namespaces} }
