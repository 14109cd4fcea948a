package ferry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/wire"
)

// tunnels are the connections between home and a sandbox that do not go through the proxy's policy.
type tunnels struct {
	// named is all that home will dial for the node.
	named []string
	// sessions hands the present connection to whoever needs it. Between
	// connections nothing is handed out, so clients wait as for a slow server.
	sessions chan *wire.Session
	// handOver, if set, is called when the command has started.
	handOver func()
}

// openTunnels sets f.tunnels from f.run.Tunnels before the first connection of
// a client that sees a command through: run, attach, wait, or a session's exec.
// A port that is taken fails a new run. Of one that is out already, another
// client may be serving it, and this one takes over when that has left.
func (f *follower) openTunnels(ctx context.Context) (end func(), err error) {
	// A new session's are kept from its first exec on.
	hasAny, isNewSession := len(f.run.Tunnels.Dial)+len(f.run.Tunnels.Publish) > 0, f.run.State == "" && f.run.IsSession()
	if keeper := egress.KeeperOf(ctx); keeper != nil && hasAny && !isNewSession {
		return f.keepTunnels(keeper)
	}
	return f.serveTunnels(ctx)
}

func (f *follower) serveTunnels(ctx context.Context) (end func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	f.tunnels = tunnels{named: f.run.Tunnels.Dial, sessions: make(chan *wire.Session)}
	var serving sync.WaitGroup
	end = func() {
		cancel()
		serving.Wait()
	}
	isNew, isSession := f.run.State == "", f.run.IsSession()
	for _, port := range f.run.Tunnels.Publish {
		listener, err := listenAtHome(port)
		switch {
		case err != nil && isNew:
			end()
			return nil, err
		case isSession && isNew:
			_ = listener.Close() // nothing listens inside before the session's first command
			continue
		case err != nil && !isSession:
			f.notice("%s", err)
		case err == nil && (!isSession || port.Local == 0):
			f.notice("port %d of the sandbox is at %s", port.Port, listener.Addr())
		}
		serving.Go(func() { f.tunnels.publish(ctx, port, listener) })
	}
	return end, nil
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
		case session := <-t.sessions:
			if far, err := egress.Connect(ctx, session, protocol.Errand{Inside: port.Port}); err == nil {
				egress.JoinOver(session, near, far)
			}
		case <-ctx.Done():
		}
	})
	<-ctx.Done()
}

// Port puts a port of the session, [LOCAL:]PORT, on this machine's loopback until
// ctx ends, which is no error. Meanwhile the session is not idle, and the ports of
// its own Network are open too; with port "", only those. Once connections are
// taken, ready is called with the local address.
func (s *Session) Port(ctx context.Context, port string, ready func(address string)) error {
	_, err := onSession(ctx, s, func(k *call, run *runs.Run) (struct{}, error) {
		f := &follower{call: k, run: run}
		f.connect(Streams{}, link.NewView(false, false))
		return struct{}{}, cmp.Or(f.holdPort(ctx, port, ready), link.ErrOver)
	})
	if ctx.Err() != nil {
		err = nil
	}
	return err
}

func (f *follower) holdPort(ctx context.Context, text string, ready func(address string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var address string
	publish := func() {}
	if text != "" {
		ports, err := parsePublished([]string{text})
		if err != nil {
			return err
		}
		listener, err := listenAtHome(ports[0])
		if err != nil {
			return err
		}
		defer listener.Close()
		address, publish = listener.Addr().String(), func() { f.tunnels.publish(ctx, ports[0], listener) }
	}
	closeTunnels, err := f.openTunnels(ctx)
	if err != nil {
		return err
	}
	defer closeTunnels()
	go publish()
	announce := sync.OnceFunc(func() { ready(address) })
	f.link.Beside = func(ctx context.Context, session *wire.Session) {
		announce()
		f.beside(ctx, session)
	}
	return f.attach(ctx)
}

// beside runs beside each connection to the run, once its command has started, until ctx ends.
func (f *follower) beside(ctx context.Context, session *wire.Session) {
	f.offerToDial(ctx, session)
	for renewals := f.renewals(ctx); ; {
		select {
		case f.tunnels.sessions <- session:
		case keys, ok := <-renewals:
			if !ok {
				renewals = nil
			} else if egress.Send(ctx, session, protocol.Errand{Renew: keys}) != nil {
				return // the next connection gets them again
			}
		case <-ctx.Done():
			return
		}
	}
}

// offerToDial dials for the node what the user named, and nothing else that it may ask for.
func (f *follower) offerToDial(ctx context.Context, session *wire.Session) {
	named := f.tunnels.named
	if len(named) == 0 {
		return
	}
	var failed sync.Map
	go egress.ServeErrands(session, func(errand protocol.Errand) (net.Conn, error) {
		if !slices.Contains(named, errand.Dial) {
			return nil, errors.New("the user did not name it")
		}
		conn, err := egress.DialNamed(ctx, errand.Dial)
		if err != nil && ctx.Err() == nil {
			if _, told := failed.LoadOrStore(errand.Dial, true); !told {
				f.notice("the command asked for %s, which this machine cannot reach: %s", errand.Dial, err)
			}
		}
		return conn, err
	})
	_ = egress.Send(ctx, session, protocol.Errand{Offer: true}) // it fails only with the connection
}
