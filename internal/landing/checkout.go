package landing

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const lockName = "landing.lock"

// A Checkout is the exclusive right to land in one folder. It is not safe for
// concurrent use.
type Checkout struct {
	files
	root      folder
	stateDir  string
	lock      *os.File
	recovered *Recovery
}

// Lock waits its turn for the checkout at root, then finishes or rolls back a
// landing that was interrupted there. stateDir is ferry's private folder for
// this checkout, on any filesystem, and is created if need be.
func Lock(ctx context.Context, root, stateDir string) (*Checkout, error) {
	return lockWith(ctx, root, stateDir, files{workers: min(2*runtime.GOMAXPROCS(0), 8)})
}

func lockWith(ctx context.Context, root, stateDir string, f files) (*Checkout, error) {
	stateDir, err := filepath.Abs(stateDir)
	if err != nil {
		return nil, err
	}
	c := &Checkout{files: f, stateDir: stateDir}
	if err := c.makePrivateDir(stateDir); err != nil {
		return nil, fmt.Errorf("cannot make ferry's folder for this checkout: %w", err)
	}
	if c.lock, err = takeTurn(ctx, filepath.Join(stateDir, lockName)); err != nil {
		return nil, err
	}
	if c.root, err = openRoot(root); err != nil {
		return nil, cmp.Or(fmt.Errorf("cannot open the checkout: %w", err), c.lock.Close())
	}
	c.clearScratch()
	if c.recovered, err = c.recoverJournal(); err != nil {
		closeErr := c.Close()
		return nil, cmp.Or(err, closeErr)
	}
	return c, nil
}

// takeTurn polls, because a blocking flock cannot be cancelled.
func takeTurn(ctx context.Context, path string) (*os.File, error) {
	lock, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the checkout: %w", err)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if err != unix.EWOULDBLOCK && err != unix.EINTR {
			_ = lock.Close()
			return nil, fmt.Errorf("cannot lock %s: %w", path, err)
		}
		select {
		case <-ctx.Done():
			_ = lock.Close()
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// Interrupted reports, by one stat, whether a landing has begun and not ended.
// It may still be under way: Lock waits for it, or else recovers it.
func Interrupted(stateDir string) bool {
	_, err := os.Lstat(filepath.Join(stateDir, journalName))
	return err == nil
}

// UnderWay reports whether a live process is landing now.
func UnderWay(stateDir string) bool {
	if !Interrupted(stateDir) {
		return false
	}
	lock, err := os.Open(filepath.Join(stateDir, lockName))
	if err != nil {
		return false
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		return err == unix.EWOULDBLOCK
	}
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN) // a child between fork and exec would keep it past Close
	return false
}

// LastActive returns a time that moves whenever a landing begins or ends.
func LastActive(stateDir string) time.Time {
	info, err := os.Stat(stateDir)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Recovered returns what Lock did about an interrupted landing, or nil.
func (c *Checkout) Recovered() *Recovery { return c.recovered }

// Close lets the next landing have its turn. A second Close does nothing.
func (c *Checkout) Close() error {
	if c.lock == nil {
		return nil
	}
	lock := c.lock
	c.root.close()
	c.lock = nil
	c.root = noFolder
	return lock.Close()
}
