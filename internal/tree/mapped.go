package tree

import (
	"sync"
	"time"

	"github.com/ferry/ferry/internal/object"
)

// A write through a shared memory mapping updates a file's times only when it causes a page fault. Further writes
// to that page leave the status unchanged. So a scan must know for which files an unchanged status proves nothing.

// A fileSystem says how mapped writes show on one kind of file system.
type fileSystem uint8

const (
	// unknownKind is assumed to update the times at the first write to a clean page, and to write each dirty page
	// back within writebackTime.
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

// of returns the kind of file system on device. folder is an open folder on that device.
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

// checkMapped sets Unsure on a regular file whose status has just been read. If an unchanged status does not prove that
// the file's ID is still right, it hashes the file again.
func (s *scanner) checkMapped(folder *folderHandle, item *Item, changed bool) {
	doubted := item.Unsure || folder.kind == inMemory
	if !doubted && !changed {
		return
	}
	// Unsure is decided before the file is read, because a mapping that is made after the read updates the times.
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
