package tree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
)

// A Selector decides which items belong to a tree. Several folders may be
// selected at once.
type Selector interface {
	// Select sets Taken on each of folder's Items, and returns the Selector for
	// the folders among them.
	Select(folder *Item) (Selector, error)
}

// ScanOptions adapt a scan to a tree that only ferry and its sandbox write.
type ScanOptions struct {
	// Unchanged promises that whatever the cache knows still holds, so that only the rest is looked up.
	Unchanged bool
	// Unlock gives the owner access to a folder that denies it.
	Unlock bool
	// NoWriters promises that no process has a file of the tree open for writing.
	NoWriters bool
	// StatusOnly takes an unchanged status for unchanged bytes, and so may miss a write through a mapping. It opens no file.
	StatusOnly bool
	// Relisted, if set, is told of each folder that is new or whose status has
	// changed, and of who owns it. Several calls may run at once.
	Relisted func(folder *Item, uid, gid int)
}

type scanner struct {
	ScanOptions
	ctx         context.Context
	dir         *Dir
	fileSystems fileSystems
}

// Scan brings root, a stat cache or an empty Item, up to date with the disk.
// It reads a folder only when the folder's own status has changed, and enters
// only folders that are taken. An ID that it leaves in place names the file's
// present bytes, even if they were written through a mapping.
func (d *Dir) Scan(ctx context.Context, root *Item, selector Selector, options ScanOptions) error {
	s := scanner{ScanOptions: options, ctx: ctx, dir: d, fileSystems: fileSystems{kinds: map[uint64]fileSystem{}}}
	root.Taken = true
	if err := drain(min(runtime.GOMAXPROCS(0), maxScanners), folderJob{root, selector}, s.folder); err != nil {
		return err
	}
	if root.Err != 0 {
		return &fs.PathError{Op: "read", Path: d.Path, Err: root.Err}
	}
	return nil
}

// maxScanners limits the scanning threads. More of them would only contend for locks in the kernel.
const maxScanners = 16

// folder scans one folder, and appends those in it to next.
func (s *scanner) folder(job folderJob, next []folderJob) ([]folderJob, error) {
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	folder := job.folder
	handle := folderHandle{root: s.dir, path: folder.Path, fd: -1, unlock: s.Unlock}
	defer handle.close()
	folder.Err = 0
	if !s.Unchanged || !folder.Listed {
		if err := s.refresh(&handle, folder); err != nil {
			folder.fail(err)
			return next, nil
		}
	}
	below, err := job.selector.Select(folder)
	if err != nil {
		return nil, err
	}
	for i := range folder.Items {
		item := &folder.Items[i]
		item.Err = 0
		if !item.Taken {
			item.forget()
		} else if len(item.Path) > MaxPath {
			item.fail(unix.ENAMETOOLONG)
		} else if item.IsFolder() {
			next = append(next, folderJob{item, below})
		} else if !s.Unchanged || item.Stat.Ctime == 0 {
			s.stat(&handle, item)
		}
	}
	return next, nil
}

// forget drops all that is known of an item that scans no longer follow.
func (it *Item) forget() {
	if it.Stat.Ctime != 0 || it.Items != nil {
		*it = Item{Path: it.Path, Note: it.Note, Stat: Stat{Mode: it.Stat.Mode & unix.S_IFMT}}
	}
}

func (it *Item) fail(err error) {
	it.forget()
	// An item that vanished after its folder was listed has been deleted, which is not an error.
	it.Taken = !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
	if !errors.As(err, &it.Err) {
		it.Err = unix.EIO
	}
}

// A folderHandle opens a folder when it is first needed.
type folderHandle struct {
	root   *Dir
	path   string
	fd     int
	unlock bool
	// kind is known once the folder has been refreshed.
	kind fileSystem
}

func (h *folderHandle) open() (err error) {
	if h.fd >= 0 {
		return nil
	}
	h.fd, err = h.root.open(h.path, unix.O_DIRECTORY)
	if errors.Is(err, unix.EACCES) && h.unlock && h.root.Chmod(h.path, 0o755) == nil {
		h.fd, err = h.root.open(h.path, unix.O_DIRECTORY)
	}
	return err
}

func (h *folderHandle) close() {
	if h.fd >= 0 {
		_ = unix.Close(h.fd)
		h.fd = -1
	}
}

// refresh takes the folder's status, and reads it again if that has changed.
func (s *scanner) refresh(h *folderHandle, folder *Item) error {
	if err := h.open(); err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstat(h.fd, &st); err != nil {
		return err
	}
	if h.unlock && st.Mode&0o700 != 0o700 {
		if err := errors.Join(unix.Fchmod(h.fd, 0o755), unix.Fstat(h.fd, &st)); err != nil {
			return err
		}
	}
	h.kind = s.fileSystems.of(uint64(st.Dev), h.fd) //nolint:unconvert // narrower on macOS
	if stat := StatOf(&st); !folder.Listed || stat != folder.Stat {
		items, err := h.list(folder.Items)
		if err != nil {
			return err
		}
		folder.Stat = stat
		folder.Items = items
		folder.Listed = true
		if s.Relisted != nil {
			s.Relisted(folder, int(st.Uid), int(st.Gid))
		}
	}
	return nil
}

// list reads the folder. For each name that is still there with the same type, it keeps the item from known.
func (h *folderHandle) list(known []Item) ([]Item, error) {
	fd, err := openAt(h.fd, ".", unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), h.root.Join(h.path))
	defer file.Close()
	entries, err := file.ReadDir(-1)
	if err != nil {
		return nil, err
	}
	items := make([]Item, len(entries))
	for i, entry := range entries {
		item := Item{Path: h.path + entry.Name(), Stat: Stat{Mode: unix.S_IFIFO}}
		switch entry.Type() {
		case 0:
			item.Stat.Mode = unix.S_IFREG
		case fs.ModeSymlink:
			item.Stat.Mode = unix.S_IFLNK
		case fs.ModeDir:
			item.Stat.Mode = unix.S_IFDIR
			item.Path += "/"
		}
		items[i] = item
	}
	slices.SortFunc(items, func(a, b Item) int { return strings.Compare(a.Path, b.Path) })
	for i := range items {
		for len(known) > 0 && known[0].Path < items[i].Path {
			known = known[1:]
		}
		if len(known) > 0 && known[0].Path == items[i].Path && known[0].Stat.Mode&unix.S_IFMT == items[i].Stat.Mode {
			items[i] = known[0]
		}
	}
	return items, nil
}

func (s *scanner) stat(h *folderHandle, item *Item) {
	var st unix.Stat_t
	err := h.open()
	if err == nil {
		err = lstatAt(h.fd, item.Path[len(h.path):], &st)
	}
	if err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = syscall.EISDIR
	}
	if err != nil {
		item.fail(err)
		return
	}
	stat := StatOf(&st)
	changed := stat != item.Stat
	if changed {
		item.Stat = stat
		item.ID = object.ID{}
		item.Mark = 0
	}
	if stat.GitMode().IsFile() && !s.StatusOnly {
		s.checkMapped(h, item, changed)
	}
}
