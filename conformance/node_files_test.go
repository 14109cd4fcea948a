//go:build linux

package conformance

import "path/filepath"

// Globs for what a node keeps in its state folder.
const (
	everyRun       = "node/runs/*"
	everyStore     = "node/stores/*/*"
	everyWorkspace = everyStore + "/workspaces/*/*"
)

// globOnNode lists the paths in the node's state that match a glob.
// A wrong glob matches nothing too, so a test that wants no match uses one of the methods below.
func (w *world) globOnNode(glob string) []string {
	w.Helper()
	paths, err := filepath.Glob(filepath.Join(w.nodeDir, glob))
	w.check(err)
	return paths
}

// clearsOnNode wants glob to match something before do, and nothing after it.
func (w *world) clearsOnNode(glob string, do func()) {
	w.Helper()
	if len(w.globOnNode(glob)) == 0 {
		w.Fatalf("the node has no %s to begin with", glob)
	}
	do()
	if left := w.globOnNode(glob); len(left) > 0 {
		w.Errorf("the node still has %q", left)
	}
}

// firstTravelsIn wants the node to have no store before do, and one after it.
func (w *world) firstTravelsIn(do func()) {
	w.Helper()
	const anyStore = "node/stores/*"
	if stores := w.globOnNode(anyStore); len(stores) > 0 {
		w.Errorf("an earlier transfer has begun: %q", stores)
	}
	do()
	if len(w.globOnNode(anyStore)) == 0 {
		w.Errorf("the node has no %s after a trip", anyStore)
	}
}
