package egress

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// maxErrands bounds the channels that a peer may keep open beside a run's own.
const maxErrands = 4096

// lastWords is how long a connection has to take what came before its session ended.
const lastWords = 2 * time.Second

// Send has the peer of session carry out an errand.
func Send(ctx context.Context, session *wire.Session, errand protocol.Errand) error {
	channel, err := ask(ctx, session, errand)
	if err == nil {
		channel.Close()
	}
	return err
}

// Connect has the peer of session carry out an errand that makes a connection.
func Connect(ctx context.Context, session *wire.Session, errand protocol.Errand) (net.Conn, error) {
	channel, err := ask(ctx, session, errand)
	if err != nil {
		return nil, err
	}
	return channel.Conn(), nil
}

func ask(ctx context.Context, session *wire.Session, errand protocol.Errand) (*wire.Channel, error) {
	channel, err := session.Open()
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, channel.Close)()
	var done protocol.ErrandDone
	if err = wire.Send(channel, errand); err == nil {
		done, err = wire.Receive[protocol.ErrandDone](channel, 4<<10)
	}
	if err == nil && done.Error != "" {
		err = errors.New(done.Error)
	}
	if err != nil {
		channel.Close()
		return nil, err
	}
	return channel, nil
}

// ServeErrands has do carry out each errand that the peer of session sends,
// until the session ends. A connection that do returns is joined to the errand's channel.
func ServeErrands(session *wire.Session, do func(protocol.Errand) (net.Conn, error)) {
	open := make(chan struct{}, maxErrands)
	for {
		channel, err := session.Accept()
		if err != nil {
			return
		}
		select {
		case open <- struct{}{}:
		case <-session.Done():
			return
		}
		go func() {
			defer func() { <-open }()
			serveErrand(session, channel, do)
		}()
	}
}

func serveErrand(session *wire.Session, channel *wire.Channel, do func(protocol.Errand) (net.Conn, error)) {
	var conn net.Conn
	var done protocol.ErrandDone
	errand, err := wire.Receive[protocol.Errand](channel, 256<<10)
	if err == nil {
		conn, err = do(errand)
	}
	if err != nil {
		done.Error = err.Error()[:min(len(err.Error()), 1000)]
	}
	_ = wire.Send(channel, done) // a lost session also ends the Join
	if err != nil || conn == nil {
		channel.Close()
		return
	}
	JoinOver(session, conn, channel.Conn())
}

// JoinOver is [Join] for a far end that is a channel of session. It does not
// outlast the session, even where near is silent or has stopped reading.
func JoinOver(session *wire.Session, near, far net.Conn) {
	joined := make(chan struct{})
	defer close(joined)
	go func() {
		select {
		case <-joined:
		case <-session.Done():
			// What has arrived may be the last words of a command that then ended.
			_ = near.SetDeadline(time.Now().Add(lastWords))
		}
	}()
	Join(near, far)
}

// AtHome is how an errand names a port of home's loopback.
func AtHome(port uint16) string { return Target{"localhost", port}.String() }

// DialNamed connects to a HOST:PORT that the user named, with no policy.
func DialNamed(ctx context.Context, target string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", target)
}
