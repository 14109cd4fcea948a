package result

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/runs"
)

// tellOfSeries names the runs that have what watches have taken out of this run's result. Each
// watch makes one, and deletes it again if its landings cancel out.
func (r *Result) tellOfSeries() {
	run := r.run
	later := r.home.Catalog().Where(func(s runs.Summary) bool { return s.Dir == run.Dir && s.Started >= run.Started.UnixNano() })
	var ids []string
	for _, other := range slices.Backward(later) {
		if other.Session.Watch && other.Session.PulledFrom == run.ID && other.State != runs.Held {
			ids = append(ids, other.ID)
		}
	}
	if len(ids) > 0 {
		r.Notice("what `ferry watch` has landed of %s is not in this result, but in run %s", run.Title(), strings.Join(ids, " and run "))
	}
}
