package workspace

import "github.com/ferry/ferry/internal/node/warm"

// Retire keeps every later run out of the workspace, because its commands are to get rights that the pool's
// runs lack. Nothing need be stored: Begin has removed the ledger, only Release writes another, and a capture
// for a supervisor that has died discards the workspace.
func (w *Workspace) Retire() {
	w.Bar(warm.Widened)
	w.unfit.Store(true)
}
