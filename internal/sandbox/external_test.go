//go:build linux

package sandbox

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"testing"
)

// A pod's services share the network that an abstract socket belongs to.
func TestAnAbstractSocketAcceptsOnlyItsPeer(t *testing.T) {
	name := "@ferry-test-" + rand.Text()
	listener, err := ListenAbstract(t.TempDir(), name, name+"-init")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, from := range []string{name + "-service", name + "-init"} {
		conn, err := net.DialUnix("unix", &net.UnixAddr{Name: from}, &net.UnixAddr{Name: name})
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, from)
		_ = conn.Close()
	}
	socket, err := listener.accept(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	accepted := os.NewFile(uintptr(socket), "accepted")
	defer accepted.Close()
	if from, _ := io.ReadAll(accepted); string(from) != name+"-init" {
		t.Errorf("it has accepted %q", from)
	}
}
