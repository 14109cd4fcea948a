// Package disk makes writes survive a loss of power, each at the least cost that serves.
//
// On Linux, fsync puts a file on the disk, and all three strengths are that. On macOS it only sends the file to the
// drive, which keeps it in a cache and may write it in any order. Emptying that cache takes 5 to 18 ms, so ferry asks
// for it only before another party relies on a write, and otherwise asks only for order.
package disk

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Strength says what a caller may rely on after a sync. The two stronger ones hold for all that has been Sent to the same drive.
type Strength int

const (
	// Sent says that the drive has the file, so that a later, stronger sync covers it.
	Sent Strength = iota
	// Ordered says that nothing written from now on survives unless the file does.
	Ordered
	// Flushed says that the file survives. This is a full sync.
	Flushed
)

// Sync syncs open files or folders of one drive. It sends them side by side, so that a file system can serve them all by
// one commit of its own log.
func Sync(strength Strength, files ...*os.File) error {
	failures := make([]error, len(files))
	send := func(i int) { failures[i] = about(files[i], Send(int(files[i].Fd()))) }
	var others sync.WaitGroup
	for i := 1; i < len(files); i++ {
		others.Go(func() { send(i) })
	}
	send(0)
	others.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return about(files[0], Settle(int(files[0].Fd()), strength))
}

func about(file *os.File, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "sync", Path: file.Name(), Err: err}
}

// Send is the first half of a sync: it makes one file or folder Sent.
func Send(fd int) error {
	observe(fd, Sent)
	return uninterrupted(func() error { return unix.Fsync(fd) })
}

// Settle is the second half of a sync: it raises to strength all that has been Sent to the drive that holds fd.
func Settle(fd int, strength Strength) error {
	if strength == Sent {
		return nil
	}
	observe(fd, strength)
	return uninterrupted(func() error { return settle(fd, strength) })
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

var observer atomic.Pointer[func(fd int, strength Strength)]

// Observe calls see before each Send and each Settle of this process, possibly from several goroutines, until stop is called.
// It lets tests and the benchmark see on Linux what macOS would be asked for.
func Observe(see func(fd int, strength Strength)) (stop func()) {
	observer.Store(&see)
	return func() { observer.Store(nil) }
}

func observe(fd int, strength Strength) {
	if see := observer.Load(); see != nil {
		(*see)(fd, strength)
	}
}
