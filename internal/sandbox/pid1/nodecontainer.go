//go:build linux

package pid1

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
)

// These two roles are played in the container of a node whose engine cannot see home's folders.

// idleTimeout is how long the node's container waits for another run.
const idleTimeout = 2 * time.Minute

// relay copies what the node sends on a socket to stdout, where home reads it. It sends the node what home writes, until stdin ends.
func relay(name string) error {
	listener, err := net.Listen("unix", control.RelayAddress(name))
	if err != nil {
		return err
	}
	accepted := make(chan net.Conn, 1)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			accepted <- conn
			_, _ = io.Copy(os.Stdout, conn)
		}
	}()
	reply := bufio.NewReader(os.Stdin)
	if start, _ := reply.Peek(1); len(start) > 0 {
		select {
		case conn := <-accepted:
			_, err = reply.WriteTo(conn)
		case <-time.After(control.RelayTimeout):
		}
	}
	return err
}

// keepAlive is process 1 of the node's container, and reaps its orphans. It returns once no other process has
// run for idleTimeout. After SIGUSR1 it returns as soon as none runs, and after SIGTERM at once.
func keepAlive() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGUSR1, unix.SIGTERM)
	timeout := idleTimeout
	lastBusy := time.Now()
	tick := time.Tick(200 * time.Millisecond)
	for {
		select {
		case got := <-signals:
			if got == unix.SIGTERM {
				return
			}
			timeout = 0
		case <-tick:
		}
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
		if len(processes()) > 0 {
			lastBusy = time.Now()
		} else if time.Since(lastBusy) >= timeout {
			return
		}
	}
}
