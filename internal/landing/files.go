package landing

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// files performs every operation that changes a disk, so that a test can fail
// each of them in turn.
type files struct {
	workers int
	// intercept, if set, is asked before each operation and may fail it.
	intercept func(op, name string) error
}

func (f files) do(op, name string, call func() error) error {
	if f.intercept != nil {
		if err := f.intercept(op, name); err != nil {
			return &fs.PathError{Op: op, Path: name, Err: err}
		}
	}
	return call()
}

func (f files) syscall(op, name string, call func() error) error {
	return f.do(op, name, func() error { return syscallAt(op, name, call) })
}

// anywhere is the place of a path outside the checkout.
func anywhere(path string) place { return place{unix.AT_FDCWD, path} }

// A newFile is a file being written.
type newFile struct {
	file  *os.File
	files files
}

func (f files) create(p place, perm uint32) (newFile, error) {
	var fd int
	err := f.do("create", p.name, func() (err error) {
		fd, err = openAt(int(p.in), p.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW, perm)
		return err
	})
	if err != nil {
		return newFile{}, err
	}
	return newFile{os.NewFile(uintptr(fd), p.name), f}, nil
}

func (n newFile) Write(data []byte) (written int, err error) {
	err = n.files.do("write", n.file.Name(), func() error {
		written, err = n.file.Write(data)
		return err
	})
	return written, err
}

// fill creates a private file and has write supply its content.
func (f files) fill(p place, write func(io.Writer) error) error {
	out, err := f.create(p, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(write(out), out.file.Close())
}

func (f files) writeFile(p place, data []byte) error {
	return f.fill(p, func(out io.Writer) error {
		_, err := out.Write(data)
		return err
	})
}

func (f files) mkdir(p place, perm uint32) error {
	return f.syscall("mkdir", p.name, func() error { return unix.Mkdirat(int(p.in), p.name, perm) })
}

// makePrivateDir creates dir and its parents, durably.
func (f files) makePrivateDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := f.addPrivateDir(dir); err != nil {
		return err
	}
	return f.barrier(outside(filepath.Dir(dir)))
}

// addPrivateDir is makePrivateDir that leaves it to the caller to flush the folder that holds dir.
func (f files) addPrivateDir(dir string) error {
	if err := f.makePrivateDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := f.mkdir(anywhere(dir), 0o700); err != nil && !isTaken(err) {
		return err
	}
	return nil
}

// unlink succeeds if p is gone already.
func (f files) unlink(p place) error {
	err := f.syscall("unlink", p.name, func() error { return unix.Unlinkat(int(p.in), p.name, 0) })
	if isGone(err) {
		return nil
	}
	return err
}

func (f files) rmdir(p place) error {
	return f.syscall("rmdir", p.name, func() error { return unix.Unlinkat(int(p.in), p.name, unix.AT_REMOVEDIR) })
}

// rename replaces whatever stands at to.
func (f files) rename(from, to place) error {
	return f.syscall("rename", to.name, func() error { return unix.Renameat(int(from.in), from.name, int(to.in), to.name) })
}

// move fails if anything stands at to. A filesystem that cannot promise that
// is asked first, which leaves a race the length of two system calls.
func (f files) move(from, to place) error {
	err := f.syscall("move", to.name, func() error { return renameNoReplace(from, to) })
	if !isUnsupported(err) {
		return err
	}
	if taken, err := to.exists(); err != nil {
		return err
	} else if taken {
		return &fs.PathError{Op: "move", Path: to.name, Err: unix.EEXIST}
	}
	return f.rename(from, to)
}

// exchange swaps a slot with a path. A filesystem that cannot do so at once
// gets three moves, between the first two of which the path is missing.
func (f files) exchange(slot, path place) error {
	err := f.syscall("exchange", path.name, func() error { return renameExchange(slot, path) })
	if !isUnsupported(err) {
		return err
	}
	if err := f.move(path, aside(slot)); err != nil {
		return err
	}
	if err := f.move(slot, path); err != nil {
		return err
	}
	return f.move(aside(slot), slot)
}

// aside is where a path's file waits during an exchange in three moves.
func aside(slot place) place { return place{slot.in, slot.name + ".aside"} }

func isUnsupported(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}
