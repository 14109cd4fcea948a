// Package backend has the table of the kinds of sandbox, and chooses among them.
//
// To add a kind, write a package below this one whose Kind is a sandbox.Kind, and give it a row in the table.
// Package none is the smallest example. The values of --sandbox, with their help and completion, follow from the table.
package backend

import (
	"slices"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/sandbox/backend/namespaces"
	"github.com/ferry/ferry/internal/sandbox/backend/none"
	"github.com/ferry/ferry/internal/sandbox/backend/pod"
)

// kinds is the table. The first row that serves a request gets it.
var kinds = []kind{
	pod.Kind{},
	namespaces.Kind{},
	container.Kind{},
	none.Kind{},
}

// Names returns the values that --sandbox takes.
func Names() []string {
	names := []string{protocol.Auto}
	for _, k := range kinds {
		names = append(names, k.Names()...)
	}
	return names
}

// RulesOutImage reports whether name, a value of --sandbox, asks for a kind that takes no image.
func RulesOutImage(name string) bool {
	return slices.ContainsFunc(kinds, func(k kind) bool { return k != container.Kind{} && slices.Contains(k.Names(), name) })
}
