package state

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// RemoveAll is os.RemoveAll that also removes folders which deny their owner
// access, as Go's module cache does, and trees of any depth: it keeps only two
// folders open. It follows no symlink, and goes on past what it cannot remove.
func RemoveAll(path string) error {
	err := os.Remove(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	path = filepath.Clean(path)
	if info, statErr := os.Lstat(path); statErr != nil || !info.IsDir() {
		return err
	}
	if err := empty(path); err != nil {
		return &fs.PathError{Op: "remove all in", Path: path, Err: err}
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// A level is one of the folders on the way down a tree.
type level struct {
	name string
	// info tells whether ".." still leads back here.
	info fs.FileInfo
	// folders are those in it that are yet to be removed.
	folders []string
}

var errMoved = errors.New("a folder was moved while it was being removed")

// empty removes all that is in the folder at path, and returns the first error.
func empty(path string) (first error) {
	note := func(err error) {
		if !errors.Is(err, fs.ErrNotExist) {
			first = cmp.Or(first, err)
		}
	}
	dir, top, err := enter(unix.AT_FDCWD, path, note)
	if err != nil {
		note(err)
		return first
	}
	defer func() { _ = dir.Close() }()
	for stack := []*level{top}; ; {
		here := stack[len(stack)-1]
		if len(here.folders) > 0 {
			name := here.folders[0]
			here.folders = here.folders[1:]
			inner, next, err := enter(int(dir.Fd()), name, note)
			if err == nil {
				_ = dir.Close()
				dir = inner
				stack = append(stack, next)
			} else if unix.Unlinkat(int(dir.Fd()), name, unix.AT_REMOVEDIR) != nil {
				note(err)
			}
			continue
		}
		stack = stack[:len(stack)-1]
		if len(stack) == 0 {
			return first
		}
		outer, info, err := openFolder(int(dir.Fd()), "..")
		if err != nil {
			note(err)
			return first
		}
		_ = dir.Close()
		dir = outer
		if !os.SameFile(info, stack[len(stack)-1].info) {
			return errMoved
		}
		note(unix.Unlinkat(int(dir.Fd()), here.name, unix.AT_REMOVEDIR))
	}
}

func openFolder(parent int, name string) (*os.File, fs.FileInfo, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	dir := os.NewFile(uintptr(fd), name)
	info, err := dir.Stat()
	if err != nil {
		_ = dir.Close()
		return nil, nil, err
	}
	return dir, info, nil
}

// enter opens a folder, and removes all in it but other folders.
func enter(parent int, name string, note func(error)) (*os.File, *level, error) {
	dir, info, err := openFolder(parent, name)
	if errors.Is(err, unix.EACCES) && unix.Fchmodat(parent, name, 0o700, 0) == nil {
		dir, info, err = openFolder(parent, name)
	}
	if err != nil {
		return nil, nil, err
	}
	if info.Mode().Perm()&0o700 != 0o700 {
		if err := dir.Chmod(0o700); err != nil && info.Mode().Perm()&0o001 == 0 {
			_ = dir.Close() // there would be no way back through ".."
			return nil, nil, err
		}
	}
	names, err := dir.Readdirnames(-1)
	note(err)
	here := &level{name: name, info: info}
	for _, name := range names {
		err := unix.Unlinkat(int(dir.Fd()), name, 0)
		var st unix.Stat_t
		if err != nil && unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
			here.folders = append(here.folders, name)
		} else {
			note(err)
		}
	}
	return dir, here, nil
}
