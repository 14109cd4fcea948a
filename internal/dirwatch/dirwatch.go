// Package dirwatch tells when a tree is worth scanning again, and which part of it. Both ends of a watch use it.
//
// File events only narrow a scan, by marking what they name in the tree's stat cache. Events can be lost, and some
// writes make none, so every so often a scan looks at the whole tree whatever the events say.
package dirwatch

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/ferry/ferry/internal/tree"
)

const (
	// mostNamed is how many paths the events may name before it is cheaper to look at all of them.
	mostNamed = 4096
	// mostOpen is the size of the largest tree that is watched by kqueue, which keeps every file open.
	mostOpen = 2000
)

// A Watcher follows the events of one tree. It is not safe for concurrent use.
type Watcher struct {
	root string
	bell Bell
	// events is nil if the tree is polled, and then noEvents says why.
	events   *fsnotify.Watcher
	noEvents error
	// watched has the inode of each folder whose events come.
	watched map[string]uint64
	// marked says that the cache has marks which no scan has seen, and wholeDue that the next scan must look at everything.
	marked, wholeDue bool
	// lastScan and lastWhole are when the last scan, and the last whole one, began.
	lastScan, lastWhole time.Time
	size                int

	mu sync.Mutex
	// named has what has happened to each name since it was last marked, and flooded says that some of that is unknown.
	named   map[string]fsnotify.Op
	flooded bool
}

// New returns a Watcher that rings bell at each event. It watches no folder until Scanned has shown it which belong to the tree.
func New(root string, bell Bell) *Watcher {
	w := &Watcher{root: root, bell: bell, watched: map[string]uint64{}, named: map[string]fsnotify.Op{}, wholeDue: true}
	if w.events, w.noEvents = fsnotify.NewWatcher(); w.noEvents == nil {
		go w.listen(w.events)
	}
	return w
}

// Close ends the events.
func (w *Watcher) Close() {
	if w.events != nil {
		_ = w.events.Close()
		w.events = nil
	}
}

// Polls returns why the tree has no events, or nil if it has.
func (w *Watcher) Polls() error { return w.noEvents }

func (w *Watcher) listen(events *fsnotify.Watcher) {
	for {
		select {
		case event, open := <-events.Events:
			if !open {
				return
			}
			w.note(event)
		case _, open := <-events.Errors:
			if !open {
				return
			}
			w.note(fsnotify.Event{})
		}
		w.bell.Ring()
	}
}

// note remembers an event. One that names nothing in the tree could mean anything.
func (w *Watcher) note(event fsnotify.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if name, inside := strings.CutPrefix(event.Name, w.root+"/"); inside && len(w.named) < mostNamed {
		w.named[name] |= event.Op
	} else if event.Op != fsnotify.Chmod {
		w.flooded = true
	}
}

// NextWhole returns when a whole scan is due. Its cost grows with the tree, so the wait does too.
func (w *Watcher) NextWhole() time.Time {
	wait := 5*time.Second + time.Duration(w.size)*2*time.Millisecond
	if w.events == nil {
		wait = time.Second + time.Duration(w.size)*200*time.Microsecond
	}
	return w.lastWhole.Add(wait)
}

// DoubtAll makes the next scan a whole one.
func (w *Watcher) DoubtAll() { w.wholeDue = true }

// Stale marks in cache what the events have named, and reports whether a scan could find something new.
func (w *Watcher) Stale(cache *tree.Item) bool {
	w.mu.Lock()
	named, flooded := w.named, w.flooded
	w.named = map[string]fsnotify.Op{}
	w.flooded = false
	w.mu.Unlock()
	if flooded {
		w.unwatch(func(string) bool { return true })
	}
	w.wholeDue = w.wholeDue || flooded || cache == nil || time.Now().After(w.NextWhole())
	for name, op := range named {
		w.mark(cache, name, op)
	}
	return w.marked || w.wholeDue
}

