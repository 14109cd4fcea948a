//go:build linux

package gateway

import (
	"net"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/divert"
)

// dockerHub returns the hosts that a pull from the engine's default registry needs. The engine only looks the first one up.
func dockerHub() (hosts []protocol.Registry) {
	for _, host := range []string{
		"docker.io", protocol.DockerHub, "auth.docker.io", "production.cloudflare.docker.com", "production.cloudfront.docker.com",
		"docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com",
	} {
		hosts = append(hosts, protocol.Registry{URL: "https://" + host, Kind: protocol.ImageSource})
	}
	return hosts
}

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
