package watch

import (
	"time"

	"github.com/ferry/ferry/internal/dirwatch"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// A removal is the files that have gone from the checkout, and that the sandbox still has. While more
// are going, the whole checkout may be on its way out, and the sandbox must not be emptied along with it.
type removal struct {
	gone map[string]bool
	// grew is when a scan has last found another file gone.
	grew time.Time
	// lost counts those whose content has not turned up under another name.
	lost int
}

const (
	// fewFiles is how many may go at once without the longer wait.
	fewFiles = 5
	// removalCalm allows for a removal that is busy in .git or in an ignored folder, where no scan sees it.
	removalCalm = 5 * time.Second
)

func isDeletion(c tree.Change) bool { return !c.New.Exists() }

// note takes all the changes that a scan has found.
func (r *removal) note(changes []tree.Change, now time.Time) {
	written := map[object.ID]bool{}
	for _, c := range changes {
		written[c.New.ID] = true
	}
	before := r.gone
	r.gone = map[string]bool{}
	r.lost = 0
	for _, c := range changes {
		if !isDeletion(c) || !c.Old.Mode.IsBlob() {
			continue
		}
		r.gone[c.Path] = true
		if !before[c.Path] {
			r.grew = now
		}
		if !written[c.Old.ID] {
			r.lost++
		}
	}
}

// wait returns how much longer the deletions must wait, which is zero if they may go out.
func (r *removal) wait(now time.Time) time.Duration {
	switch {
	case len(r.gone) == 0:
		return 0
	case r.lost > fewFiles:
		return max(removalCalm-now.Sub(r.grew), 0)
	}
	return max(dirwatch.Gap-now.Sub(r.grew), 0)
}
