package link

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/wire"
)

// ErrOver says that a session has ended on its node.
var ErrOver = errors.New("the session has ended")

// Exec starts command as l.Job in the session that l.Run is, and follows it.
func (l *Link) Exec(ctx context.Context, node config.Node, command protocol.Command) error {
	job := l.Job
	job.New = true
	session, _, err := enter(ctx, l.Dialer, node, protocol.Attach{Run: l.Run, View: l.View, Job: job})
	if err != nil {
		return err
	}
	return l.Start(ctx, session, func(_ context.Context, bulk *wire.Channel, proceed func() error) error {
		if err := wire.Send(bulk, command); err != nil {
			return err
		}
		return proceed()
	})
}

func enter(ctx context.Context, dialer *reach.Dialer, node config.Node, attach protocol.Attach) (*reach.Session, []protocol.Offer, error) {
	conn, reply, err := dialer.Dial(ctx, node, protocol.Request{Attach: &attach}, nil)
	if err != nil {
		return nil, nil, err
	}
	if reply.Over || reply.NotStarted {
		conn.Close()
		return nil, nil, ErrOver
	}
	session, err := conn.Session()
	return session, reply.Offers, err
}

// Exchange has trade do home's part of a pull or push on the bulk channel, and
// returns once the node has done its own. It is not taken up again if the
// connection breaks: another exchange finds out how far this one came.
func (l *Link) Exchange(ctx context.Context, node config.Node, kind protocol.Exchange, trade func(*wire.Channel, []protocol.Offer) error) error {
	session, offers, err := enter(ctx, l.Dialer, node, protocol.Attach{Run: l.Run, Exchange: kind})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, session.Close)()
	verdict := make(chan error, 1)
	go func() { verdict <- l.awaitVerdict(session) }()
	err = trade(session.Bulk, offers)
	if err != nil {
		session.Close()
	}
	said := <-verdict
	session.Close()
	l.Sent, l.Received = session.Traffic()
	if errors.Is(cmp.Or(err, said), wire.ErrLost) {
		return cmp.Or(context.Cause(ctx), said, err)
	}
	return cmp.Or(err, said)
}

func (l *Link) awaitVerdict(session *reach.Session) error {
	for {
		switch event, err := wire.Receive[protocol.Event](session.Control, protocol.MaxSmall); {
		case err != nil:
			return err
		case event.Fault != nil:
			session.Close()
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
