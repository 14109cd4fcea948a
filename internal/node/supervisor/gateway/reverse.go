//go:build linux

package gateway

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// attachTimeout is how long a connection waits for home to attach. It covers
// the moment after a command starts, and a short loss of the stream.
const attachTimeout = 10 * time.Second

var errDetached = errors.New("it is reached through your machine, and no ferry is attached to the run")

// A reverseDialer makes connections from home's machine, through the clients that have offered to dial.
type reverseDialer struct {
	mu       sync.Mutex
	sessions []*wire.Session
	// offered, if set, is closed at the next offer.
	offered chan struct{}
}

func (d *reverseDialer) offer(session *wire.Session) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sessions = append(slices.DeleteFunc(d.sessions, hasEnded), session)
	if d.offered != nil {
		close(d.offered)
		d.offered = nil
	}
}

func hasEnded(session *wire.Session) bool {
	select {
	case <-session.Done():
		return true
	default:
		return false
	}
}

// pick returns the oldest live session, which is the likeliest to stay, or else what to wait for.
func (d *reverseDialer) pick() (*wire.Session, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sessions = slices.DeleteFunc(d.sessions, hasEnded)
	if len(d.sessions) > 0 {
		return d.sessions[0], nil
	}
	if d.offered == nil {
		d.offered = make(chan struct{})
	}
	return nil, d.offered
}

// dial has home connect to target.
func (d *reverseDialer) dial(ctx context.Context, target string) (net.Conn, error) {
	for {
		session, offered := d.pick()
		if session != nil {
			if conn, err := egress.Connect(ctx, session, protocol.TunnelRequest{Dial: target}); err == nil || !hasEnded(session) {
				return conn, err
			}
			continue
		}
		select {
		case <-offered:
		case <-time.After(attachTimeout):
			return nil, errDetached
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