func (w *Watcher) mark(cache *tree.Item, name string, op fsnotify.Op) {
	replaced := op.Has(fsnotify.Create | fsnotify.Remove | fsnotify.Rename)
	if _, isWatched := w.watched[name+"/"]; isWatched && replaced {
		w.unwatch(func(folder string) bool { return strings.HasPrefix(folder, name+"/") })
	}
	file, folder := cache.Find(name), cache.Find(name+"/")
	if file != nil && !file.Taken && !replaced && tree.Base(name) != ".gitignore" {
		return // such as an ignored log
	}
	if folder != nil {
		folder.Listed = false
		w.wholeDue = w.wholeDue || replaced && len(folder.Items) > 0
	}
	w.Touch(cache, name)
}

// Touch makes the next scan look at path. Whoever writes to the tree calls it, and does not rely on the write's event.
func (w *Watcher) Touch(cache *tree.Item, path string) {
	w.marked = true
	if file := cache.Find(strings.TrimSuffix(path, "/")); file != nil {
		file.Stat.Ctime = 0
	}
	for ; path != ""; path = tree.Parent(path) {
		if folder := cache.Find(tree.Parent(path)); folder != nil {
			folder.Listed = false
		}
	}
}

// Prepare readies cache for a scan. It reports whether that scan may trust all that is not marked, as ScanOptions.Unchanged does.
func (w *Watcher) Prepare(cache *tree.Item) (narrow bool) {
	w.Stale(cache)
	if cache != nil && !w.lastScan.IsZero() {
		doubtRecent(cache, w.lastScan)
	}
	w.lastScan = time.Now()
	narrow = !w.wholeDue && w.events != nil
	if !narrow {
		w.lastWhole = w.lastScan
	}
	w.marked = false
	w.wholeDue = false
	return narrow
}

// doubtRecent forgets each status that is as recent as a scan, since its file could change again and keep it.
func doubtRecent(folder *tree.Item, scan time.Time) {
	for i := range folder.Items {
		doubtRecent(&folder.Items[i], scan)
	}
	if tree.TooRecent(folder.Stat.Ctime, scan) {
		folder.Stat.Ctime = 0
	}
}

// Scanned watches the folders that a scan has entered, and no others.
func (w *Watcher) Scanned(cache *tree.Item) {
	folders := make(map[string]uint64, len(w.watched))
	w.size = listFolders(cache, folders)
	if w.events == nil {
		return
	}
	if runtime.GOOS != "linux" && w.size > mostOpen {
		w.giveUp(errors.New("this system would keep every file open to watch it"))
		return
	}
	// A folder that has moved keeps its watch, under the old name. So that goes first.
	w.unwatch(func(folder string) bool {
		inode, stays := folders[folder]
		return !stays || inode != w.watched[folder]
	})
	for folder, inode := range folders {
		if _, isWatched := w.watched[folder]; isWatched {
			continue
		}
		switch err := w.events.Add(filepath.Join(w.root, folder)); {
		case errors.Is(err, syscall.ENOSPC):
			w.giveUp(errors.New("the limit fs.inotify.max_user_watches is reached"))
			return
		case err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission):
			w.giveUp(fmt.Errorf("a folder cannot be watched: %w", err))
			return
		}
		w.watched[folder] = inode
		// What was written there between the scan and now has made no event.
		w.wholeDue = true
		w.bell.Ring()
	}
}

// listFolders adds the folders that a scan has entered to inodes, and counts the names in them.
func listFolders(folder *tree.Item, inodes map[string]uint64) (names int) {
	inodes[folder.Path] = folder.Stat.Ino
	for i := range folder.Items {
		if item := &folder.Items[i]; item.Listed {
			names += listFolders(item, inodes)
		}
	}
	return names + len(folder.Items)
}

func (w *Watcher) unwatch(isStale func(folder string) bool) {
	for folder := range w.watched {
		if isStale(folder) {
			_ = w.events.Remove(filepath.Join(w.root, folder)) // the watch of a deleted folder has gone with it
			delete(w.watched, folder)
		}
	}
}

func (w *Watcher) giveUp(why error) {
	w.Close()
	w.noEvents = why
	clear(w.watched)
}
