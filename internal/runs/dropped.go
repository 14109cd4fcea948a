package runs

import (
	"path/filepath"

	"github.com/ferry/ferry/internal/state"
)

// Dropped lists the runs that were dropped or cleaned up, and whose nodes may not have heard of it.
func (h *Home) Dropped() (ids []string) {
	for _, id := range state.Names(filepath.Join(h.Dir, "runs")) {
		if state.Exists(h.run(id).Path("dropped")) {
			ids = append(ids, id)
		}
	}
	return ids
}
