package follow

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/wire"
)

// AwaitSession waits until a session takes commands, or until a signal comes on streams.
// If the session has ended instead, what it left is brought home.
func AwaitSession(ctx context.Context, c *call.Call, session *runs.Run, streams call.Streams) (isUp bool, err error) {
	f := newFollower(c, session, awaitingSession, call.Streams{})
	untilSignal, stop := streams.UntilSignal(ctx)
	err = f.attach(untilSignal)
	_ = stop() // a signal only ends the wait, and that is over
	if errors.Is(err, link.ErrDetached) {
		Leave(ctx, c, session)
		return true, nil
	}
	return false, f.finish(ctx, err)
}

// EndSession stops a session's sandbox, and holds the work that was not pulled.
func EndSession(ctx context.Context, c *call.Call, session *runs.Run) (err error) {
	f := newFollower(c, session, stopping, call.Streams{})
	if session.State == runs.Running {
		err = f.attach(ctx)
	}
	return f.finish(ctx, err)
}

// Moved counts the bytes that an exchange has put on the stream.
type Moved struct{ Sent, Received int64 }

// Exchange has trade do home's part of a pull or a push.
func Exchange(
	ctx context.Context, c *call.Call, session *runs.Run, kind protocol.Exchange, trade func(*wire.Channel, []protocol.Offer) error,
) (Moved, error) {
	node, err := nodeOf(ctx, c, session)
	if err != nil {
		return Moved{}, err
	}
	f := newFollower(c, session, connected, call.Streams{})
	f.link.View.Brought = result.Brought(session, false)
	err = f.link.Exchange(ctx, node, kind, trade)
	return Moved{Sent: f.link.Sent, Received: f.link.Received}, err
}

// HoldPorts keeps the session's own ports open, and extra too unless that is nil, until ctx or the
// session ends. Once connections are taken, ready is called with the local address of extra.
func HoldPorts(ctx context.Context, c *call.Call, session *runs.Run, extra *protocol.Published, ready func(address string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := newFollower(c, session, connected, call.Streams{})
	address := ""
	var listener net.Listener
	switch {
	case extra == nil:
	case slices.Contains(session.Tunnels.Publish, *extra) && IsServed(session, *extra):
		address = Address(*extra)
	default:
		var err error
		if listener, err = listenAtHome(*extra); err != nil {
			return err
		}
		defer listener.Close()
		address = listener.Addr().String()
	}
	closeTunnels, err := f.openTunnels(ctx)
	if err != nil {
		return err
	}
	defer closeTunnels()
	if listener != nil {
		f.tunnels.publish(ctx, *extra, listener)
	}
	announce := sync.OnceFunc(func() { ready(address) })
	f.link.Beside = func(ctx context.Context, connection *wire.Session) {
		announce()
		f.beside(ctx, connection)
	}
	if err := f.attach(ctx); err != nil {
		return err
	}
	return link.ErrOver
}
