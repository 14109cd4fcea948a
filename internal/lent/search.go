//go:build linux

package lent

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

const (
	// mostWatched is how many ordinary files of a folder have their status checked at every search.
	// Writing to a file in place leaves its folder's status alone, so the rest wait for a sweep.
	mostWatched = 1000
	// sweepPeriod is the longest time between two searches that check the status of every file.
	sweepPeriod = 15 * time.Minute
	// mostDownloaded is how many folders the searched levels of a Downloaded folder may have.
	mostDownloaded = 64
)

// memory has what is known of each Folder, by its key.
type memory map[string]*record

// A record is what the last search has learnt of a Folder.
type record struct {
	Listings []listing
	// Swept is when the status of every file was last checked.
	Swept time.Time
	// Repositories are the findings that follow from those in Listings.
	Repositories []Finding
}

// Search returns what must be kept from the command in folders, sorted by path.
// It remembers what it learns in memoryFile, unless that is "".
func Search(folders []Folder, memoryFile string) ([]Finding, error) {
	return searchAt(time.Now(), folders, memoryFile)
}

func searchAt(now time.Time, folders []Folder, memoryFile string) ([]Finding, error) {
	if len(folders) == 0 {
		return nil, nil
	}
	known, _ := state.Load[memory](memoryFile) // without it, all is read again
	records := make([]*record, len(folders))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, folder := range folders {
		group.Go(func() (err error) {
			records[i], err = folder.search(known[folder.key()], now)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	learnt := memory{}
	changed := false
	var findings []Finding
	for i, folder := range folders {
		key := folder.key()
		learnt[key] = records[i]
		changed = changed || records[i] != known[key]
		findings = append(findings, records[i].findings()...)
	}
	if changed && memoryFile != "" {
		_ = state.Save(memoryFile, &learnt, state.Disposable) // the next search takes longer
	}
	// One folder may lie in another.
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(findings, func(a, b Finding) bool { return a.Path == b.Path }), nil
}

// key differs whenever a verdict could.
func (f Folder) key() string {
	return state.Key(f.Path, f.As, fmt.Sprintf("%d %d %q %q %q", secret.Version, f.Kind, f.Withhold, f.Allow, f.Skip))
}

func (r *record) findings() (findings []Finding) {
	for _, l := range r.Listings {
		for _, f := range l.Files {
			if f.Finding != nil {
				findings = append(findings, *f.Finding)
			}
		}
	}
	return append(findings, r.Repositories...)
}

// search returns last itself if nothing has changed. last may be nil.
func (f Folder) search(last *record, now time.Time) (*record, error) {
	root, err := unix.Open(f.Path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if isOutOfReach(err) {
		return &record{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	defer unix.Close(root)
	if last == nil {
		last = &record{}
	}
	sweep := now.Sub(last.Swept).Abs() > sweepPeriod
	w := newWalk(f, root, now)
	if !sweep && w.allStand(last.Listings) {
		return last, nil
	}
	next := &record{Swept: last.Swept}
	if sweep {
		next.Swept = now
	}
	if next.Listings, err = w.listAll(last.Listings, sweep); err != nil {
		return nil, err
	}
	limitWatched(next.Listings)
	next.Repositories = w.repositoriesOf(next.findings())
	return next, nil
}

// limitWatched forgets the ordinary files if there are too many: first the installed ones, then the others too.
func limitWatched(listings []listing) {
	for _, least := range []interest{edited, suspect} {
		count := 0
		for _, l := range listings {
			count += len(l.Files)
		}
		if count <= mostWatched {
			return
		}
		for i := range listings {
			listings[i].Files = slices.DeleteFunc(listings[i].Files, func(f file) bool { return f.Interest < least })
		}
	}
}

func (f Folder) absolute(name string) string { return filepath.Join(f.Path, name) }
