//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// ExitTimeout is how long init has to clear its sandbox and exit before it is killed.
const ExitTimeout = 20 * time.Second

// InitFolder returns the folder in a Config.Scratch that holds the socket of an InitListener. A container has it
// at /.ferry. Its name is fixed, since AwaitEnd also looks for the sandboxes that an older ferry started.
func InitFolder(scratch string) string { return filepath.Join(scratch, "porch") }

// An InitListener waits for an init that is started by others, such as a container engine, and connects back:
//
//	ferry-init join FOLDER/SOCKET
//
// FOLDER is the listener's folder as init sees it, and may be read-only. Init holds a lock on it until it exits.
type InitListener struct {
	dir    string
	socket *os.File
	// peer, if set, is the name that init's own socket has.
	peer string
}

// A Launcher is whatever has started the init that connects to an InitListener.
type Launcher interface {
	// Kill ends the sandbox by force, if it can. It is called when init does not exit by itself.
	Kill()
	// Wait is called once, after init has gone. It says how init ended, if it knows.
	Wait() string
}

// ListenInFolder listens on a new socket in dir. Anyone who can reach dir may connect, once.
func ListenInFolder(dir string) (*InitListener, error) {
	folder, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer sys.CloseFDs(folder)
	// An earlier try at the run may have left an init that is about to connect in the
	// same folder, with another workspace. The random name keeps it from finding this one.
	name := "control-" + strings.ToLower(rand.Text())
	l, err := listen(dir, name, sys.SocketIn(folder, name))
	if err != nil {
		return nil, err
	}
	if err := unix.Fchmodat(folder, name, 0o666, 0); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// ListenAbstract listens on an abstract socket, whose name starts with "@". Anyone on the network may connect to that, so it
// accepts only the socket with the name peer. dir is where init would take its lock.
func ListenAbstract(dir, name, peer string) (*InitListener, error) {
	l, err := listen(dir, name, &unix.SockaddrUnix{Name: name})
	if err == nil {
		l.peer = peer
	}
	return l, err
}

func listen(dir, name string, address *unix.SockaddrUnix) (*InitListener, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	l := &InitListener{dir: dir, socket: os.NewFile(uintptr(fd), name)}
	if err = unix.Bind(fd, address); err == nil {
		err = unix.Listen(fd, 1)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// SocketName returns the name of the socket in the listener's folder.
func (l *InitListener) SocketName() string { return l.socket.Name() }

// Close stops listening, and removes the socket.
func (l *InitListener) Close() {
	_ = l.socket.Close()
	_ = os.Remove(filepath.Join(l.dir, l.SocketName()))
}

// Accept sends config to the first init that connects, and waits until that is ready.
// It closes the listener. If it fails, it also ends what launcher has started.
func (l *InitListener) Accept(ctx context.Context, config control.JoinConfig, launcher Launcher) (*Init, error) {
	socket, err := l.accept(ctx)
	l.Close()
	if err != nil {
		launcher.Kill()
		launcher.Wait()
		return nil, err
	}
	conn := control.NewConn(socket)
	first := &Init{Conn: conn, Process: &externalInit{launcher: launcher, conn: conn, dir: l.dir}}
	_ = conn.Send(config) // if init has given up already, its report says more than a failed send
	if err := first.AwaitReady(); err != nil {
		first.Close()
		return nil, err
	}
	return first, nil
}

func (l *InitListener) accept(ctx context.Context) (socket int, err error) {
	defer context.AfterFunc(ctx, func() { _ = l.socket.SetDeadline(time.Unix(1, 0)) })()
	conn, err := l.socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := conn.Read(func(fd uintptr) bool {
		socket, err = l.acceptPeer(int(fd))
		return err != unix.EAGAIN && err != unix.EINTR
	})
	switch {
	case waitErr == nil:
		return socket, err
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	}
	return 0, waitErr
}

// acceptPeer hangs up on those that are waiting, until it comes to init.
func (l *InitListener) acceptPeer(listener int) (int, error) {
	for {
		socket, from, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if named, ok := from.(*unix.SockaddrUnix); err != nil || l.peer == "" || ok && named.Name == l.peer {
			return socket, err
		}
		sys.CloseFDs(socket)
	}
}

// externalInit is an init that a Launcher started, and that has connected back.
// It exits when its connection ends, so that is tried before any force.
type externalInit struct {
	launcher Launcher
	conn     *control.Conn
	dir      string

	once   sync.Once
	ending string
}

func (e *externalInit) End() string {
	e.once.Do(func() {
		e.conn.HangUp()
		if awaitUnlocked(e.dir) != nil {
			e.launcher.Kill()
		}
		e.ending = e.launcher.Wait()
	})
	return cmp.Or(e.ending, "no reason given")
}

// AwaitEnd returns when the sandbox with that Config.Scratch has ended. It is for a sandbox whose supervisor has died.
func AwaitEnd(scratch string) error {
	if _, err := os.Stat(InitFolder(scratch)); err != nil {
		return nil //nolint:nilerr // a sandbox without that folder is ended by the kernel
	}
	return awaitUnlocked(InitFolder(scratch))
}

// awaitUnlocked returns when no init holds its lock on dir.
func awaitUnlocked(dir string) error {
	for started := time.Now(); ; {
		lock, err := state.TryLock(dir, state.Exclusive)
		lock.Release()
		if !errors.Is(err, state.ErrBusy) {
			return nil
		}
		waited := time.Since(started)
		if waited > ExitTimeout {
			return fmt.Errorf("the sandbox is still there after %v", ExitTimeout)
		}
		time.Sleep(min(200*time.Microsecond+waited/4, 100*time.Millisecond))
	}
}
