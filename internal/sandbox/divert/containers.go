//go:build linux

package divert

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// RedirectContainers returns the request that does for the containers of a sandbox's own engine what Redirect does for its
// commands. In the words of nft, it is this rule in a chain of the type nat at the hook prerouting:
//
//	ip protocol tcp fib daddr oif lo dnat to 127.0.0.1:port
func RedirectContainers(port uint16) Request {
	rule := slices.Concat(
		compare(protocolAt, unix.NFT_CMP_EQ, []byte{unix.IPPROTO_TCP}),
		expression("fib", number(unix.NFTA_FIB_DREG, unix.NFT_REG_1),
			number(unix.NFTA_FIB_RESULT, unix.NFT_FIB_RESULT_OIF), number(unix.NFTA_FIB_FLAGS, unix.NFTA_FIB_F_DADDR)),
		expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, unix.NFT_CMP_EQ),
			nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, binary.NativeEndian.AppendUint32(nil, loopbackIndex)))),
		load(unix.NFT_REG_1, source),
		load(unix.NFT_REG_2, binary.BigEndian.AppendUint16(nil, port)),
		expression("nat", number(unix.NFTA_NAT_TYPE, unix.NFT_NAT_DNAT), number(unix.NFTA_NAT_FAMILY, unix.NFPROTO_IPV4),
			number(unix.NFTA_NAT_REG_ADDR_MIN, unix.NFT_REG_1), number(unix.NFTA_NAT_REG_PROTO_MIN, unix.NFT_REG_2)),
	)
	return natChain("containers", unix.NF_INET_PRE_ROUTING, rule)
}
