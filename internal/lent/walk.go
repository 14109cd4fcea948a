//go:build linux

package lent

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A listing is what is known of one folder in a Folder.
type listing struct {
	// Path is relative to the Folder, whose own is ".".
	Path   string
	Status status
	// Judged is a time of change. Every file that last changed no later than that has been judged.
	Judged int64
	// Files are those whose status is checked at every search.
	Files []file
}

type file struct {
	Name     string
	Status   status
	Interest interest
	Finding  *Finding
}

// A status tells whether something has changed. No program can set the time of change back.
type status struct {
	Inode uint64
	// Changed is in nanoseconds. It is 0 if it was so recent that another change could get the same time.
	Changed int64
}

// interest says how likely a file is to gain a secret, and so how long it stays watched when there are too many.
type interest uint8

const (
	installed interest = iota // it is as a package manager left it
	edited                    // somebody has added or changed it
	always                    // it holds a secret, or is named as secrets or settings are
)

// A walk is one search of one Folder.
type walk struct {
	Folder
	root int
	now  time.Time
	// judge is made only once a file has changed.
	judge func() *judge
}

func newWalk(folder Folder, root int, now time.Time) *walk {
	return &walk{Folder: folder, root: root, now: now, judge: sync.OnceValue(func() *judge { return newJudge(folder) })}
}

// isOutOfReach reports whether err says that the command could not read the path either.
func isOutOfReach(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// settled returns the latest time of change that is safe to remember. The clock of the file system that stat is from
// moves in ticks, so a more recent time could also be given to a change that is yet to come.
func (w *walk) settled(stat *unix.Stat_t) int64 {
	tick := 20 * time.Millisecond
	if stat.Ctim.Nsec == 0 {
		tick = 2 * time.Second
	}
	return w.now.Add(-tick).UnixNano()
}

func (w *walk) statusOf(stat *unix.Stat_t) status {
	if stat.Ctim.Nano() > w.settled(stat) {
		return status{Inode: stat.Ino}
	}
	return status{stat.Ino, stat.Ctim.Nano()}
}

// has reports whether name still has the status that is known.
func (w *walk) has(name string, known status) bool {
	var stat unix.Stat_t
	return unix.Fstatat(w.root, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && known == status{stat.Ino, stat.Ctim.Nano()}
}

// unchanged reports whether a folder and its watched files are as they were.
func (w *walk) unchanged(l listing) bool {
	return w.has(l.Path, l.Status) && !slices.ContainsFunc(l.Files, func(f file) bool { return !w.has(l.Path+"/"+f.Name, f.Status) })
}

// allUnchanged checks every listing, several at a time. It is all that a warm trip pays for.
func (w *walk) allUnchanged(listings []listing) bool {
	const share = 256
	var changed atomic.Bool
	var group sync.WaitGroup
	for part := range slices.Chunk(listings, share) {
		group.Go(func() {
			if slices.ContainsFunc(part, func(l listing) bool { return !w.unchanged(l) }) {
				changed.Store(true)
			}
		})
	}
	group.Wait()
	return !changed.Load()
}

// listAll lists the whole Folder, level by level. Unless it is to sweep, it reads only the folders that have changed
// since last.
func (w *walk) listAll(last []listing, sweep bool) (all []listing, err error) {
	known := map[string]listing{}
	children := map[string][]string{}
	for _, l := range last {
		known[l.Path] = l
		if l.Path != "." {
			children[path.Dir(l.Path)] = append(children[path.Dir(l.Path)], l.Path)
		}
	}
	for level := []string{"."}; len(level) > 0 && (w.Kind == Own || len(all)+len(level) <= mostDownloaded); {
		listings := make([]listing, len(level))
		below := make([][]string, len(level))
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i, name := range level {
			group.Go(func() (err error) {
				// A Downloaded folder is always read, since the folders below its last level are not on record.
				if old, ok := known[name]; ok && !sweep && w.Kind == Own && w.unchanged(old) {
					listings[i] = old
					below[i] = children[name]
					return nil
				}
				listings[i], below[i], err = w.list(name, known[name])
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		all = append(all, listings...)
		level = slices.Concat(below...)
	}
	return all, nil
}

// An entry is a regular file as it is now. Its name is relative to the Folder.
type entry struct {
	name string
	stat unix.Stat_t
}

// list reads one folder, and judges those of its files that have changed since last.
func (w *walk) list(name string, last listing) (next listing, folders []string, err error) {
	next.Path = name
	var stat unix.Stat_t
	var files []entry
	if err = unix.Fstatat(w.root, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err == nil {
		next.Status = w.statusOf(&stat)
		files, folders, err = w.read(name)
	}
	if isOutOfReach(err) {
		return next, nil, nil
	} else if err != nil {
		return next, nil, fmt.Errorf("%s: %w", w.absolute(name), err)
	}
	if last.Status.Inode != stat.Ino {
		last = listing{}
	}
	watched := map[string]file{}
	for _, f := range last.Files {
		watched[f.Name] = f
	}
	oldest := int64(math.MaxInt64)
	for _, e := range files {
		oldest = min(oldest, e.stat.Ctim.Nano())
		next.Judged = max(next.Judged, min(e.stat.Ctim.Nano(), w.settled(&e.stat)))
	}
	for _, e := range files {
		f, isWatched := watched[path.Base(e.name)]
		switch {
		case isWatched && f.Status == status{e.stat.Ino, e.stat.Ctim.Nano()}:
		// It has not changed, so its verdict holds.
		case !isWatched && e.stat.Ctim.Nano() <= last.Judged && !w.judge().isAlwaysWatched(e.name):
			continue // it was found harmless, and there were too many to watch it
		default:
			f = file{Name: path.Base(e.name), Status: w.statusOf(&e.stat)}
			if f.Interest, f.Finding, err = w.judge().decide(e, oldest); err != nil {
				return next, nil, err
			}
		}
		next.Files = append(next.Files, f)
	}
	return next, folders, nil
}

// read returns the files and folders in a folder. A symlink is neither: inside, it leads to what the sandbox shows.
func (w *walk) read(name string) (files []entry, folders []string, err error) {
	fd, err := unix.Openat(w.root, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	folder := os.NewFile(uintptr(fd), w.absolute(name))
	defer folder.Close()
	entries, err := folder.ReadDir(-1)
	if err != nil {
		return nil, nil, err
	}
	for _, found := range entries {
		e := entry{name: path.Join(name, found.Name())}
		switch {
		case path.Base(name) == ".git" && found.Name() == "objects":
		case len(w.Skip) > 0 && slices.Contains(w.Skip, w.absolute(e.name)):
		case found.IsDir():
			folders = append(folders, e.name)
		case found.Type().IsRegular() && (w.Kind == Own || w.judge().isSuspect(e.name)):
			if err := unix.Fstatat(fd, found.Name(), &e.stat, unix.AT_SYMLINK_NOFOLLOW); err == nil {
				files = append(files, e)
			} else if !isOutOfReach(err) {
				return nil, nil, err
			}
		}
	}
	return files, folders, nil
}
