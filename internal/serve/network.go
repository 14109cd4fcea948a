package serve

import (
	"context"
	"fmt"

	"github.com/ferry/ferry"
)

// RulesParams name what a live run may reach.
type RulesParams struct {
	OnRun
	// Rules are values of --net.
	Rules []string `json:"rules"`
}

// onRules adapts a method of the library that changes a run's rules.
func onRules(
	change func(*ferry.Client, context.Context, string, ...string) (*ferry.Result, error),
) func(*call, RulesParams) (*ferry.Result, error) {
	return func(c *call, p RulesParams) (*ferry.Result, error) {
		return change(&c.client, c.ctx, p.Run, p.Rules...)
	}
}

// PortsParams change the ports of a live run.
type PortsParams struct {
	OnRun
	// Publish puts ports of the sandbox on this machine's loopback: [LOCAL:]PORT.
	Publish []string `json:"publish,omitempty"`
	// Forward lets the sandbox reach what this machine can: [INSIDE:][HOST:]PORT or [INSIDE:]SOCKET.
	Forward []string `json:"forward,omitempty"`
	// Close takes those ports away instead.
	Close bool `json:"close,omitempty"`
}

// PortList lists ports.
type PortList struct {
	// Ports are all that the run has now.
	Ports []ferry.Port `json:"ports"`
}

func (c *call) ports(p PortsParams) (PortList, error) {
	ports, err := c.client.Ports(c.ctx, p.Run, ferry.PortChanges{Publish: p.Publish, Forward: p.Forward, Close: p.Close})
	return PortList{orEmpty(ports)}, err
}

// PortParams name a port of a session.
type PortParams struct {
	OnSession
	// Port is the port in the sandbox.
	Port uint16 `json:"port"`
	// Local is the port on this machine. The default is any that is free.
	Local uint16 `json:"local,omitempty"`
}

func (c *call) port(p PortParams) (Nothing, error) {
	tell := func(address string) { notify(c, "event", Event{Call: c.id, Phase: ferry.Ready, Address: address}) }
	return Nothing{}, c.session(p.OnSession).Port(c.ctx, fmt.Sprintf("%d:%d", p.Local, p.Port), tell)
}

// ExchangeList lists requests and tunnels.
type ExchangeList struct {
	// Exchanges are oldest first.
	Exchanges []ferry.Exchange `json:"exchanges"`
}

func (c *call) traffic(p OnRun) (ExchangeList, error) {
	exchanges, err := c.client.Traffic(c.ctx, p.Run)
	return ExchangeList{orEmpty(exchanges)}, err
}
