//go:build linux

package supervisor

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

// homePatience is how long a connection waits for home to attach. It covers
// the moment after a command starts, and a short loss of the stream.
const homePatience = 10 * time.Second

var errDetached = errors.New("it is reached through your machine, and no ferry is attached to the run")

// A homeLine has the sessions on which home has offered to dial for the sandbox.
type homeLine struct {
	mu       sync.Mutex
	sessions []*wire.Session
	// offered, if set, is closed at the next offer.
	offered chan struct{}
}

func (h *homeLine) offer(session *wire.Session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sessions = append(slices.DeleteFunc(h.sessions, hasEnded), session)
	if h.offered != nil {
		close(h.offered)
		h.offered = nil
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
func (h *homeLine) pick() (*wire.Session, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sessions = slices.DeleteFunc(h.sessions, hasEnded); len(h.sessions) > 0 {
		return h.sessions[0], nil
	}
	if h.offered == nil {
		h.offered = make(chan struct{})
	}
	return nil, h.offered
}

// dial has home connect to target.
func (h *homeLine) dial(ctx context.Context, target string) (net.Conn, error) {
	for {
		session, offered := h.pick()
		if session != nil {
			if conn, err := egress.Connect(ctx, session, protocol.Errand{Dial: target}); err == nil || !hasEnded(session) {
				return conn, err
			}
			continue
		}
		select {
		case <-offered:
		case <-time.After(homePatience):
			return nil, errDetached
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
