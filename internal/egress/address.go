package egress

import (
	"net"
	"net/netip"
	"strings"
	"sync"
)

// A scope says who can reach an address. Its values are words for messages.
type scope string

const (
	public    scope = "public"
	private   scope = "private"
	loopback  scope = "loopback"
	linkLocal scope = "link-local"
	reserved  scope = "reserved"
	local     scope = "local"
)

type scopedRange struct {
	netip.Prefix
	scope scope
}

// specialRanges has what netip does not classify, the first match counting.
var specialRanges = sync.OnceValue(func() (ranges []scopedRange) {
	add := func(scope scope, prefixes string) {
		for prefix := range strings.FieldsSeq(prefixes) {
			ranges = append(ranges, scopedRange{netip.MustParsePrefix(prefix), scope})
		}
	}
	// Clouds that serve their machines' metadata outside the link-local range.
	add(linkLocal, "100.100.100.200/32 168.63.129.16/32 fd00:ec2::254/128")
	add(private, "100.64.0.0/10 198.18.0.0/15 fec0::/10 64:ff9b:1::/48")
	add(reserved, "0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 2001::/32 2001:db8::/32")
	return ranges
})

func scopeOf(address netip.Addr) scope {
	address = carriedAddress(address.Unmap().WithZone(""))
	for _, special := range specialRanges() {
		if special.Contains(address) {
			return special.scope
		}
	}
	switch {
	case address.IsLoopback():
		return loopback
	case address.IsLinkLocalUnicast():
		return linkLocal
	case address.IsPrivate():
		return private
	case !address.IsGlobalUnicast(), address.Is6() && address.As16()[0]&0xe0 != 0x20:
		return reserved
	}
	return public
}

// carriedAddress returns the IPv4 address that a NAT64 or 6to4 address leads to.
func carriedAddress(address netip.Addr) netip.Addr {
	switch b := address.As16(); {
	case string(b[:12]) == "\x00\x64\xff\x9b\x00\x00\x00\x00\x00\x00\x00\x00":
		return netip.AddrFrom4([4]byte(b[12:]))
	case string(b[:2]) == "\x20\x02":
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return address
}

// interfaceAddresses lists this machine's own.
func interfaceAddresses() (addresses []netip.Addr) {
	found, _ := net.InterfaceAddrs() // where they cannot be listed, the ranges still hold
	for _, one := range found {
		if prefix, err := netip.ParsePrefix(one.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

// IsLoopback reports whether a [Target]'s host means the machine itself, whatever a resolver says.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
