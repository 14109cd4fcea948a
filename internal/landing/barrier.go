package landing

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/disk"
	"github.com/ferry/ferry/internal/tree"
)

// bulkSync is the number of files from which one flush of their whole
// filesystem beats a flush of each. Below it, a small landing does not wait
// for what other programs have written.
const bulkSync = 64

// A dirty is a file or folder to be flushed: a path below root, or else an
// absolute one.
type dirty struct {
	root folder
	path string
}

func outside(path string) dirty { return dirty{noFolder, path} }

func (c *Checkout) inside(path string) dirty { return dirty{c.root, path} }

func (d dirty) open() (fd int, err error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
	switch {
	case filepath.IsAbs(d.path):
		return openAt(unix.AT_FDCWD, d.path, flags, 0)
	case tree.Base(d.path) != "" && !isFolderPath(d.path):
		err = d.root.at(d.path, func(p place) error {
			fd, err = openAt(int(p.in), p.name, flags|unix.O_NOFOLLOW, 0)
			return err
		})
		return fd, err
	}
	dir, err := d.root.descend(d.path)
	return int(dir), err
}

// barrier returns when all of set would survive a loss of power. It skips what
// no longer exists. The flushes run side by side, so that a filesystem can
// serve them all by one commit of its own log.
func (f files) barrier(set ...dirty) error { return f.sync(disk.Flushed, set) }

// order is a barrier that only keeps later writes from surviving without set, which costs less on macOS.
func (j *journal) order(set ...dirty) error { return j.files.sync(j.ordering(), set) }

// ordering is the least strength that orders the landing's writes. A drive can order only its own.
func (j *journal) ordering() disk.Strength {
	if j.onOneDevice {
		return disk.Ordered
	}
	return disk.Flushed
}

// isOnOneDevice reports whether the journal, the archive and all that the landing swaps are known to be on one device.
func (c *Checkout) isOnOneDevice(j *journal) bool {
	var root unix.Stat_t
	if slices.ContainsFunc(j.Tops, func(top string) bool { return top != "" }) || unix.Fstat(int(c.root), &root) != nil {
		return false
	}
	return !slices.ContainsFunc([]string{c.stateDir, j.Dir}, func(dir string) bool {
		var st unix.Stat_t
		return unix.Stat(dir, &st) != nil || deviceOf(&st) != deviceOf(&root)
	})
}

func (f files) sync(strength disk.Strength, set []dirty) error {
	var (
		mutex   sync.Mutex
		devices = map[uint64]int{} // an open file on each
	)
	bulk := len(set) >= bulkSync
	err := tree.InParallel(context.Background(), 4*f.workers-3, len(set), func(i int) error {
		fd, err := set[i].open()
		if isGone(err) {
			return nil
		} else if err != nil {
			return err
		}
		var st unix.Stat_t
		err = unix.Fstat(fd, &st)
		if err == nil && (!bulk || !flushesWhole(fd)) {
			err = f.syscall("sync", set[i].path, func() error { return disk.Send(fd) })
			if isUnsupported(err) {
				err = nil // Some filesystems cannot flush a folder.
			}
		}
		mutex.Lock()
		defer mutex.Unlock()
		if _, seen := devices[deviceOf(&st)]; seen {
			closeErr := unix.Close(fd)
			return cmp.Or(err, closeErr)
		}
		devices[deviceOf(&st)] = fd
		return err
	})
	for _, fd := range devices {
		if err == nil {
			err = f.syscall("flush", "the disk", func() error { return settle(fd, bulk, strength) })
		}
		_ = unix.Close(fd)
	}
	return err
}

// settle ends a sync on the device that holds fd.
func settle(fd int, bulk bool, strength disk.Strength) error {
	if bulk && flushesWhole(fd) {
		if err := flushWhole(fd); err != nil {
			return err
		}
	}
	return disk.Settle(fd, strength)
}
