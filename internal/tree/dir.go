package tree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
)

// Stat is the part of a file's status that shows whether the file has changed.
type Stat struct {
	Mode         uint32 // type and permissions, as st_mode
	Linked       bool   // a file with more than one name
	Size         int64
	Mtime, Ctime int64 // in nanoseconds
	Ino          uint64
}

// StatOf converts the system's status of a file.
func StatOf(st *unix.Stat_t) Stat {
	mode := uint32(st.Mode) //nolint:unconvert // narrower on macOS
	return Stat{
		Mode: mode, Linked: st.Nlink > 1 && mode&unix.S_IFMT == unix.S_IFREG,
		Size: st.Size, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(), Ino: st.Ino,
	}
}

// GitMode is zero for what git cannot hold: sockets, FIFOs and devices.
func (s Stat) GitMode() object.Mode {
	switch s.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return object.Folder
	case unix.S_IFLNK:
		return object.Symlink
	case unix.S_IFREG:
		if s.Mode&0o100 != 0 {
			return object.Executable
		}
		return object.File
	}
	return 0
}

// A Dir is the open root of a tree. Its methods take a manifest's paths, and
// never follow a symlink at the end of one.
type Dir struct {
	Path    string
	fd      int
	guarded bool
}

// OpenDir opens the folder at path.
func OpenDir(path string) (*Dir, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Dir{Path: path, fd: fd}, nil
}

// Fd is for system calls relative to the folder.
func (d *Dir) Fd() int { return d.fd }

// Close releases the folder.
func (d *Dir) Close() { _ = unix.Close(d.fd) }

// Join returns the full path of path.
func (d *Dir) Join(path string) string { return filepath.Join(d.Path, path) }

// Content is the open content of a file, or the target of a symlink.
type Content struct {
	*io.SectionReader
	Stat Stat
	file *os.File
}

// Close releases the content.
func (c *Content) Close() {
	if c.file != nil {
		_ = c.file.Close()
	}
}

// Unchanged reports whether an open file still has the status that it was opened with.
func (c *Content) Unchanged() bool {
	var st unix.Stat_t
	return c.file != nil && unix.Fstat(int(c.file.Fd()), &st) == nil && StatOf(&st) == c.Stat
}

// Rewind returns a new reader of all the content.
func (c *Content) Rewind() io.Reader { return io.NewSectionReader(c.SectionReader, 0, c.Size()) }

// Sum returns the id of the content's blob.
func (c *Content) Sum(hash object.Hash) (object.ID, error) {
	hasher := hash.New(object.Blob, c.Size())
	n, err := io.CopyBuffer(hasher, c.Rewind(), make([]byte, min(c.Size()+1, 256<<10)))
	if err == nil && n != c.Size() {
		err = object.ErrChanged
	}
	return hasher.ID(), err
}

// Open opens a file or symlink. It does not block on a FIFO.
func (d *Dir) Open(path string) (*Content, error) {
	fd, err := d.open(path, unix.O_NONBLOCK)
	if errors.Is(err, unix.ELOOP) {
		return d.openLink(path)
	}
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && !StatOf(&st).GitMode().IsFile() {
		err = object.ErrChanged
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	file := os.NewFile(uintptr(fd), path)
	return &Content{io.NewSectionReader(file, 0, st.Size), StatOf(&st), file}, nil
}

func (d *Dir) openLink(path string) (*Content, error) {
	folder, err := d.Sub(Parent(path))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var st unix.Stat_t
	if err := unix.Fstatat(folder.fd, Base(path), &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(folder.fd, Base(path), target)
	if err != nil {
		return nil, err
	}
	st.Size = int64(n)
	return &Content{SectionReader: io.NewSectionReader(strings.NewReader(string(target[:n])), 0, st.Size), Stat: StatOf(&st)}, nil
}

// MaxRuleFile is the largest ignore or attributes file that is read; git has the same limit.
const MaxRuleFile = 100 << 20

// ReadRules returns the content of an ignore file. As for git, one that is a
// symlink or cannot be read is empty.
func (d *Dir) ReadRules(path string) []byte {
	content, err := d.Open(path)
	if err != nil {
		return nil
	}
	defer content.Close()
	if content.file == nil || content.Size() > MaxRuleFile {
		return nil
	}
	data, _ := io.ReadAll(content)
	return data
}
