//go:build linux

package gateway

import (
	"context"
	"maps"
	"net"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
)

// An opening is a port of the sandbox's loopback that leads out. Closing it ends its connections.
type opening struct {
	net.Listener
	target egress.Target
}

func closeAll(openings map[uint16]opening) {
	for _, opened := range openings {
		_ = opened.Close()
	}
}

type dialer func(context.Context) (net.Conn, error)

func (g *Gateway) open(port uint16, target egress.Target, dial dialer) (opening, error) {
	listener, err := g.inside.Listen(int(port))
	if err != nil {
		return opening{}, err
	}
	go g.proxy.Forward(listener, target, dial)
	return opening{listener, target}, nil
}

func (g *Gateway) forward(forward protocol.Forward) (opening, error) {
	target, err := egress.ParseTarget(forward.Target, 0)
	if err != nil {
		return opening{}, err
	}
	return g.open(forward.Port, target, func(ctx context.Context) (net.Conn, error) { return g.home.dial(ctx, forward.Target) })
}

// setDoors opens the ports inside that the policy in force calls for, and closes the others. The caller holds g.mu.
func (g *Gateway) setDoors() {
	wanted := g.wantedDoors()
	maps.DeleteFunc(g.doors, func(_ uint16, door opening) bool {
		if wanted[door.target] == nil {
			_ = door.Close()
		}
		return wanted[door.target] == nil
	})
	for target, dial := range wanted {
		if _, isOpen := g.doors[target.Port]; isOpen {
			continue
		}
		// A port that is taken stays the command's own.
		if door, err := g.open(target.Port, target, dial); err == nil {
			g.doors[target.Port] = door
		}
	}
}

// wantedDoors lists the loopback targets that get the same port inside, since programs do not ask the proxy for them.
// A registry on home's loopback is one: its URL is in lockfiles, and Go never uses a proxy for loopback.
// A port of the node's loopback that was allowed later is another, since no_proxy cannot change in a running program.
func (g *Gateway) wantedDoors() map[egress.Target]dialer {
	policy := g.inForce
	wanted := map[egress.Target]dialer{}
	// What goes through a door is not read, so it could not be counted for --max-tokens.
	opensLater := !g.config.SharesLoopback && !g.config.Metering.OpensAll
	for _, change := range policy.Changes {
		for _, target := range change.Hosts.LoopbackTargets() {
			if policy.For(target).Hosts.Match(target) && opensLater {
				wanted[target] = func(ctx context.Context) (net.Conn, error) { return g.proxy.Connect(ctx, target) }
			}
		}
	}
	onHomesLoopback := g.config.AtHome && g.config.SharesLoopback
	for _, registry := range policy.Registries {
		target, err := egress.TargetOfURL(registry.URL)
		if err == nil && egress.IsLoopback(target.Host) && policy.For(target).Packages && !onHomesLoopback {
			wanted[target] = func(ctx context.Context) (net.Conn, error) { return g.dialHome(ctx, target.Port) }
		}
	}
	return wanted
}
