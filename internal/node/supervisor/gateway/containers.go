//go:build linux

package gateway

import (
	"net"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/sandbox/divert"
)

// ServeContainers makes the proxy the way out of the containers in the sandbox's own engine, under the same rules. It answers
// their look-ups on lookups, and closes that with the gateway.
func (g *Gateway) ServeContainers(lookups net.PacketConn) error {
	d := g.diversion
	routeErr := d.route(egress.StandInRange())
	d.mu.Lock()
	defer d.mu.Unlock()
	d.containerLookups = lookups
	if routeErr != nil {
		return diversionError{routeErr}
	}
	go g.proxy.ServeLookups(lookups, func() error { return nil })
	return d.inside.Configure(divert.RedirectContainers(uint16(d.listener.Addr().(*net.TCPAddr).Port)))
}
