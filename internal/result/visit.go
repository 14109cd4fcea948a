package result

import (
	"slices"

	"github.com/ferry/ferry/internal/protocol"
)

// addsNothing reports whether the run is a visit that has left just the result that it began with, which another run still has.
func (r *Result) addsNothing() bool {
	if !r.run.Visit {
		return false
	}
	visited, err := r.home.Find(r.run.From, "")
	if err != nil {
		return false
	}
	before, err := visited.Results()
	if err != nil || len(before) != len(r.Trees) {
		return false
	}
	for i, t := range r.Trees {
		known := slices.Concat(before[i].Refs, before[i].Repeated)
		isNew := func(ref protocol.Ref) bool { return !slices.Contains(known, ref) }
		if !slices.Equal(t.Changes, soundChanges(before[i].Changes)) || slices.ContainsFunc(t.Refs, isNew) || len(t.Notes) > 0 {
			return false
		}
	}
	return true
}
