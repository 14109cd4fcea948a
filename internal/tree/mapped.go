package tree

import (
	"sync"
	"time"

	"github.com/ferry/ferry/internal/object"
)

// A write through a shared mapping moves a file's times only when it makes a
// page fault. Further writes to that page leave the status as it is, so a scan
// must know of which files the status proves nothing.

// A fileSystem says how mapped writes show on one kind of file system.
type fileSystem uint8

const (
	// unknownKind is taken to move the times at the first write to a clean page,
	// and to clean each page within writebackTime.
	unknownKind fileSystem = iota
	// localDisk moves the times at each mapping's first write, and can tell
	// whether a process has a file open for writing.
	localDisk
	// inMemory, as tmpfs, may never move the times for a mapped write.
	inMemory
)

// writebackTime is well over the 35 seconds for which Linux leaves a page dirty.
const writebackTime = 2 * time.Minute

// fileSystems remembers the kind of each device. It is safe for concurrent use.
type fileSystems struct {
	mu    sync.Mutex
	kinds map[uint64]fileSystem
}

// of returns the kind of device, on which the open folder lies.
func (f *fileSystems) of(device uint64, folder int) fileSystem {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind, known := f.kinds[device]
	if !known {
		kind = fileSystemOf(folder)
		f.kinds[device] = kind
	}
	return kind
}

// vet sets Unsure on a regular file whose status has just been taken, and reads
// the file again if an unchanged status does not prove that its ID is right.
func (s *scanner) vet(folder *folderHandle, item *Item, changed bool) {
	doubted := item.Unsure || folder.kind == inMemory
	if !doubted && !changed {
		return
	}
	// This comes before the read: a mapping that is made after it moves the times.
	switch {
	case folder.kind == inMemory:
		item.Unsure = true
	case s.NoWriters:
		item.Unsure = false
	default:
		item.Unsure = mayBeMapped(folder, item)
	}
	if !item.ID.IsZero() && !s.dir.holds(item) {
		item.ID = object.ID{}
		item.Mark = 0
		item.Unsure = true
	}
}

// mayBeMapped reports whether a process could write to the file without moving its times.
func mayBeMapped(folder *folderHandle, item *Item) bool {
	if folder.kind == localDisk {
		if open, known := openForWriting(folder.fd, Base(item.Path)); known {
			return open
		}
	}
	return time.Since(time.Unix(0, item.Stat.Ctime)) < writebackTime
}

// holds reports whether the file has the bytes that its ID names.
func (d *Dir) holds(item *Item) bool {
	content, err := d.Open(item.Path)
	if err != nil {
		return false
	}
	defer content.Close()
	id, err := content.Sum(item.ID.Hash())
	return err == nil && id == item.ID
}
