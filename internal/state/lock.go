package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// A Lock is a flock on a folder. It ends with its process, however that ends,
// so there are no stale locks to age out.
type Lock struct{ file *os.File }

// Sharing says whether others may hold a lock at the same time.
type Sharing int

// The two kinds of lock.
const (
	Shared    Sharing = syscall.LOCK_SH
	Exclusive Sharing = syscall.LOCK_EX
)

// ErrBusy is the error for a lock that someone else holds.
var ErrBusy = errors.New("in use by another process")

// TryLock locks an existing folder without waiting. A process deletes a folder only while it holds the lock, so a
// folder that TryLock has locked is still at its path.
func TryLock(dir string, sharing Sharing) (*Lock, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), int(sharing)|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrBusy
	} else if err == nil {
		locked, _ := file.Stat()
		if current, _ := os.Stat(dir); locked == nil || current == nil || !os.SameFile(locked, current) {
			err = fs.ErrNotExist
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Lock{file}, nil
}

// Acquire locks a folder, creating it if need be, and waits its turn.
func Acquire(ctx context.Context, dir string, sharing Sharing) (*Lock, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		lock, err := TryLock(dir, sharing)
		if errors.Is(err, fs.ErrNotExist) {
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return nil, err
			}
			continue
		}
		if !errors.Is(err, ErrBusy) {
			return lock, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// Busy reports whether a process holds dir exclusively.
func Busy(dir string) bool {
	lock, err := TryLock(dir, Shared)
	lock.Release()
	return errors.Is(err, ErrBusy)
}

// Release may be called on a nil Lock, and more than once.
func (l *Lock) Release() {
	if l != nil && l.file != nil {
		// A child between fork and exec shares the lock, so closing would not be enough.
		_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
		_ = l.file.Close()
		l.file = nil
	}
}

// Discard deletes a folder that the caller has locked. It renames the folder first, so that a kill never leaves a
// half-deleted folder under the original name.
func Discard(dir string) error {
	trash := dir + TrashSuffix
	if err := RemoveAll(trash); err != nil {
		return err
	}
	if err := os.Rename(dir, trash); err != nil {
		return err
	}
	return RemoveAll(trash)
}

// TrashSuffix ends the name of a folder that Discard did not get to finish.
const TrashSuffix = ".trash"
