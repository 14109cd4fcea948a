package follow

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/wire"
)

// tunnels are the connections between home and a sandbox that do not go through the proxy's policy.
type tunnels struct {
	// named is all that home will dial for the node.
	named []string
	// connections hands the present connection to the node to whoever needs it. While
	// there is none, nothing is handed out, so clients wait as they would for a slow server.
	connections chan *wire.Session
	// handOver, if set, is called when the command has started.
	handOver func()
}

// startsRun reports whether the follower starts the run itself, and not only a command in it.
func (f *follower) startsRun() bool { return f.mode.starts && f.link.Job.ID == "" }

// openTunnels comes before the first connection of a follower that sees a command through.
// A port that is taken fails a new run. For a run that is out already, another
// follower may be serving the port, and this one takes over when that has left.
func (f *follower) openTunnels(ctx context.Context) (closeTunnels func(), err error) {
	hasAny := len(f.run.Tunnels.Dial)+len(f.run.Tunnels.Publish) > 0
	// Those of a new session are kept from its first command on.
	if f.call.Keeper != nil && hasAny && f.mode != openingSession {
		return f.keepTunnels()
	}
	return f.tunnels.serve(ctx, f.call, f.run, f.startsRun())
}

// serve listens on the run's published ports until ctx ends or stop is called.
func (t *tunnels) serve(ctx context.Context, c *call.Call, run *runs.Run, isNew bool) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	t.named = run.Tunnels.Dial
	t.connections = make(chan *wire.Session)
	var serving sync.WaitGroup
	stop = func() {
		cancel()
		serving.Wait()
	}
	isSession := run.IsSession()
	for _, port := range run.Tunnels.Publish {
		listener, err := listenAtHome(port)
		switch {
		case err != nil && isNew:
			stop()
			return nil, err
		case isSession && isNew:
			_ = listener.Close() // nothing listens inside before the session's first command
			continue
		case err != nil && !isSession:
			c.Notice("%s", err)
		case err == nil && (!isSession || port.Local == 0):
			c.Notice("port %d of the sandbox is at %s", port.Port, listener.Addr())
		}
		serving.Go(func() { t.publish(ctx, port, listener) })
	}
	return stop, nil
}

func listenAtHome(port protocol.Published) (net.Listener, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port.Local))
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fault.New(fault.Refused, "port %d of this machine cannot be opened: %w", port.Local, failed.Err).
			WithHint("give another as LOCAL:%[1]d; 0:%[1]d picks a free one", port.Port)
	}
	return listener, err
}

// publish leads the connections of listener into the sandbox until ctx ends,
// and closes it. Without a listener it first waits for the port to be free.
func (t *tunnels) publish(ctx context.Context, port protocol.Published, listener net.Listener) {
	for listener == nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
			listener, _ = listenAtHome(port)
		}
	}
	defer listener.Close()
	go egress.Accept(listener, func(near net.Conn) {
		defer near.Close()
		select {
		case connection := <-t.connections:
			if far, err := egress.Connect(ctx, connection, protocol.TunnelRequest{Inside: port.Port}); err == nil {
				egress.JoinOver(connection, near, far)
			}
		case <-ctx.Done():
		}
	})
	<-ctx.Done()
}

// beside runs beside each connection to the run, once its command has started, until ctx ends.
func (f *follower) beside(ctx context.Context, connection *wire.Session) {
	f.tunnels.offerToDial(ctx, connection, f.call.Notice)
	renewals := f.renewals(ctx)
	for {
		select {
		case f.tunnels.connections <- connection:
		case keys, isOpen := <-renewals:
			if !isOpen {
				renewals = nil
			} else if egress.Send(ctx, connection, protocol.TunnelRequest{Renew: keys}) != nil {
				return // the next connection gets them again
			}
		case <-ctx.Done():
			return
		}
	}
}

// offerToDial dials for the node what the user named, and nothing else that it may ask for.
func (t *tunnels) offerToDial(ctx context.Context, connection *wire.Session, notice func(string, ...any)) {
	named := t.named
	if len(named) == 0 {
		return
	}
	var failed sync.Map
	go egress.ServeTunnelRequests(connection, func(request protocol.TunnelRequest) (net.Conn, error) {
		if !slices.Contains(named, request.Dial) {
			return nil, errors.New("the user did not name it")
		}
		conn, err := egress.DialNamed(ctx, request.Dial)
		if err != nil && ctx.Err() == nil {
			if _, told := failed.LoadOrStore(request.Dial, true); !told {
				notice("the command asked for %s, which this machine cannot reach: %s", request.Dial, err)
			}
		}
		return conn, err
	})
	_ = egress.Send(ctx, connection, protocol.TunnelRequest{Offer: true}) // it fails only with the connection
}

// keepTunnels is openTunnels for a call with a Keeper. A second follower serves the
// tunnels until the run ends, and f serves none, so that what goes through them outlasts f.
func (f *follower) keepTunnels() (closeTunnels func(), err error) {
	keeper, id := f.call.Keeper, f.run.ID
	if !keeper.Claim(id) {
		return func() {}, nil
	}
	ctx, cancel := context.WithCancel(keeper.Lifetime)
	// It gets a record of its own, since f goes on changing the run's.
	kept := newFollower(f.call.InBackground(), &runs.Run{Record: runs.Record{ID: id}}, inBackground, call.Streams{})
	stopServing, err := kept.tunnels.serve(ctx, kept.call, f.run, f.startsRun())
	if err != nil {
		cancel()
		keeper.Release(id)
		return nil, err
	}
	ended := make(chan struct{})
	release := func() {
		cancel()
		stopServing()
		keeper.Release(id)
		close(ended)
	}
	var handOver sync.Once
	f.tunnels.handOver = func() {
		handOver.Do(func() {
			kept.run.Node = f.run.Node
			go func() {
				defer release()
				_ = kept.attach(ctx) // the next call on the run tries again
			}()
		})
	}
	if !f.startsRun() {
		f.tunnels.handOver()
	}
	return func() {
		handOver.Do(release)
		// The next run may want the same ports at once.
		if f.link.Ending != nil && !f.run.IsSession() {
			cancel()
			<-ended
		}
	}, nil
}
