//go:build linux

package transfer

import (
	"crypto/rand"
	"slices"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
)

// A carry has, for each tree, the content that home has before a capture and after it.
type carry struct {
	basis         string
	before, after []workspace.Brought
}

// carryFrom starts from the last exchange if that is the one that home names, and otherwise from nothing.
func (s *Trees) carryFrom(name string) carry {
	trees := len(s.Workspace.Trees)
	c := carry{before: make([]workspace.Brought, trees), after: make([]workspace.Brought, trees)}
	if name != "" && name == s.brought.Name {
		c.basis = name
		c.before = s.brought.Trees
	}
	return c
}

// label fills in the result's Basis and Brought, and returns what home has once it has read that result.
// The name stays if the content does, so that a look at the edits does not outdate the name that a waiting pull has given.
func (c carry) label(result *protocol.Result) runfolder.Brought {
	sameSize := func(a, b workspace.Brought) bool {
		return len(a.History) == len(b.History) && len(a.Files) == len(b.Files)
	}
	hasContent := slices.ContainsFunc(result.Trees, func(t protocol.TreeResult) bool { return t.PackSize > 0 || len(t.Edits) > 0 })
	result.Basis = c.basis
	result.Brought = c.basis
	if c.basis == "" || hasContent || !slices.EqualFunc(c.before, c.after, sameSize) {
		result.Brought = rand.Text()
	}
	return runfolder.Brought{Name: result.Brought, Trees: c.after}
}
