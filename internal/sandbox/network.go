//go:build linux

package sandbox

import (
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/divert"
)

// ListenForLookups opens the port inside that [ResolvConf] names.
func (s *Sandbox) ListenForLookups() (net.PacketConn, error) {
	return s.ListenForLookupsAt(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}

// ListenForLookupsAt opens a name server's port on an IPv4 address, which the sandbox need not have yet.
func (s *Sandbox) ListenForLookupsAt(address netip.Addr) (net.PacketConn, error) {
	const dnsPort = 53
	socket, err := s.socket(control.Socket{Family: unix.AF_INET, Type: unix.SOCK_DGRAM}, func(fd int) error {
		// This leaves the port to a command that runs a name server of its own.
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
			return err
		}
		if !address.IsLoopback() {
			if err := unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1); err != nil {
				return err
			}
		}
		return unix.Bind(fd, &unix.SockaddrInet4{Addr: address.As4(), Port: dnsPort})
	})
	if err != nil {
		return nil, fmt.Errorf("listening on port %d in the sandbox: %w", dnsPort, err)
	}
	defer socket.Close()
	return net.FilePacketConn(socket)
}

// Configure changes the sandbox's network. This process has the right to, as root or as the owner of the
// sandbox's user namespace, and needs only a socket from inside. Where it is neither, init has that right.
func (s *Sandbox) Configure(change divert.Request) error {
	if s.setup.InitConfiguresNetwork {
		req := control.Netlink(change.Protocol).For(control.NetlinkOp)
		req.Messages = change.Messages
		_, err := s.ask(req, nil)
		return err
	}
	socket, err := s.newSocket(control.Netlink(change.Protocol))
	if err != nil {
		return err
	}
	return change.Send(socket)
}
