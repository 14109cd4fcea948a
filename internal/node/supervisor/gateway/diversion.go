//go:build linux

package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/sandbox/divert"
)

// A diversion brings to the proxy the look-ups and connections of programs that ignore its variables. It changes the
// sandbox's network only when an address is first needed, so that most trips pay for one socket and no more.
// The methods of a nil one do nothing.
type diversion struct {
	inside Loopback
	proxy  *egress.Proxy
	notice func(string)

	mu       sync.Mutex
	lookups  net.PacketConn
	listener net.Listener
	routed   []netip.Prefix
	// containerLookups is the name server's port for the containers of the sandbox's own engine, or nil.
	containerLookups net.PacketConn
	// failure is why nothing can be diverted, and told says that the user need not hear of it any more.
	failure error
	told    bool
}

// startDiversion returns nil for a sandbox whose network is not ferry's to change.
func (g *Gateway) startDiversion() *diversion {
	if !g.config.OwnNetwork {
		return nil
	}
	d := &diversion{inside: *g.inside.current.Load(), proxy: g.proxy, notice: g.config.Notice}
	if d.lookups, d.failure = d.inside.ListenForLookups(); d.failure == nil {
		go g.proxy.ServeLookups(d.lookups, func() error { return d.route(egress.StandInRange()) })
	}
	return d
}

// follow diverts the addresses that rules allow. Routes stay when a rule goes, since it is the proxy that refuses.
func (d *diversion) follow(rules egress.Rules) {
	if len(rules.Hosts) > 0 || rules.Public || rules.Packages {
		_ = d.route(rules.Addresses()...) // route has told the user, and the proxy's variables still work
	}
}

// route diverts connections to ranges. If it cannot, it tells the user once.
func (d *diversion) route(ranges ...netip.Prefix) error {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	ranges = slices.DeleteFunc(ranges, func(addresses netip.Prefix) bool { return slices.Contains(d.routed, addresses) })
	if d.failure == nil && len(ranges) > 0 {
		d.failure = d.addRoutes(ranges)
	}
	if d.failure != nil && !d.told {
		d.told = true
		d.notice("only programs that use $https_proxy can reach the allowed hosts: " + explain(d.failure))
	}
	return d.failure
}

func (d *diversion) addRoutes(ranges []netip.Prefix) (err error) {
	if d.listener == nil {
		if d.listener, err = d.inside.Listen(0); err != nil {
			return err
		}
		go d.proxy.ServeDiverted(d.listener, divert.Destination)
		if err := d.inside.Configure(divert.Redirect(uint16(d.listener.Addr().(*net.TCPAddr).Port))); err != nil {
			return fmt.Errorf("adding an nftables rule in the sandbox: %w", err)
		}
	}
	if err := d.inside.Configure(divert.Routes(ranges)); err != nil {
		return fmt.Errorf("adding a route in the sandbox: %w", err)
	}
	d.routed = append(d.routed, ranges...)
	return nil
}

// explain adds the remedy to the errors by which a kernel says that it lacks a part.
func explain(err error) string {
	errno, _ := errors.AsType[syscall.Errno](err)
	if slices.Contains([]syscall.Errno{syscall.ENOENT, syscall.EOPNOTSUPP, syscall.EPROTONOSUPPORT, syscall.EAFNOSUPPORT}, errno) {
		return err.Error() + "; the node's kernel needs `modprobe -a nf_tables nft_chain_nat nft_redir`"
	}
	return err.Error()
}

func (d *diversion) close() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = net.ErrClosed
	d.told = true
	if d.lookups != nil {
		_ = d.lookups.Close()
	}
	if d.containerLookups != nil {
		_ = d.containerLookups.Close()
	}
	if d.listener != nil {
		_ = d.listener.Close()
	}
}
