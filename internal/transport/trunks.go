package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// trunkIdle is how long a trunk stays open with nothing on it. That spans the time for which a model thinks between two commands.
const trunkIdle = 2 * time.Minute

// Trunks keeps a stream to each node open, and carries the commands and copies in its sandboxes over that one. They then start no
// process at either end, such as ssh or the node program. The zero value is ready to use, and it is safe for concurrent use.
type Trunks struct {
	mutex sync.Mutex
	byKey map[string]*trunk
}

type trunk struct {
	// opened is closed once session and peer are set. session stays nil if the node cannot carry a trunk, or was not reached.
	opened  chan struct{}
	session *wire.Session
	peer    Peer

	// The mutex of Trunks guards these two.
	users int
	idle  *time.Timer
}

// Close ends every trunk, with whatever is on it. A later call opens a new one.
func (t *Trunks) Close() {
	t.mutex.Lock()
	all := t.byKey
	t.byKey = nil
	t.mutex.Unlock()
	for _, each := range all {
		each.close()
	}
}

func (k *trunk) close() {
	<-k.opened
	if k.session != nil {
		k.session.Close()
	}
}

// Share returns a DialFunc that uses a trunk for the requests that can have one, and otherwise alone.
// key stands for the node that alone reaches.
func (e *Env) Share(key string, alone DialFunc) DialFunc {
	t := e.Trunks
	key = e.StateDir + "\x00" + key
	return func(ctx context.Context, request protocol.Request, alive func()) (*Conn, protocol.Reply, error) {
		if t == nil || request.Attach == nil || request.Attach.Job.ID == "" {
			return alone(ctx, request, alive)
		}
		k, isNew := t.take(key)
		if isNew {
			if err := k.open(ctx, request.Attach.Run, alone); err != nil {
				t.forget(key, k)
				return nil, protocol.Reply{}, err
			}
		}
		release := sync.OnceFunc(func() { t.release(key, k) })
		conn, reply, err := AwaitReply(ctx, func() (*Conn, error) { return k.send(ctx, request, release) })
		if err != nil {
			release()
		}
		if !errors.Is(err, wire.ErrLost) || ctx.Err() != nil {
			return conn, reply, err
		}
		// That a trunk has died says nothing of the node. Any request is safe to repeat.
		return alone(ctx, request, alive)
	}
}

// take returns the node's trunk, for one more user. If it is new, the caller must open it.
func (t *Trunks) take(key string) (k *trunk, isNew bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	k = t.byKey[key]
	if k == nil || k.hasDied() {
		isNew = true
		k = &trunk{opened: make(chan struct{})}
		if t.byKey == nil {
			t.byKey = map[string]*trunk{}
		}
		t.byKey[key] = k
	}
	k.users++
	if k.idle != nil {
		k.idle.Stop()
	}
	return k, isNew
}

func (k *trunk) hasDied() bool {
	return isClosed(k.opened) && k.session != nil && isClosed(k.session.Done())
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func (t *Trunks) release(key string, k *trunk) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	k.users--
	if k.users == 0 {
		k.idle = time.AfterFunc(trunkIdle, func() { t.closeIfUnused(key, k) })
	}
}

func (t *Trunks) closeIfUnused(key string, k *trunk) {
	t.mutex.Lock()
	isUnused := k.users == 0
	if isUnused && t.byKey[key] == k {
		delete(t.byKey, key)
	}
	t.mutex.Unlock()
	if isUnused {
		k.close()
	}
}

func (t *Trunks) forget(key string, k *trunk) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.byKey[key] == k {
		delete(t.byKey, key)
	}
}

// open asks the node of a run for a trunk.
func (k *trunk) open(ctx context.Context, run string, dial DialFunc) error {
	defer close(k.opened)
	conn, reply, err := dial(ctx, protocol.Request{Trunk: true, Probe: &protocol.Probe{Runs: []string{run}}}, nil)
	if err != nil {
		return err
	}
	if !reply.Trunk {
		conn.Close()
		return nil
	}
	k.session = wire.Client(conn.Stream(), false) // the streams on it compress their own frames
	k.peer = conn.peer
	return nil
}

// send opens a stream on the trunk for a request. Where there is no trunk to use, the error is wire.ErrLost.
func (k *trunk) send(ctx context.Context, request protocol.Request, onClose func()) (*Conn, error) {
	select {
	case <-k.opened:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if k.session == nil {
		return nil, wire.ErrLost
	}
	stream, err := k.session.OpenBare()
	if err != nil {
		return nil, err
	}
	conn := k.peer.Connect(stream, io.NopCloser(stream))
	conn.AtClose(onClose)
	if err := k.peer.send(conn.requests, request); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
