package wire

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// connFrame keeps one busy connection from delaying the session's other channels for long.
const connFrame = 64 << 10

// Close ends a channel that a Session opened or accepted. What the peer still
// sends is dropped, so that the channel is freed once the peer has closed it too.
func (c *Channel) Close() {
	if stream, ok := c.reader.in.(*yamux.Stream); ok {
		_ = stream.Close() // it fails only when the session has ended
		go func() { _, _ = io.Copy(io.Discard, stream) }()
	}
}

// Conn turns a channel of a Session, after its last message, into a connection
// that can be half closed, as TCP can. Both ends must call it.
//
// An empty frame that is marked last ends one direction. The end of the channel
// ends both, and if it comes first, the reader gets ErrLost.
func (c *Channel) Conn() net.Conn {
	conn := &channelConn{
		Stream:  c.reader.in.(*yamux.Stream),
		channel: c,
		chunks:  make(chan []byte),
		closed:  make(chan struct{}),
		moved:   make(chan struct{}, 1),
	}
	go conn.receive()
	return conn
}

type channelConn struct {
	*yamux.Stream
	channel *Channel
	// chunks is closed, with err set, when nothing more will come.
	chunks chan []byte
	err    error
	unread []byte
	// deadline is for reads, and moved wakes one when it changes.
	deadline atomic.Pointer[time.Time]
	moved    chan struct{}
	closed   chan struct{}
	closing  sync.Once
}

// receive reads on to the end of the channel, so that a peer which has closed is noticed by a writer too.
func (c *channelConn) receive() {
	defer c.channel.Close()
	for c.err == nil {
		payload, flags, err := c.channel.reader.read()
		c.err = lost(err)
		if flags&flagLast != 0 {
			c.err = io.EOF
		} else if len(payload) > 0 {
			select {
			case c.chunks <- append([]byte(nil), payload...):
			case <-c.closed:
			}
		}
	}
	close(c.chunks)
	if errors.Is(c.err, io.EOF) {
		_, _ = io.Copy(io.Discard, c.Stream)
	}
}

func (c *channelConn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		var expired <-chan time.Time
		if deadline := c.deadline.Load(); deadline != nil && !deadline.IsZero() {
			expired = time.After(time.Until(*deadline))
		}
		select {
		case chunk, ok := <-c.chunks:
			c.unread = chunk
			if !ok {
				return 0, c.err
			}
		case <-c.closed:
			return 0, net.ErrClosed
		case <-expired:
			return 0, os.ErrDeadlineExceeded
		case <-c.moved:
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *channelConn) Write(p []byte) (n int, err error) {
	for err == nil && n < len(p) {
		chunk := p[n:min(len(p), n+connFrame)]
		if err = c.send(chunk, 0); err == nil {
			n += len(chunk)
		}
	}
	return n, err
}

func (c *channelConn) send(payload []byte, flags byte) error {
	c.channel.sending.Lock()
	defer c.channel.sending.Unlock()
	return lost(c.channel.writer.write(payload, flags))
}

// CloseWrite tells the peer that nothing more will come.
func (c *channelConn) CloseWrite() error { return c.send(nil, flagLast) }

func (c *channelConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Stream.Close()
}

func (c *channelConn) SetReadDeadline(deadline time.Time) error {
	c.deadline.Store(&deadline)
	select {
	case c.moved <- struct{}{}:
	default:
	}
	return nil
}

func (c *channelConn) SetDeadline(deadline time.Time) error {
	return errors.Join(c.SetReadDeadline(deadline), c.SetWriteDeadline(deadline))
}
