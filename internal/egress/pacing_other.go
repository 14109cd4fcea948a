//go:build !linux

package egress

import "net"

func unpace(net.Conn) {}
