package sshserver

import (
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/ferry/ferry/internal/protocol"
)

// serveForward serves one connection of a local or dynamic forward.
func serveForward(h *helper, asked ssh.NewChannel) {
	address, err := forwardTarget(asked.ChannelType(), asked.ExtraData())
	if err != nil {
		_ = asked.Reject(ssh.Prohibited, err.Error()) // the client may have left
		return
	}
	opened, err := h.ask(protocol.SSHRequest{Dial: &address})
	if err != nil {
		_ = asked.Reject(ssh.ConnectionFailed, fmt.Sprintf("in the sandbox: %+.200q", err.Error()))
		return
	}
	far := opened.Conn()
	defer far.Close()
	near, requests, err := asked.Accept()
	if err != nil {
		return
	}
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		feed(far, near)
	}()
	go func() {
		defer func() { _ = near.Close() }()
		if _, err := io.Copy(near, far); err == nil && near.CloseWrite() == nil {
			<-fed
		}
	}()
	// The requests end when the channel is closed, and the client's last bytes may still be on their way then.
	ssh.DiscardRequests(requests)
	<-fed
}

// forwardTarget reads where a forward leads, which must be the sandbox's own loopback or a Unix socket there.
func forwardTarget(kind string, data []byte) (protocol.SSHAddress, error) {
	if kind != "direct-tcpip" {
		var socket struct {
			Path     string
			Reserved []byte `ssh:"rest"`
		}
		err := ssh.Unmarshal(data, &socket)
		return protocol.SSHAddress{Network: "unix", Address: socket.Path}, err
	}
	var tcp struct {
		Host   string
		Port   uint32
		Origin []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(data, &tcp); err != nil {
		return protocol.SSHAddress{}, err
	}
	host := strings.TrimSuffix(strings.ToLower(tcp.Host), ".")
	ip, _ := netip.ParseAddr(host)
	switch {
	case tcp.Port == 0 || tcp.Port > math.MaxUint16:
		return protocol.SSHAddress{}, fmt.Errorf("%d is no port", tcp.Port)
	case host == "localhost", strings.HasSuffix(host, ".localhost"), ip.IsUnspecified():
		host = "localhost"
	case !ip.IsLoopback():
		return protocol.SSHAddress{}, fmt.Errorf("ferry forwards only to the sandbox's own localhost, and not to %+.100q", tcp.Host)
	}
	return protocol.SSHAddress{Network: "tcp", Address: net.JoinHostPort(host, fmt.Sprint(tcp.Port))}, nil
}
