//go:build !linux

package backend

// Only Linux runs sandboxes. Elsewhere ferry needs no more of a kind than its names, to ask a node for it.
type kind interface{ Names() []string }
