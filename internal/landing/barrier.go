package landing

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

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
func (f files) barrier(set ...dirty) error {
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
			err = f.syscall("sync", set[i].path, func() error { return unix.Fsync(fd) })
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
			err = f.syscall("flush", "the disk", func() error { return flushDevice(fd, bulk) })
		}
		_ = unix.Close(fd)
	}
	return err
}
