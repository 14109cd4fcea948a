package runs

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// Lister returns a function that lists the runs, newest first. One whose record is damaged is listed as failed.
// Each call reads only the records that have changed since the last, and returns the same *Run for the others.
func (h *Home) Lister() func() []*Run {
	type listed struct {
		run  *Run
		file os.FileInfo
	}
	var known map[string]listed
	return func() (list []*Run) {
		found := map[string]listed{}
		for _, id := range state.Names(filepath.Join(h.Dir, "runs")) {
			r := h.run(id)
			file, err := os.Lstat(r.Path("record"))
			if !state.IsKey(id) || err != nil {
				continue
			}
			if last, ok := known[id]; ok && os.SameFile(last.file, file) && last.file.ModTime().Equal(file.ModTime()) {
				r = last.run
			} else if err := r.load(); err != nil {
				r.damaged = true
				_ = r.Apply(Unreadable{fault.From(err, fault.Transfer)}) // it is allowed in every state
			}
			found[id] = listed{r, file}
			list = append(list, r)
		}
		known = found
		slices.SortFunc(list, func(a, b *Run) int { return b.Started.Compare(a.Started) })
		return list
	}
}
