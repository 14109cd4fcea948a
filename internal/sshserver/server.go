// Package sshserver lets SSH clients, and so editors, into a live run.
//
// The server runs at home, on the stdin and stdout of a ProxyCommand. So a sandbox
// never speaks SSH to the user's client, and cannot ask it for the agent, a display or a
// port, whatever that client would allow. The work itself is done by package sshhelper,
// as one job in the sandbox for each connection, and nothing that it sends is trusted.
package sshserver

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/session"
)

// version starts as it does because OpenSSH tells only such a server that its output has lost
// its reader. Otherwise `ssh RUN.ferry yes | head` would never end.
const version = "SSH-2.0-OpenSSH_compatible ferry"

// Serve speaks SSH on in and out for the run that host names, until the client leaves or ctx ends.
// Neither is an error. It writes nothing unless it has reached the run.
func Serve(ctx context.Context, c *call.Call, host string, in io.Reader, out io.Writer) error {
	key, err := loadHostKey(c.Home.Dir)
	if err != nil {
		return err
	}
	run, err := findRun(ctx, c, host)
	if err != nil {
		return err
	}
	return session.Use(c, run.Name, run.ID, func(live session.Live) error {
		return withHelper(ctx, live, func(h *helper) error { return converse(h, key, in, out) })
	})
}

// converse returns when the client has left, or the helper has.
func converse(h *helper, key ssh.Signer, in io.Reader, out io.Writer) error {
	// Whoever holds the streams is the user already. Some clients insist on sending a key or a password.
	config := &ssh.ServerConfig{
		ServerVersion:     version,
		NoClientAuth:      true,
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return new(ssh.Permissions), nil },
		PasswordCallback:  func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return new(ssh.Permissions), nil },
	}
	config.AddHostKey(key)
	conn := newStreamConn(in, out)
	defer conn.Close()
	left := make(chan error, 1)
	go func() { left <- serveClient(h, conn, config) }()
	select {
	case err := <-left:
		return err
	case <-h.session.Done():
		return errHelperGone
	}
}

func serveClient(h *helper, conn net.Conn, config *ssh.ServerConfig) error {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if errors.Is(err, io.EOF) {
		return nil // as after a look at the host key
	}
	if err != nil {
		return fault.New(fault.Transfer, "the SSH client could not be served: %w", err).
			WithHint("connect with ssh, after `ferry ssh-config`")
	}
	// This refuses every remote forward. It also answers keepalives, for which a refusal is enough.
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		switch asked.ChannelType() {
		case "session":
			go serveSession(h, asked)
		case "direct-tcpip", "direct-streamlocal@openssh.com":
			go serveForward(h, asked)
		default:
			_ = asked.Reject(ssh.UnknownChannelType, "ferry serves only sessions and local forwards") // the client may have left
		}
	}
	return nil
}

// Refuse tells a client, to which nothing has been written yet, why it cannot connect. A client
// shows that even where it hides what its ProxyCommand prints. reason must be safe for a terminal.
func Refuse(in io.Reader, out io.Writer, reason string) {
	const disconnect, notAllowed, block = 1, 1, 8
	payload := ssh.Marshal(struct {
		Message          uint8
		Code             uint32
		Reason, Language string
	}{Message: disconnect, Code: notAllowed, Reason: reason})
	// Section 6 of RFC 4253 has the packet. Before the keys are agreed on, it is neither encrypted nor signed.
	padding := 2*block - (len(payload)+5)%block
	packet := ssh.Marshal(struct{ Body []byte }{append(append([]byte{byte(padding)}, payload...), make([]byte, padding)...)})
	if _, err := out.Write(append([]byte(version+"\r\n"), packet...)); err != nil {
		return
	}
	// A client that cannot write its own greeting reports that instead.
	left := make(chan struct{})
	go func() {
		defer close(left)
		_, _ = io.Copy(io.Discard, in)
	}()
	select {
	case <-left:
	case <-time.After(2 * time.Second):
	}
}

// A streamConn is a connection on a reader and a writer, which stay open when it is closed.
type streamConn struct {
	net.Conn
	out io.Writer
}

func newStreamConn(in io.Reader, out io.Writer) streamConn {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, in) // a failure ends the connection, as the end of the input does
	}()
	return streamConn{near, out}
}

func (c streamConn) Write(p []byte) (int, error) { return c.out.Write(p) }
