//go:build linux

package lent

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

const (
	// mostWatched is how many ordinary files of a folder have their status checked at every search.
	// Writing to a file in place leaves its folder's status alone, so the rest wait for a sweep.
	mostWatched = 1000
	// sweepPeriod is the longest time between two searches that check the status of every file.
	sweepPeriod = time.Hour
	// mostDownloaded is how many folders the searched levels of a Downloaded folder may have.
	mostDownloaded = 64
)

// memory has what is known of each Folder, by its key.
type memory map[string]*record

// A record is what the last search has learnt of a Folder.
type record struct {
	Folder   Folder
	Listings []listing
	// Swept is when the status of every file was last checked.
	Swept time.Time
	// Repositories are the findings that follow from those in Listings.
	Repositories []Finding
}

// Begin returns the Search of one run, which remembers what it learns in memoryFile unless that is "".
// The folders of the last one are looked at again at once, while the caller finds out what it will lend.
func Begin(memoryFile string) Search { return beginAt(time.Now(), memoryFile) }

// A searcher is the state of one Search.
type searcher struct {
	now        time.Time
	memoryFile string
	known      memory
	// begun has, by key, what waits for the search of a known folder.
	begun map[string]func() (*record, error)
}

func beginAt(now time.Time, memoryFile string) Search {
	recall := sync.OnceValue(func() *searcher {
		s := &searcher{now: now, memoryFile: memoryFile, begun: map[string]func() (*record, error){}}
		s.known, _ = state.Load[memory](memoryFile) // without it, all is read again
		for key, last := range s.known {
			if key == last.Folder.key() {
				s.begun[key] = s.begin(last.Folder, last)
			}
		}
		return s
	})
	go recall()
	return func(folders []Folder) ([]Finding, error) { return recall().search(folders) }
}

func (s *searcher) begin(folder Folder, last *record) func() (*record, error) {
	wait := sync.OnceValues(func() (*record, error) { return folder.search(last, s.now) })
	go wait()
	return wait
}

func (s *searcher) search(folders []Folder) (findings []Finding, err error) {
	for _, folder := range folders {
		if key := folder.key(); s.begun[key] == nil {
			s.begun[key] = s.begin(folder, nil)
		}
	}
	learnt := memory{}
	for _, folder := range folders {
		key := folder.key()
		if learnt[key], err = s.begun[key](); err != nil {
			return nil, err
		}
		findings = append(findings, learnt[key].findings()...)
	}
	if s.memoryFile != "" && !maps.Equal(learnt, s.known) {
		_ = state.Save(s.memoryFile, &learnt, state.Disposable) // the next search takes longer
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
		return &record{Folder: f}, nil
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
	next := &record{Folder: f, Swept: last.Swept}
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
