package egress

import (
	"net"

	"golang.org/x/sys/unix"
)

// unpace stops the kernel from spacing out what is sent to a peer on loopback.
// Where BBR is the default it paces there too, with a timer for each burst,
// which slows a tunnel. Reno does not, and every user may choose it. A
// connection that leaves the machine keeps the administrator's choice.
func unpace(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if peer, ok := tcp.RemoteAddr().(*net.TCPAddr); !ok || !peer.IP.IsLoopback() {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		// A refusal costs only speed.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		})
	}
}
