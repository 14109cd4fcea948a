package egress

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"sync"
)

// spliceAfter is how much goes through a small buffer before the kernel is left
// to move the bytes. That is faster, but holds two descriptors each way.
const spliceAfter = 256 << 10

// Join passes bytes both ways until both have ended or one has broken, and
// closes both. The end of one direction is passed on as a half close.
func Join(a, b net.Conn) (fromA, fromB int64) {
	defer a.Close()
	defer b.Close()
	var back sync.WaitGroup
	back.Go(func() { fromB = copyOneWay(a, b) })
	fromA = copyOneWay(b, a)
	back.Wait()
	return fromA, fromB
}

func copyOneWay(to, from net.Conn) int64 {
	n, err := io.CopyBuffer(struct{ io.Writer }{to}, io.LimitReader(from, spliceAfter), make([]byte, 16<<10))
	if n == spliceAfter && err == nil {
		unpace(unwrapAll(to))
		var more int64
		more, err = io.Copy(unwrapAll(to), unwrapAll(from))
		n += more
	}
	if half, ok := unwrapAll(to).(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
		_ = to.Close()
		_ = from.Close()
	}
	return n
}

// A wrapper adds nothing to the bytes of a connection, once its first ones have been read.
type wrapper interface{ unwrap() net.Conn }

func unwrapAll(conn net.Conn) net.Conn {
	for {
		wrapped, ok := conn.(wrapper)
		if !ok {
			return conn
		}
		conn = wrapped.unwrap()
	}
}

// A replayConn gives bytes again that were read to look at them: always fewer than spliceAfter.
type replayConn struct {
	net.Conn
	head io.Reader
}

func (c *replayConn) Read(p []byte) (int, error) {
	if n, _ := c.head.Read(p); n > 0 {
		return n, nil
	}
	return c.Conn.Read(p)
}

func (c *replayConn) unwrap() net.Conn { return c.Conn }

// unread returns conn with head put back in front of what it has to read.
func unread(conn net.Conn, head []byte) net.Conn {
	if len(head) == 0 {
		return conn
	}
	return &replayConn{conn, bytes.NewReader(head)}
}

func unreadBuffered(conn net.Conn, reader *bufio.Reader) net.Conn {
	head, _ := reader.Peek(reader.Buffered())
	return unread(conn, bytes.Clone(head))
}

// A watchedConn says when it is closed.
type watchedConn struct {
	net.Conn
	closed func()
}

// OnClose returns conn, and calls closed once when that is closed.
func OnClose(conn net.Conn, closed func()) net.Conn { return &watchedConn{conn, sync.OnceFunc(closed)} }

// closeWith returns conn, and closes it when ctx ends.
func closeWith(ctx context.Context, conn net.Conn) net.Conn {
	release := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return OnClose(conn, func() { release() })
}

func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

func (c *watchedConn) unwrap() net.Conn { return c.Conn }

// A connQueue is a listener whose connections are pushed to it.
type connQueue struct {
	conns chan net.Conn
	done  <-chan struct{}
}

// push takes over conn.
func (f connQueue) push(conn net.Conn) {
	select {
	case f.conns <- conn:
	case <-f.done:
		_ = conn.Close()
	}
}

func (f connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-f.conns:
		return conn, nil
	case <-f.done:
		return nil, net.ErrClosed
	}
}

func (connQueue) Close() error   { return nil }
func (connQueue) Addr() net.Addr { return &net.TCPAddr{} }
