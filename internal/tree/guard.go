package tree

import (
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenGuarded is OpenDir for a tree that another process may be changing. The
// Dir follows no symlink anywhere in a path, and path itself must not be one.
// Join gives a plain path, which has no such guard.
func OpenGuarded(path string) (*Dir, error) {
	fd, err := openAt(unix.AT_FDCWD, path, unix.O_DIRECTORY)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Dir{Path: path, fd: fd, guarded: true}, nil
}

// Sub opens a folder in d, or d again for "". It is guarded if d is.
func (d *Dir) Sub(path string) (*Dir, error) {
	fd, err := d.open(path, unix.O_DIRECTORY)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: d.Join(path), Err: err}
	}
	return &Dir{Path: d.Join(path), fd: fd, guarded: d.guarded}, nil
}

// open opens a manifest's path for reading.
func (d *Dir) open(path string, flags int) (int, error) {
	path = strings.TrimSuffix(path, "/")
	if path == "" {
		path = "."
	}
	if !d.guarded {
		return openAt(d.fd, path, flags)
	}
	// An old kernel lacks the call, and a container's filter may refuse it.
	if fd, err := openBeneath(d.fd, path, flags); !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
		return fd, err
	}
	return openStepwise(d.fd, path, flags)
}

func openStepwise(dir int, path string, flags int) (int, error) {
	name, rest, deeper := strings.Cut(path, "/")
	if name == ".." {
		return -1, unix.EXDEV
	} else if !deeper {
		return openAt(dir, name, flags)
	}
	folder, err := openAt(dir, name, unix.O_DIRECTORY)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(folder) }()
	return openStepwise(folder, rest, flags)
}

func openAt(dir int, name string, flags int) (int, error) {
	for {
		fd, err := unix.Openat(dir, name, flags|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}
