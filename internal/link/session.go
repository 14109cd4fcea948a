package link

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// ErrOver says that a session, or a run's command, has ended on its node.
var ErrOver = errors.New("the sandbox has ended")

// EnterForJob returns the connection on which Exec starts l.Job. It waits for the sandbox's set-up.
func (l *Link) EnterForJob(ctx context.Context, node config.Node) (*transport.RunConn, error) {
	job := l.Job
	job.New = true
	conn, _, err := l.enter(ctx, node, protocol.Attach{Run: l.Run, View: l.View, Job: job})
	return conn, err
}

// Exec starts command as l.Job in the sandbox of l.Run, and follows it.
func (l *Link) Exec(ctx context.Context, conn *transport.RunConn, command protocol.Command) error {
	return l.Start(ctx, conn, func(_ context.Context, bulk *wire.Channel, proceed func() error) error {
		if err := wire.Send(bulk, command); err != nil {
			return err
		}
		return proceed()
	})
}

// enter opens a connection to a sandbox that is live.
func (l *Link) enter(ctx context.Context, node config.Node, attach protocol.Attach) (*transport.RunConn, []protocol.Offer, error) {
	conn, reply, err := l.Dialer.For(node).Dial(ctx, protocol.Request{Attach: &attach}, nil)
	if err != nil {
		return nil, nil, err
	}
	if reply.Over || reply.NotStarted {
		conn.Close()
		return nil, nil, ErrOver
	}
	opened, err := conn.OpenChannels()
	return opened, reply.Offers, err
}

// A Trade is home's part of a pull or push.
type Trade func(bulk *wire.Channel, offers []protocol.Offer) error

// Exchange calls trade, and returns once the node has done its own part. It is not
// resumed if the connection breaks: the next exchange finds out how far this one came.
func (l *Link) Exchange(ctx context.Context, node config.Node, kind protocol.Exchange, trade Trade) error {
	view := protocol.View{Background: l.View.Background, Brought: l.View.Brought}
	conn, offers, err := l.enter(ctx, node, protocol.Attach{Run: l.Run, View: view, Exchange: kind})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, conn.Close)()
	verdict := make(chan error, 1)
	go func() { verdict <- l.awaitVerdict(conn) }()
	err = trade(conn.Bulk, offers)
	if err != nil {
		conn.Close()
	}
	said := <-verdict
	conn.Close()
	l.Sent, l.Received = conn.Traffic()
	if errors.Is(cmp.Or(err, said), wire.ErrLost) {
		cancelled := context.Cause(ctx)
		return cmp.Or(cancelled, said, err)
	}
	return cmp.Or(err, said)
}

// awaitVerdict returns the outcome of the node's part of an exchange.
func (l *Link) awaitVerdict(conn *transport.RunConn) error {
	for {
		switch event, err := wire.Receive[protocol.Event](conn.Control, protocol.MaxSmall); {
		case err != nil:
			return err
		case event.Fault != nil:
			conn.Close()
			code := event.Fault.Code
			failure := protocol.CheckFault(event.Fault)
			if code == fault.Held {
				failure.Code = code // a push has met a conflict that only the node can see
			}
			return failure
		case event.Ended != nil:
			return nil
		default:
			l.notice(event.Notice)
		}
	}
}

func (l *Link) notice(line string) { l.News.Notice(line[:min(len(line), 2000)]) }
