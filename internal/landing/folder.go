package landing

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/landing/plan"
	"github.com/ferry/ferry/internal/tree"
)

// A folder is an open directory. All access to the checkout is by one name in
// one folder, so no symlink is ever followed.
type folder int

const noFolder folder = -1

// A place is a name in a folder.
type place struct {
	in   folder
	name string
}

func openRoot(path string) (folder, error) {
	fd, err := openAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	return folder(fd), err
}

func openAt(dir int, name string, flags int, perm uint32) (fd int, err error) {
	err = syscallAt("open", name, func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, perm)
		return err
	})
	return fd, err
}

// syscallAt repeats a call that a signal interrupted, as happens on network
// and FUSE filesystems, and names the file in its error.
func syscallAt(op, name string, call func() error) error {
	err := call()
	for err == unix.EINTR {
		err = call()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

func (f folder) close() { _ = unix.Close(int(f)) }

// descend opens the folder at path below f; "" opens f again.
func (f folder) descend(path string) (folder, error) {
	if path == "" {
		path = "."
	}
	at := f
	for name := range strings.SplitSeq(plan.Name(path), "/") {
		fd, err := openAt(int(at), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if at != f {
			at.close()
		}
		if err != nil {
			return noFolder, err
		}
		at = folder(fd)
	}
	return at, nil
}

// at calls use with the place of path below f. It walks there anew each time,
// so a folder that was moved out of the checkout is not written to later.
func (f folder) at(path string, use func(place) error) error {
	parent, err := f.descend(tree.Parent(path))
	if err != nil {
		return err
	}
	defer parent.close()
	return use(place{parent, tree.Base(path)})
}

func (f folder) list() ([]string, error) {
	again, err := f.descend("")
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(again), ".")
	defer func() { _ = dir.Close() }()
	return dir.Readdirnames(0)
}

// listAt lists the folder at path below f.
func (f folder) listAt(path string) ([]string, error) {
	dir, err := f.descend(path)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	return dir.list()
}

func (p place) stat() (st unix.Stat_t, err error) {
	err = syscallAt("stat", p.name, func() error { return unix.Fstatat(int(p.in), p.name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return st, err
}

func (p place) exists() (bool, error) {
	_, err := p.stat()
	if isGone(err) {
		return false, nil
	}
	return err == nil, err
}

func (p place) readLink() ([]byte, error) {
	target, n := make([]byte, maxLinkTarget+1), 0
	err := syscallAt("readlink", p.name, func() (err error) {
		n, err = unix.Readlinkat(int(p.in), p.name, target)
		return err
	})
	return target[:max(n, 0)], err
}

// openFile opens a regular file to read. It does not wait for a FIFO that has
// taken the file's place.
func (p place) openFile() (*os.File, error) {
	var st unix.Stat_t
	fd, err := openAt(int(p.in), p.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Fstat(fd, &st); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errChanged
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), p.name), nil
}

// isGone reports whether err says that no way of real folders leads to a name.
func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// isTaken reports whether err says that a name is in use or a folder not empty.
func isTaken(err error) bool {
	return errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY)
}
