//go:build linux

// Package sshhelper does the work of one SSH connection inside a sandbox: it starts
// commands, serves SFTP and connects to sockets. It is itself a command there, so it
// sees and may do just what any other does. It does not speak SSH, which ends at home.
package sshhelper

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/sftp"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// Main serves home on stdin and stdout. It returns when home has gone, or a signal has asked for the end.
func Main() {
	// Caught rather than ignored, since commands would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stopped, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	defer stop()
	workdir, _ := os.Getwd() // without it, a login starts where all else does
	// Editors give paths that count from the home folder, as they do under sshd.
	if os.Chdir(os.Getenv("HOME")) != nil {
		_ = os.Chdir("/")
	}
	session := wire.PatientServer(stdio{pollable(0), pollable(1)}, protocol.SSHSilence)
	defer context.AfterFunc(stopped, session.Close)()
	h := &helper{workdir: workdir}
	h.serve(session)
	if stopped.Err() != nil {
		// A session that ends kills all processes once its jobs are over, and kills a job that takes too long.
		h.running.Wait()
	}
}

// pollable returns a standard stream whose Close ends a read or a write that is under way.
func pollable(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // it fails only for a closed stream, whose first use fails too
	return os.NewFile(uintptr(fd), "pipe")
}

type stdio struct{ in, out *os.File }

func (s stdio) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s stdio) Write(p []byte) (int, error) { return s.out.Write(p) }

func (s stdio) Close() error { return errors.Join(s.in.Close(), s.out.Close()) }

type helper struct {
	// workdir is where a login at a terminal starts.
	workdir string
	// connected counts the commands that have neither ended nor been hung up on, and running those that have not ended.
	connected, running sync.WaitGroup
}

// serve answers requests until session ends, and returns when it has hung up on every command.
func (h *helper) serve(session *wire.Session) {
	defer h.connected.Wait()
	defer session.Close()
	for h.answerNext(session) == nil {
	}
}

func (h *helper) answerNext(session *wire.Session) error {
	channel, err := session.Accept()
	if err != nil {
		return err
	}
	request, err := wire.Receive[protocol.SSHRequest](channel, protocol.MaxSmall)
	switch {
	case err != nil:
		return err
	case request.Command != nil:
		data, dataErr := session.Accept()
		stderr, stderrErr := session.Accept()
		if err := errors.Join(dataErr, stderrErr); err != nil {
			return err
		}
		h.connected.Go(func() { h.run(*request.Command, channel, data.Conn(), stderr.Conn()) })
	case request.Dial != nil:
		go connect(*request.Dial, channel)
	case request.SFTP:
		go serveFiles(channel.Conn())
	default:
		defer channel.Close()
		return wire.Send(channel, protocol.TunnelReply{})
	}
	return nil
}

// connect joins channel to a socket.
func connect(to protocol.SSHAddress, channel *wire.Channel) {
	conn, err := dial(to)
	if err != nil {
		_ = wire.Send(channel, protocol.TunnelReply{Error: err.Error()}) // it fails only when home has gone
		channel.Close()
		return
	}
	_ = wire.Send(channel, protocol.TunnelReply{}) // a lost session also ends the Join
	egress.Join(conn, channel.Conn())
}

// dial needs no /etc/hosts for "localhost", since an image may have none.
func dial(to protocol.SSHAddress) (net.Conn, error) {
	const timeout = 10 * time.Second
	host, port, _ := net.SplitHostPort(to.Address)
	if to.Network != "tcp" || host != "localhost" {
		return net.DialTimeout(to.Network, to.Address, timeout)
	}
	conn, err := net.DialTimeout("tcp", net.JoinHostPort("127.0.0.1", port), timeout)
	if errors.Is(err, syscall.ECONNREFUSED) {
		if other, otherErr := net.DialTimeout("tcp", net.JoinHostPort("::1", port), timeout); otherErr == nil {
			return other, nil
		}
	}
	return conn, err
}

// serveFiles leaves relative paths to the process's own folder. The library's
// option for a working folder would make the target of every symlink absolute.
func serveFiles(conn net.Conn) {
	defer conn.Close()
	server, err := sftp.NewServer(conn)
	if err == nil && server.Serve() == nil {
		closeWrite(conn)
	}
}

// closeWrite says that all has been sent. It fails only when home has gone.
func closeWrite(conn io.Writer) { _ = conn.(interface{ CloseWrite() error }).CloseWrite() }
