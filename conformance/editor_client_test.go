//go:build linux

package conformance

import (
	"bufio"
	"errors"
	"io"
	"net"
	"testing"

	"golang.org/x/crypto/ssh"
)

// proxyConn is the stdin and stdout of a ProxyCommand.
type proxyConn struct {
	net.Conn
	proxy *process
}

func (c proxyConn) Read(p []byte) (int, error) { return c.proxy.stdout.Read(p) }

func (c proxyConn) Write(p []byte) (int, error) { return c.proxy.stdin.Write(p) }

func (c proxyConn) Close() error { return c.proxy.stdin.Close() }

// An editor may bring an SSH client of its own, which asks for what ssh's command line cannot.
func TestAnotherSSHClientIsServed(t *testing.T) {
	w := locally(t, raced)
	w.addWeb()
	w.up().exits(0)
	proxy := w.start("ferry", "ssh-proxy", "dev.ferry")
	unused, _ := net.Pipe()
	conn, channels, requests, err := ssh.NewClientConn(proxyConn{unused, proxy}, "dev.ferry",
		&ssh.ClientConfig{User: "anyone", HostKeyCallback: ssh.InsecureIgnoreHostKey()})
	w.check(err)
	client := ssh.NewClient(conn, channels, requests)
	start := func(command string) *ssh.Session {
		session, err := client.NewSession()
		w.check(err)
		for _, request := range []string{"auth-agent-req@openssh.com", "x11-req", "subsystem"} {
			granted, err := session.SendRequest(request, true, ssh.Marshal(struct{ Name string }{"other"}))
			if granted || err != nil {
				w.Errorf("%s: granted is %v (%v)", request, granted, err)
			}
		}
		stdout, err := session.StdoutPipe()
		w.check(err)
		w.check(session.Start(command))
		_, err = bufio.NewReader(stdout).ReadString('\n')
		w.check(err)
		return session
	}
	ending := func(session *ssh.Session) ssh.Waitmsg {
		exit, ok := errors.AsType[*ssh.ExitError](session.Wait())
		if !ok {
			w.Fatal("the command has no exit status of a failure")
		}
		return exit.Waitmsg
	}

	killed := start("echo ready; exec sleep 600")
	w.check(killed.Signal(ssh.SIGUSR1))
	wantSame(w, "the signal that ended the command", ending(killed).Signal(), "USR1")
	exited := ending(start("echo ready; exit 138"))
	wantSame(w, "the signal of a command that exited", exited.Signal(), "")
	wantSame(w, "its exit status", exited.ExitStatus(), 138)

	server := start("/workspace/project/web serve /tmp/socket")
	socket, err := client.Dial("unix", "/tmp/socket")
	w.check(err)
	_, _ = io.WriteString(socket, "hello")
	w.check(socket.(ssh.Channel).CloseWrite())
	answer, _ := io.ReadAll(socket)
	wantSame(w, "the answer from a Unix socket", string(answer), "HELLO")
	w.check(server.Wait())

	_, err = client.Dial("tcp", "localhost:3999")
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); !ok || refusal.Reason != ssh.ConnectionFailed {
		w.Errorf("a forward to a closed port: %v", err)
	}
	_, _, err = client.SendRequest("keepalive@openssh.com", true, nil)
	w.check(err)
	if _, err := client.ListenUnix("/tmp/remote"); err == nil {
		w.Error("a remote forward of a socket was granted")
	}

	// The end of a session is a hang-up too, and the command has time for it.
	cut := start(`trap 'echo saved >/workspace/project/last; exit' HUP; echo ready; while :; do sleep 1; done`)
	w.session("down").exits(0).says("A last")
	if _, ok := errors.AsType[*ssh.ExitMissingError](cut.Wait()); !ok {
		w.Error("a command that was cut off has an exit status")
	}
	proxy.wait().exits(82).says("has ended")
}
