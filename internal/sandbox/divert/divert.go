//go:build linux

package divert

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// source is the address that connections on the routes come from, by which the rule knows them.
var source = []byte{127, 0, 0, 1}

const loopbackIndex = 1

// These are offsets in an IPv4 header.
const protocolAt, sourceAt, destinationAt = 9, 12, 16

// Routes returns the request that routes IPv4 ranges over loopback. It may be repeated. It gives the sandbox no
// address, since getaddrinfo would then answer otherwise for localhost.
func Routes(ranges []netip.Prefix) Request {
	request := Request{Protocol: unix.NETLINK_ROUTE}
	for _, addresses := range ranges {
		header := [unix.SizeofRtMsg]byte{
			unix.AF_INET, byte(addresses.Bits()), 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_STATIC, unix.RT_SCOPE_LINK, unix.RTN_UNICAST,
		}
		request.Messages = append(request.Messages, message(unix.RTM_NEWROUTE, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, header[:],
			attribute(unix.RTA_DST, addresses.Masked().Addr().AsSlice()),
			attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)),
			attribute(unix.RTA_PREFSRC, source))...)
	}
	return request
}

// Redirect returns the request that leads TCP on the routes to port. In the words of nft, it is this rule in a chain
// of the type nat at the hook output:
//
//	ip protocol tcp ip saddr 127.0.0.1 ip daddr != 127.0.0.0/8 redirect to :port
func Redirect(port uint16) Request {
	return natChain("divert", unix.NF_INET_LOCAL_OUT, slices.Concat(
		compare(protocolAt, unix.NFT_CMP_EQ, []byte{unix.IPPROTO_TCP}),
		compare(sourceAt, unix.NFT_CMP_EQ, source),
		compare(destinationAt, unix.NFT_CMP_NEQ, source[:1]),
		load(unix.NFT_REG_1, binary.BigEndian.AppendUint16(nil, port)),
		expression("redir", number(unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFT_REG_1)),
	))
}

// natChain returns the request for a chain of one rule.
func natChain(chain string, hookNumber int32, rule []byte) Request {
	const table, natPriority = "ferry", -100
	hook := nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, hookNumber), number(unix.NFTA_HOOK_PRIORITY, natPriority))
	batch := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}
	return Request{Protocol: unix.NETLINK_NETFILTER, Messages: slices.Concat(
		message(unix.NFNL_MSG_BATCH_BEGIN, 0, batch),
		create(unix.NFT_MSG_NEWTABLE, text(unix.NFTA_TABLE_NAME, table)),
		create(unix.NFT_MSG_NEWCHAIN, text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, chain),
			text(unix.NFTA_CHAIN_TYPE, "nat"), hook),
		create(unix.NFT_MSG_NEWRULE, text(unix.NFTA_RULE_TABLE, table), text(unix.NFTA_RULE_CHAIN, chain),
			nested(unix.NFTA_RULE_EXPRESSIONS, rule)),
		message(unix.NFNL_MSG_BATCH_END, 0, batch),
	)}
}

func create(kind uint16, attributes ...[]byte) []byte {
	header := []byte{unix.NFPROTO_IPV4, unix.NFNETLINK_V0, 0, 0}
	return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_CREATE, header, slices.Concat(attributes...))
}

func expression(name string, attributes ...[]byte) []byte {
	return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
}

// load puts value in a register.
func load(register int32, value []byte) []byte {
	return expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, register),
		nested(unix.NFTA_IMMEDIATE_DATA, attribute(unix.NFTA_DATA_VALUE, value)))
}

// compare lets a rule go on only if the bytes at offset in the IP header compare so with value.
func compare(offset, operator int32, value []byte) []byte {
	return slices.Concat(
		expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1),
			number(unix.NFTA_PAYLOAD_BASE, unix.NFT_PAYLOAD_NETWORK_HEADER),
			number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, int32(len(value)))),
		expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, operator),
			nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, value))),
	)
}

// Destination returns where an accepted connection was going before it was redirected.
func Destination(conn net.Conn) (netip.AddrPort, error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return netip.AddrPort{}, unix.ENOTSOCK
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	// The answer is a sockaddr_in. This is the getter that starts with as many plain bytes.
	var answer *unix.IPv6Mreq
	controlErr := raw.Control(func(fd uintptr) { answer, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST) })
	if err := errors.Join(controlErr, err); err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(answer.Multiaddr[4:8])), binary.BigEndian.Uint16(answer.Multiaddr[2:4])), nil
}
