package top

import (
	"cmp"
	"slices"
	"time"

	"github.com/ferry/ferry"
)

// recent is how long before the view opened a run may have ended and still be listed.
const recent = time.Hour

// A board is the list of runs, with the selected one.
type board struct {
	// known has every run in the scope, and rows those that are listed, in their order.
	known, rows []*ferry.Result
	// all lists every run. Otherwise those that were over before since are left out, unless they are held.
	all   bool
	since time.Time
	// listed has the ids of the runs that have been listed in their own right. They stay, so that no row goes from under the user.
	listed map[string]bool
	// selected is the id of the selected run, or "" if there is no row.
	selected string
}

// update takes the runs as they are now. The selection stays with its run, or takes the row of one that is gone.
func (b *board) update(runs []*ferry.Result) {
	row := b.index()
	b.known = runs
	b.rows = nil
	for _, r := range runs {
		if statusOf(r) != past || r.EndedAt != nil && r.EndedAt.After(b.since) {
			b.listed[r.ID] = true
		}
		if b.all || b.listed[r.ID] {
			b.rows = append(b.rows, r)
		}
	}
	slices.SortFunc(b.rows, func(x, y *ferry.Result) int {
		return cmp.Or(cmp.Compare(statusOf(x), statusOf(y)), y.StartedAt.Compare(x.StartedAt), cmp.Compare(x.ID, y.ID))
	})
	if b.index() < 0 {
		b.selectRow(row)
	}
}

func (b *board) indexOf(id string) int {
	return slices.IndexFunc(b.rows, func(r *ferry.Result) bool { return r.ID == id })
}

// index is the row of the selected run, or -1.
func (b *board) index() int { return b.indexOf(b.selected) }

// current returns the selected run, or nil.
func (b *board) current() *ferry.Result {
	if i := b.index(); i >= 0 {
		return b.rows[i]
	}
	return nil
}

// selectRow selects the row that is nearest to i.
func (b *board) selectRow(i int) {
	b.selected = ""
	if len(b.rows) > 0 {
		b.selected = b.rows[min(max(i, 0), len(b.rows)-1)].ID
	}
}

// selectNeedy selects the next run that needs the user, or else the first row, which needs them most.
func (b *board) selectNeedy() {
	next := b.index() + 1
	if next >= len(b.rows) || !needsUser(b.rows[next]) {
		next = 0
	}
	b.selectRow(next)
}

func (b *board) toggleAll() {
	b.all = !b.all
	b.update(b.known)
}
