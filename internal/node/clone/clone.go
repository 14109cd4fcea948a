// Package clone copies a folder as cheaply as the file system allows: by reflinks where it has
// them, and in parallel. A copy has the times, permissions and owners of the original, and its hard links.
//
// What is copied may have been written by a command. So no symlink is ever followed, and sockets, pipes,
// devices and set-id bits are left behind.
package clone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A Job says what to copy.
type Job struct {
	// From is the folder to copy, as a path below Root. Only Root may lead through a symlink.
	Root, From string
	// To is the copy's path, where nothing may stand yet.
	To string
	// Skip, if set, leaves out a path below From, with all that it holds.
	Skip func(path string) bool
	// Link gives the files a second name, and copies none. Nothing may write to either folder afterwards.
	Link bool

	// Base, if set, is the lower layer of an overlay that has From as its upper one. The copy is what that overlay shows.
	Base string
	// LinkBase is Link for the files of Base alone.
	LinkBase bool
	// Layer says that the copy is to lie over further layers, so it goes on hiding what was removed from those.
	Layer bool

	// Earlier, if set, is a copy of From that nothing writes to. A file that has not
	// changed since the time Since, in nanoseconds, is linked from there.
	Earlier string
	Since   int64
	// Time, if set, is given to each file that is copied, in the place of its own.
	Time time.Time
}

// Size counts the names in a folder, and the bytes of its files.
type Size struct{ Names, Bytes int64 }

// maxDepth bounds the descriptors that a copy holds open.
const maxDepth = 128

var errTooDeep = errors.New("its folders lie too deep")

// Copy carries out job, and returns the size of the copy. If it fails, the caller removes what stands at job.To.
func Copy(ctx context.Context, job Job) (Size, error) {
	c := &copier{Job: job, ctx: ctx, helpers: make(chan struct{}, 2*runtime.GOMAXPROCS(0)), firstNames: map[inode]string{}}
	if err := c.copyTop(); err != nil {
		return Size{}, fmt.Errorf("copying %q: %w", filepath.Join(job.Root, job.From), err)
	}
	return Size{c.names.Load(), c.bytes.Load()}, nil
}

type copier struct {
	Job
	ctx          context.Context
	helpers      chan struct{}
	names, bytes atomic.Int64

	// firstNames has the first path in the copy of each file that has several names.
	mu         sync.Mutex
	firstNames map[inode]string
}

type inode struct{ device, number uint64 }

// A level is one folder, open in each of the places that a Job names. Any but to may be absent.
type level struct {
	from, base, earlier, to folder
	// path is "" at the top, and ends in "/" below it.
	path  string
	depth int
}

func (l level) close() {
	for _, f := range []folder{l.from, l.base, l.earlier, l.to} {
		f.close()
	}
}

func (c *copier) copyTop() (err error) {
	var top level
	defer func() { top.close() }()
	if top.from, err = openBelow(c.Root, c.From); err != nil {
		return err
	}
	if c.Base != "" {
		if top.base, err = openBelow(c.Base, ""); err != nil {
			return err
		}
	}
	if c.Earlier != "" {
		top.earlier, _ = openBelow(c.Earlier, "") // without it, every file is copied
	}
	if err := os.Mkdir(c.To, 0o700); err != nil {
		return err
	}
	if top.to, err = openBelow(c.To, ""); err != nil {
		return err
	}
	var status unix.Stat_t
	if err := unix.Fstat(top.from.fd(), &status); err != nil {
		return err
	}
	if err := c.fill(top); err != nil {
		return err
	}
	return setStatus(unix.AT_FDCWD, c.To, &status)
}

