//go:build linux

package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/engine"
)

// A node that runs in a container has no way to the engine. Home starts a
// courier beside it, which takes out the order for a run's container, and
// brings back what the engine said if that failed.

// The roles of this program in the node's container.
const (
	courierRole = "courier"
	keepRole    = "keep"
)

const (
	courierPatience = time.Minute
	// idleLife is how long the node's container waits for another run.
	idleLife = 2 * time.Minute
)

func courierAddress(name string) string { return "@ferry-courier-" + name }

// sendOrder calls failed if home says that the container could not start.
func sendOrder(courier string, order engine.Order, failed context.CancelCauseFunc) (landlord, error) {
	conn, err := net.Dial("unix", courierAddress(courier))
	for started := time.Now(); err != nil && time.Since(started) < courierPatience; {
		time.Sleep(2 * time.Millisecond)
		conn, err = net.Dial("unix", courierAddress(courier))
	}
	if err != nil {
		return nil, fmt.Errorf("home has not come for the order: %w", err)
	}
	go func() {
		defer conn.Close()
		err := gob.NewEncoder(conn).Encode(order)
		said, _ := io.ReadAll(conn)
		if err == nil && len(said) > 0 {
			err = errors.New(string(said))
		}
		if err == nil {
			// Either the container has started, and its init is about to connect, or home has gone.
			time.Sleep(leavePatience)
			err = errors.New("its first process has not come up")
		}
		failed(err)
	}()
	return absent{}, nil
}

// absent is the landlord of a container that only home can remove.
type absent struct{}

func (absent) evict()         {}
func (absent) vacate() string { return "" }

// carry joins stdin and stdout to the first to connect, until stdin ends.
func carry(name string) error {
	listener, err := net.Listen("unix", courierAddress(name))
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
	said, err := io.ReadAll(os.Stdin)
	if len(said) > 0 {
		select {
		case conn := <-accepted:
			_, err = conn.Write(said)
		case <-time.After(courierPatience):
		}
	}
	return err
}

// keep is process 1 of the node's container. It reaps, and returns once it has
// been alone for idleLife, or at all since SIGUSR1.
func keep() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGUSR1, unix.SIGTERM)
	life := idleLife
	for busy, tick := time.Now(), time.Tick(200*time.Millisecond); ; {
		select {
		case got := <-signals:
			if life = 0; got == unix.SIGTERM {
				return
			}
		case <-tick:
		}
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
		if len(crowd()) > 0 {
			busy = time.Now()
		} else if time.Since(busy) >= life {
			return
		}
	}
}
