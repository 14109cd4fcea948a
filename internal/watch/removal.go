package watch

import (
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/dirwatch"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// A removal is the files that have gone from the checkout, and that the sandbox still has. While more
// are going, the whole checkout may be on its way out, and the sandbox must not be emptied along with it.
type removal struct {
	gone map[string]bool
	// names is the last count of the checkout's names, or zero.
	names int
	// grew is when another file or name was last found gone.
	grew time.Time
	// lost counts those whose content has not turned up under another name.
	lost int
}

const (
	// fewFiles is how many may go at once without the longer wait.
	fewFiles = 5
	// removalCalm is that longer wait.
	removalCalm = 5 * time.Second
	// countedDepth reaches the folders of .git/objects, and the packages in a folder of dependencies.
	countedDepth = 3
)

func isDeletion(c tree.Change) bool { return !c.New.Exists() }

// note takes all the changes that a scan of root has found.
func (r *removal) note(root string, changes []tree.Change, now time.Time) {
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
	// A removal may be busy for long in .git or in an ignored folder, where no scan sees it.
	counted := r.names
	r.names = 0
	if r.lost > fewFiles {
		r.names = countNames(root, countedDepth)
		if r.names < counted {
			r.grew = now
		}
	}
}

// countNames counts what lies in folder, down to that depth. It follows no symlink.
func countNames(folder string, depth int) int {
	entries, _ := os.ReadDir(folder) // one that has gone has no names
	count := len(entries)
	for _, entry := range entries {
		if entry.IsDir() && depth > 1 {
			count += countNames(filepath.Join(folder, entry.Name()), depth-1)
		}
	}
	return count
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