// fill copies all that a folder holds.
func (c *copier) fill(l level) error {
	if l.depth > maxDepth {
		return errTooDeep
	}
	names, err := namesIn(l.from, l.base)
	if err != nil {
		return err
	}
	var helping errgroup.Group
	for _, name := range names {
		if c.Skip != nil && c.Skip(l.path+name) {
			continue
		}
		select {
		case c.helpers <- struct{}{}:
			helping.Go(func() error {
				defer func() { <-c.helpers }()
				return c.copyName(l, name)
			})
		default:
			err = c.copyName(l, name)
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, helping.Wait())
}

func (c *copier) copyName(l level, name string) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	source, link := l.from, c.Link
	status, err := source.lstat(name)
	if errors.Is(err, fs.ErrNotExist) && l.base.exists() {
		source, link = l.base, c.Link || c.LinkBase
		status, err = source.lstat(name)
	}
	if err != nil {
		return err
	}
	c.names.Add(1)
	switch status.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return c.copyFolder(l, source, name, status)
	case unix.S_IFLNK:
		return copySymlink(source, l.to, name, status)
	case unix.S_IFREG:
		c.bytes.Add(status.Size)
		if link && unix.Linkat(source.fd(), name, l.to.fd(), name, 0) == nil {
			return nil
		}
		if source == l.from && c.isAsEarlier(l, name, status) && unix.Linkat(l.earlier.fd(), name, l.to.fd(), name, 0) == nil {
			return nil
		}
		return c.copyOnce(l, source, name, status)
	case unix.S_IFCHR:
		if c.Layer && status.Rdev == 0 {
			return makeWhiteout(l.to, name)
		}
	}
	return nil
}

// copyFolder copies the folder that source has under name, merged with the one that it lies over.
func (c *copier) copyFolder(l level, source folder, name string, status *unix.Stat_t) (err error) {
	inner := level{path: l.path + name + "/", depth: l.depth + 1}
	defer func() { inner.close() }()
	if source == l.from {
		if inner.from, err = l.from.open(name); err != nil {
			return err
		}
		inner.earlier, _ = l.earlier.open(name) // without it, every file is copied
	}
	// An opaque folder stands in the place of one that was removed, and hides all of it.
	opaque := isOpaque(inner.from)
	if !opaque {
		if inner.base, err = l.base.open(name); err != nil && !isNoFolder(err) {
			return err
		}
		opaque = isOpaque(inner.base)
	}
	if err := unix.Mkdirat(l.to.fd(), name, 0o700); err != nil {
		return err
	}
	if inner.to, err = l.to.open(name); err != nil {
		return err
	}
	if c.Layer && opaque {
		if err := makeOpaque(inner.to); err != nil {
			return err
		}
	}
	if err := c.fill(inner); err != nil {
		return err
	}
	return setStatus(l.to.fd(), name, status)
}

// isAsEarlier goes by the change time, which no command can set. The rest tells a file whose folder has moved.
func (c *copier) isAsEarlier(l level, name string, status *unix.Stat_t) bool {
	if status.Ctim.Nano() >= c.Since {
		return false
	}
	earlier, err := l.earlier.lstat(name)
	return err == nil && earlier.Mode == status.Mode && earlier.Size == status.Size && (earlier.Mtim == status.Mtim || !c.Time.IsZero())
}

// copyOnce copies a file, unless it has been copied under another name.
func (c *copier) copyOnce(l level, source folder, name string, status *unix.Stat_t) error {
	var first string
	if status.Nlink > 1 {
		c.mu.Lock()
		key := inode{uint64(status.Dev), status.Ino} //nolint:unconvert // narrower on macOS
		first = c.firstNames[key]
		if first == "" {
			c.firstNames[key] = filepath.Join(c.To, l.path, name)
		}
		c.mu.Unlock()
	}
	// The link fails if the first name is not made yet, and then a second copy does no harm.
	if first != "" && unix.Linkat(unix.AT_FDCWD, first, l.to.fd(), name, 0) == nil {
		return nil
	}
	if !c.Time.IsZero() {
		status.Mtim = unix.NsecToTimespec(c.Time.UnixNano())
	}
	return copyFile(source, l.to, name, status)
}
