//go:build linux

package services

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/gateway"
	"github.com/ferry/ferry/internal/protocol"
)

// addressOf returns where the others find the service with that index, or for -1 the command. The addresses are
// at the end of egress.StandInRange, which the proxy gives out from the start.
func addressOf(index int) netip.Addr { return netip.AddrFrom4([4]byte{198, 19, 255, byte(index + 2)}) }

// hostsFile leads a service's own names to its loopback, where it may then listen.
func (g *Group) hostsFile(own protocol.Service) string {
	var file strings.Builder
	add := func(address any, names ...string) {
		if len(names) > 0 {
			fmt.Fprintln(&file, address, strings.Join(names, " "))
		}
	}
	add("127.0.0.1", "localhost")
	add("::1", "localhost", "ip6-localhost", "ip6-loopback")
	add("127.0.0.1", append([]string{own.Hostname}, own.Names...)...)
	for _, line := range own.Hosts {
		name, address, _ := strings.Cut(line, ":")
		add(address, name)
	}
	add(addressOf(-1), g.config.CommandNames...)
	for i, other := range g.config.List {
		if other.Name != own.Name {
			add(addressOf(i), other.Names...)
		}
	}
	return file.String()
}

// connect gives the command and the services their ways to each other, and the services theirs to the proxy.
func (g *Group) connect() error {
	c := g.config
	peers := gateway.Peers{addressOf(-1): func(_ context.Context, port uint16) (net.Conn, error) { return c.Sandbox.Dial(int(port)) }}
	networked := slices.DeleteFunc(slices.Clone(g.services), func(s *service) bool { return len(s.Names) == 0 })
	for _, s := range networked {
		peers[addressOf(slices.Index(g.services, s))] = s.dial
	}
	for _, s := range networked {
		leave, err := c.Gateway.Adjoin(g.alive, s.box, peers)
		if err != nil {
			return fmt.Errorf("the service %s can have no network: %w", s.Name, err)
		}
		g.leaves = append(g.leaves, leave)
		for _, name := range s.Names {
			c.Gateway.Name(name, s.dial)
		}
		for _, port := range s.Ports {
			if err := g.publish(s, port); err != nil {
				return errCannotPublish(s, port, err)
			}
		}
	}
	for _, s := range networked {
		for _, port := range slices.Concat(s.Exposed, s.box.Image.Ports) {
			if s.SharesLoopback {
				_ = g.publish(s, protocol.ServicePort{Published: port, Target: port}) // one that is published has the port already
			}
		}
	}
	return nil
}

func errCannotPublish(s *service, port protocol.ServicePort, cause error) error {
	return fault.New(fault.Refused, "the service %s cannot publish port %d: %w", s.Name, port.Published, cause).
		WithHint("give it another, or leave out the --forward that has it")
}

func (g *Group) publish(s *service, port protocol.ServicePort) error {
	listener, err := g.config.Sandbox.Listen(int(port.Published))
	if err != nil {
		return err
	}
	serve := func(listener net.Listener) {
		g.listeners = append(g.listeners, listener)
		go egress.Accept(listener, func(conn net.Conn) { egress.Carry(g.alive, conn, s.dial, port.Target) })
	}
	serve(listener)
	// A sandbox may have no IPv6.
	if listener, err := g.config.Sandbox.ListenOnIPv6(port.Published); err == nil {
		serve(listener)
	}
	return nil
}

// patience is how long after a service's start a connection waits for it to listen. The client's side of a connection opens
// at once, so a script that waits for an open port would otherwise go on too early.
const patience = 30 * time.Second

func (s *service) dial(ctx context.Context, port uint16) (net.Conn, error) {
	for {
		conn, err := s.box.DialAsRemote(port)
		if !errors.Is(err, syscall.ECONNREFUSED) || !s.mayYetListen() {
			return conn, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
