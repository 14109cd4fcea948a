package egress

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// requestsTo returns a session whose peer connects requests to the rig's servers.
func (r *rig) requestsTo() *wire.Session {
	a, b := net.Pipe()
	near, far := wire.Client(a, true), wire.Server(b, true)
	r.Cleanup(near.Close)
	go ServeTunnelRequests(far, func(request protocol.TunnelRequest) (net.Conn, error) { return r.dial("inside", request.Inside) })
	return near
}

func TestATunnelRequestsConnectionBehavesAsTCP(t *testing.T) {
	r := newRig(t)
	r.raw(1, func(conn net.Conn) { _, _ = conn.Write(must(io.ReadAll(conn))) })
	session := r.requestsTo()
	_, err := Connect(t.Context(), session, protocol.TunnelRequest{Inside: 2})
	r.want(err.Error(), "nothing listens at inside")

	conn := must(Connect(t.Context(), session, protocol.TunnelRequest{Inside: 1}))
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now())
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline gave %v", err)
	}
	_ = conn.SetReadDeadline(time.Time{})
	sent := bytes.Repeat([]byte("more than a window "), wire.Window/8)
	must(conn.Write(sent))
	_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	if !bytes.Equal(must(io.ReadAll(conn)), sent) {
		t.Error("other bytes came back")
	}
}

func TestATunnelRequestsConnectionEndsWithItsClientOrItsSession(t *testing.T) {
	r := newRig(t)
	ended := make(chan bool)
	r.raw(1, func(conn net.Conn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(make([]byte, 64<<10))
		}
		ended <- true
	})
	session := r.requestsTo()
	for _, halfFirst := range []bool{false, true} {
		conn := must(Connect(t.Context(), session, protocol.TunnelRequest{Inside: 1}))
		if halfFirst {
			_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		}
		_ = conn.Close()
		<-ended
	}
	must(Connect(t.Context(), session, protocol.TunnelRequest{Inside: 1}))
	session.Close()
	<-ended
}
