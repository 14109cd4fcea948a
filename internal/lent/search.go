//go:build linux

package lent

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/state"
)

const (
	// mostWatched is how many files of a folder have their status checked at every search, beside those
	// that always do. Checking more would slow every trip, so the rest wait for a sweep.
	mostWatched = 1000
	// sweepPeriod is the longest time between two searches that check the status of every file.
	sweepPeriod = time.Hour
	// mostDownloaded is how many folders the searched levels of a Downloaded folder may have.
	mostDownloaded = 64
)

// Begin returns the Search of one run. It starts at once on the folders in memory's RecentFile,
// while the caller is still finding out what it will lend.
func Begin(memory Memory) Search { return beginAt(time.Now(), memory) }

// A searcher is the state of one Search.
type searcher struct {
	now    time.Time
	memory Memory
	recent []Folder
	// begun has, by key, a function that waits for the search of a folder.
	begun map[string]func() (*record, error)
}

func beginAt(now time.Time, memory Memory) Search {
	start := sync.OnceValue(func() *searcher {
		s := &searcher{now: now, memory: memory, begun: map[string]func() (*record, error){}}
		s.recent, _ = state.Load[[]Folder](memory.RecentFile) // without it, the search only starts later
		s.begin(s.recent)
		return s
	})
	go start()
	return func(folders []Folder) ([]Finding, error) { return start().search(folders) }
}

// begin starts on those of folders that have not been begun.
func (s *searcher) begin(folders []Folder) {
	for _, folder := range folders {
		if key := folder.key(); s.begun[key] == nil {
			wait := sync.OnceValues(func() (*record, error) { return s.update(folder) })
			s.begun[key] = wait
			go func() { _, _ = wait() }() // search asks again for what this finds
		}
	}
}

// update brings the record of a folder up to date, and returns it.
func (s *searcher) update(folder Folder) (*record, error) {
	last := s.memory.load(folder)
	sweep := s.memory.Sweep || last == nil || s.now.Sub(last.Swept).Abs() > sweepPeriod
	next, err := folder.search(last, s.now, sweep)
	if err == nil && next != last {
		s.memory.save(next)
	}
	return next, err
}

func (s *searcher) search(folders []Folder) (findings []Finding, err error) {
	s.begin(folders)
	for _, folder := range folders {
		found, err := s.begun[folder.key()]()
		if err != nil {
			return nil, err
		}
		findings = append(findings, found.findings()...)
	}
	if s.memory.RecentFile != "" && !slices.EqualFunc(folders, s.recent, func(a, b Folder) bool { return a.key() == b.key() }) {
		_ = state.Save(s.memory.RecentFile, &folders, state.Disposable) // if it fails, the next search starts later
	}
	// One folder may lie in another.
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(findings, func(a, b Finding) bool { return a.Path == b.Path }), nil
}

// search returns the folder's record, which is last itself if nothing has changed. last may be nil only in a sweep.
func (f Folder) search(last *record, now time.Time, sweep bool) (*record, error) {
	root, err := unix.Open(f.Path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if isOutOfReach(err) {
		return &record{Folder: f}, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	defer func() { _ = unix.Close(root) }()
	if last == nil {
		last = &record{}
	}
	w := newWalk(f, root, now)
	if !sweep && w.allUnchanged(last.Listings) {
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

// limitWatched stops watching ordinary files if there are too many: first the installed ones, then the edited ones too.
func limitWatched(listings []listing) {
	for _, least := range []interest{edited, always} {
		count := 0
		for _, l := range listings {
			for _, f := range l.Files {
				if f.Interest != always {
					count++
				}
			}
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
