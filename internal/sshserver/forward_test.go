package sshserver

import (
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestAForwardLeadsOnlyToLoopback(t *testing.T) {
	for _, test := range []struct {
		host string
		port uint32
		want string // "" for a refusal
	}{
		{"localhost", 80, "localhost:80"},
		{"LocalHost.", 80, "localhost:80"},
		{"app.localhost", 65535, "localhost:65535"},
		{"0.0.0.0", 80, "localhost:80"},
		{"::", 80, "localhost:80"},
		{"127.0.0.2", 80, "127.0.0.2:80"},
		{"::1", 80, "[::1]:80"},
		{"localhost", 0, ""},
		{"localhost", 65536 + 80, ""},
		{"", 80, ""},
		{"192.0.2.1", 80, ""},
		{"localhost.example.test", 80, ""},
		{"127.0.0.1.example.test", 80, ""},
	} {
		got, err := forwardTarget("direct-tcpip", ssh.Marshal(struct {
			Host       string
			Port       uint32
			Origin     string
			OriginPort uint32
		}{Host: test.host, Port: test.port}))
		if got.Address != test.want || (err != nil) != (test.want == "") {
			t.Errorf("port %d of %q leads to %q (%v), want %q", test.port, test.host, got.Address, err, test.want)
		}
	}
}
