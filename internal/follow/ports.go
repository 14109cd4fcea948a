package follow

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// Any process that follows a run may serve its published ports. Each port is served by the first that can
// listen on it, which shows that by a lock in the run's folder. The others take over when it has left.

// LookEvery is how often a process that serves ports looks at the run's record, and tries those that it lacks.
const LookEvery = 200 * time.Millisecond

// portPatience is how long a port that is taken has to come free. The companion of a run that has just ended may still have it.
const portPatience = time.Second

// errUnpublished ends the service of a port that the user has closed.
var errUnpublished = errors.New("the port was closed")

func portLock(run *runs.Run, port protocol.Published) string {
	return run.Path(fmt.Sprint("port-", port.Local))
}

// IsServed reports whether some ferry is listening on a published port of run.
func IsServed(run *runs.Run, port protocol.Published) bool { return state.Busy(portLock(run, port)) }

// Address is where a published port is at home.
func Address(port protocol.Published) string { return fmt.Sprint("127.0.0.1:", port.Local) }

func listenAtHome(port protocol.Published) (net.Listener, error) {
	listener, err := net.Listen("tcp", Address(port))
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fault.New(fault.Refused, "port %d of this machine cannot be opened: %w", port.Local, failed.Err).
			WithHint("give another as LOCAL:%[1]d; 0:%[1]d picks a free one", port.Port)
	}
	return listener, err
}

// claimPort listens on a port that is new to its run. It returns the port with the number that a Local of 0 has got.
func claimPort(port protocol.Published) (net.Listener, protocol.Published, error) {
	const tries = 20
	listener, err := listenAtHome(port)
	for try := 0; errors.Is(err, syscall.EADDRINUSE) && try < tries; try++ {
		time.Sleep(portPatience / tries)
		listener, err = listenAtHome(port)
	}
	if err == nil {
		port.Local = uint16(listener.Addr().(*net.TCPAddr).Port)
	}
	return listener, port, err
}

// FreePort returns an error unless the port is free at home. For a Local of 0 it picks one.
func FreePort(port protocol.Published) (protocol.Published, error) {
	listener, port, err := claimPort(port)
	if err != nil {
		return port, err
	}
	return port, listener.Close()
}

// A recordView reads a run's tunnels from its record, which other processes change. It is safe for concurrent use.
type recordView struct {
	path string

	mu      sync.Mutex
	read    fs.FileInfo
	tunnels protocol.Tunnels
}

// known is what current returned last.
func (v *recordView) known() protocol.Tunnels {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.tunnels
}

// current returns what it last knew, if the record cannot be read.
func (v *recordView) current() protocol.Tunnels {
	v.mu.Lock()
	defer v.mu.Unlock()
	info, err := os.Stat(v.path)
	if err != nil || v.read != nil && os.SameFile(info, v.read) && info.ModTime().Equal(v.read.ModTime()) && info.Size() == v.read.Size() {
		return v.tunnels
	}
	if record, err := state.Load[runs.Record](v.path); err == nil {
		v.read = info
		v.tunnels = record.Tunnels
	}
	return v.tunnels
}

// A servedPort is a published port that this process listens on.
type servedPort struct {
	listener net.Listener
	end      context.CancelCauseFunc
	lock     *state.Lock
}

func (p *servedPort) close(cause error) {
	p.end(cause)
	_ = p.listener.Close()
	p.lock.Release()
}

// publish leads the connections of listener into the sandbox, until ctx ends or the port is closed.
func (t *tunnels) publish(ctx context.Context, port protocol.Published, listener net.Listener) *servedPort {
	ctx, end := context.WithCancelCause(ctx)
	go egress.Accept(listener, func(near net.Conn) {
		t.joined.RLock()
		defer t.joined.RUnlock()
		defer near.Close()
		select {
		case connection := <-t.connections:
			lead(ctx, near, connection, port.Port)
		case <-ctx.Done():
		}
	})
	return &servedPort{listener: listener, end: end}
}

// lead joins near to a port inside. Only errUnpublished cuts that off: at any other end, what has arrived is still passed on.
func lead(ctx context.Context, near net.Conn, connection *wire.Session, inside uint16) {
	far, err := egress.Connect(ctx, connection, protocol.TunnelRequest{Inside: inside})
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errUnpublished) {
			_ = near.Close()
			_ = far.Close()
		}
	})()
	egress.JoinOver(connection, near, far)
}

// tend keeps served in step with the run's record until ctx ends, and then closes them all.
func (t *tunnels) tend(ctx context.Context, run *runs.Run, served map[protocol.Published]*servedPort) {
	for ctx.Err() == nil {
		wanted := t.record.current().Publish
		for port, one := range served {
			if !slices.Contains(wanted, port) {
				one.close(errUnpublished)
				delete(served, port)
			}
		}
		for _, port := range wanted {
			// Only a record of an earlier build has a Local of 0, for which each follower picks a port as it begins.
			if served[port] == nil && port.Local != 0 {
				if listener, err := listenAtHome(port); err == nil {
					served[port] = t.publish(ctx, port, listener)
				}
			}
			if one := served[port]; one != nil && one.lock == nil {
				one.lock, _ = TryLock(portLock(run, port)) // a new run has no folder yet
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(LookEvery):
		}
	}
	for _, one := range served {
		one.close(nil)
	}
}

// TryLock locks a folder within a run's own, and makes it if the run's is there. Whoever only
// asks whether it is locked holds it for a moment, so it tries several times before it returns state.ErrBusy.
func TryLock(dir string) (*state.Lock, error) {
	_ = os.Mkdir(dir, 0o700) // the lock tells if it is not there
	lock, err := state.TryLock(dir, state.Exclusive)
	for try := 0; errors.Is(err, state.ErrBusy) && try < 5; try++ {
		time.Sleep(10 * time.Millisecond)
		lock, err = state.TryLock(dir, state.Exclusive)
	}
	return lock, err
}
