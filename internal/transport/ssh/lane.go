package ssh

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// sessionsPerLane stays under sshd's default of ten sessions a connection,
// with room for some that are still closing.
const sessionsPerLane = 7

// socketDir returns a private folder whose path leaves room for a socket's name.
func (c *client) socketDir() (string, error) {
	// An address holds 104 bytes on macOS, and ssh adds 17 to the name for a moment.
	if dir := filepath.Join(c.StateDir, "ssh"); len(dir) <= 60 && !strings.Contains(dir, "$") {
		return dir, nil
	}
	dir := fmt.Sprint("/tmp/ferry-ssh-", os.Geteuid())
	_ = os.Mkdir(dir, 0o700) // what matters is checked next
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		err = fault.New(fault.NoNode, "%s is not a private folder of yours", dir).WithHint("remove it, or set FERRY_HOME to a shorter path")
	}
	return dir, err
}

// socketName changes with the ssh config, in which an alias may lead elsewhere now.
func (c *client) socketName() string {
	file := c.SSHConfig
	if file == "" {
		file = os.Getenv("HOME") + "/.ssh/config"
	}
	if info, err := os.Stat(file); err == nil && file != "none" {
		return state.Key(c.key(), fmt.Sprint(info.Size(), info.ModTime().UnixNano()))[:16]
	}
	return c.key()
}

// A lane is one shared connection. Many runs at once spread over several.
type lane struct {
	socket string
	// place is held for as long as the session lasts.
	place *state.Lock
}

// takeLane takes a place on the first lane that has one free.
func (c *client) takeLane() (lane, error) {
	dir, err := c.socketDir()
	for place := 0; err == nil; place++ {
		path := c.statePath(fmt.Sprint("place-", place))
		if err = os.MkdirAll(path, 0o700); err != nil {
			break
		}
		lock, lockErr := state.TryLock(path, state.Exclusive)
		if !errors.Is(lockErr, state.ErrBusy) {
			return lane{filepath.Join(dir, fmt.Sprint(c.socketName(), "-", place/sessionsPerLane)), lock}, lockErr
		}
	}
	return lane{}, err
}

// lockOpening lets one of many callers make a lane's connection, so that the others
// can share it. It returns nil if the connection is there. Nobody waits for long,
// or a dead node would hold up each caller in turn.
func (c *client) lockOpening(ctx context.Context, lane lane) *state.Lock {
	if state.Exists(lane.socket) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	lock, _ := state.Acquire(ctx, c.statePath("open-"+filepath.Base(lane.socket)), state.Exclusive)
	if state.Exists(lane.socket) {
		lock.Release()
		return nil
	}
	return lock
}
