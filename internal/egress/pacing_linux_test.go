package egress

import (
	"io"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestALargeTransferToLoopbackIsNotPaced(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	near, err := listener.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	far, server := net.Pipe()
	defer server.Close()
	go Join(near, far)
	go func() { _, _ = server.Write(make([]byte, 2*spliceAfter)) }()
	if _, err := io.CopyN(io.Discard, client, 2*spliceAfter); err != nil {
		t.Fatal(err)
	}

	raw, err := near.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	var got string
	_ = raw.Control(func(fd uintptr) { got, err = unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION) })
	if got != "reno" {
		t.Errorf("congestion control is %q (%v), want reno", got, err)
	}
}
