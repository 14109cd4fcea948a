package ferry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// parsePublished reads values of -p. A LOCAL of 0 picks a free port.
func parsePublished(texts []string) (ports []protocol.Published, err error) {
	for _, text := range texts {
		local, inside, mapped := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "127.0.0.1:"), ":")
		if !mapped {
			inside = local
		}
		var port protocol.Published
		if port.Port, err = egress.ParsePort(inside); err == nil && local != "0" {
			port.Local, err = egress.ParsePort(local)
		}
		if slices.Contains(ports, port) && err == nil {
			continue
		}
		if err == nil && port.Local != 0 && slices.ContainsFunc(ports, func(p protocol.Published) bool { return p.Local == port.Local }) {
			err = fmt.Errorf("port %d is given twice", port.Local)
		}
		if err != nil {
			return nil, fault.New(fault.Usage, "-p %q: %w", text, err).WithHint("write -p 3000, or -p 8080:3000 for port 8080 of this machine's loopback")
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// parseForwards reads values of --forward.
func parseForwards(texts []string) (forwards []protocol.Forward, err error) {
	for _, text := range texts {
		forward, err := parseForward(strings.TrimSpace(text))
		if slices.Contains(forwards, forward) {
			continue
		}
		if err == nil && slices.ContainsFunc(forwards, func(f protocol.Forward) bool { return f.Port == forward.Port }) {
			err = fmt.Errorf("port %d of the sandbox is given twice", forward.Port)
		}
		if err != nil {
			return nil, fault.New(fault.Usage, "--forward %q: %w", text, err).
				WithHint("write --forward 5432 or --forward db.example.com:5432; 6543:db.example.com:5432 puts it on port 6543 inside")
		}
		forwards = append(forwards, forward)
	}
	return forwards, nil
}

func parseForward(text string) (protocol.Forward, error) {
	first, rest, several := strings.Cut(text, ":")
	inside, err := egress.ParsePort(first)
	if err == nil && several {
		text = rest
	}
	if !strings.Contains(text, ":") {
		text = "localhost:" + text
	}
	target, err := egress.ParseTarget(text, 0)
	if inside == 0 {
		inside = target.Port
	}
	if target.Host == egress.HomeHost {
		target.Host = "localhost"
	}
	return protocol.Forward{Port: inside, Target: target.String()}, err
}

// tunnels are the connections between home and a sandbox that do not go through the proxy's policy.
type tunnels struct {
	// named is all that home will dial for the node.
	named []string
	// sessions hands the present connection to whoever needs it. Between
	// connections nothing is handed out, so clients wait as for a slow server.
	sessions chan *wire.Session
}

// openTunnels sets f.tunnels from f.run.Tunnels before the first connection of
// a client that sees a command through: run, attach, wait, or a session's exec.
// A port that is taken fails a new run. For one that is out already it is only
// noted, since another client of the run may be serving it.
func (f *follower) openTunnels(ctx context.Context) (end func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	f.tunnels = tunnels{named: f.run.Tunnels.Dial, sessions: make(chan *wire.Session)}
	var listeners []net.Listener
	stop := func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
		cancel()
	}
	for _, port := range f.run.Tunnels.Publish {
		listener, err := f.publish(ctx, port)
		if err != nil && f.run.State == "" {
			stop()
			return nil, err
		} else if err != nil {
			f.notice("%s", err)
			continue
		}
		listeners = append(listeners, listener)
		f.notice("port %d of the sandbox is at %s", port.Port, listener.Addr())
	}
	return stop, nil
}

// publish leads connections on this machine's loopback into the sandbox, until
// the listener is closed. It must follow openTunnels.
func (f *follower) publish(ctx context.Context, port protocol.Published) (net.Listener, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port.Local))
	if err != nil {
		if failed, ok := errors.AsType[*net.OpError](err); ok {
			err = failed.Err
		}
		return nil, fault.New(fault.Refused, "port %d of this machine cannot be opened: %w", port.Local, err).
			WithHint("give another as LOCAL:%[1]d; 0:%[1]d picks a free one", port.Port)
	}
	go egress.Accept(listener, func(near net.Conn) {
		defer near.Close()
		select {
		case session := <-f.tunnels.sessions:
			if far, err := egress.Connect(ctx, session, protocol.Errand{Inside: port.Port}); err == nil {
				egress.JoinOver(session, near, far)
			}
		case <-ctx.Done():
		}
	})
	return listener, nil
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
