package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// A Conn is an open stream to a node.
type Conn struct {
	// atClose are called when the Conn is closed.
	atClose []func()

	peer   Peer
	in     io.WriteCloser
	rawOut io.Closer
	out    *bufio.Reader
	// process is nil for a stream that no child process carries.
	process *process
	closing sync.Once
	// requests carries requests and replies until a Session takes over.
	requests *wire.Channel
	// sent and received count the bytes before the Session.
	sent, received int64
}

// Greet sends input, and returns the text that follows the far end's next
// marker. Unless that is protocol.Ready, it closes c.
func (c *Conn) Greet(ctx context.Context, input string) (word string, err error) {
	// Close does not kill the process. ssh finishes logging in, so that a slow node is quick the next time.
	defer context.AfterFunc(ctx, c.Close)()
	if input != "" {
		// If the far end is gone, what it printed says more than the failed write.
		_, _ = io.WriteString(counted{c}, input)
	}
	word, err = c.AwaitMarker()
	if err != nil {
		err = c.Explain(ctx, err)
	}
	if word != protocol.Ready {
		c.Close()
	}
	return word, err
}

// AwaitMarker skips to the far end's next marker, and returns the text that follows it.
func (c *Conn) AwaitMarker() (string, error) { return wire.AwaitMarker(c.out) }

// CountSent adds bytes that reached the node by another way, such as a command line, to the traffic.
func (c *Conn) CountSent(bytes int) { c.sent += int64(bytes) }

// Stream returns the bare stream, whose bytes are not counted. Closing it closes c.
func (c *Conn) Stream() io.ReadWriteCloser { return stream{c} }

// AtClose has cleanUp called when c is closed. No other goroutine may be using c yet.
func (c *Conn) AtClose(cleanUp func()) { c.atClose = append(c.atClose, cleanUp) }

// CloseWrite ends the far end's input.
func (c *Conn) CloseWrite() { _ = c.in.Close() }

// Ask sends one more request on a stream that no run has taken over.
func (c *Conn) Ask(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	if err := c.peer.send(c.requests, request); err != nil {
		return protocol.Reply{}, c.Explain(ctx, err)
	}
	return c.reply(ctx)
}

func (c *Conn) reply(ctx context.Context) (protocol.Reply, error) {
	defer context.AfterFunc(ctx, c.Close)()
	reply, err := wire.Receive[protocol.Reply](c.requests, protocol.MaxSmall)
	if err != nil {
		return reply, c.Explain(ctx, err)
	}
	if reply.Fault != nil {
		return reply, protocol.CheckFault(reply.Fault)
	}
	return reply, nil
}

// Explain replaces the error of a stream that has ended with a better one: the
// cause of ctx's end, or an *Unreachable with the process's complaint.
func (c *Conn) Explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if c.process != nil && errors.Is(err, wire.ErrLost) {
		if complaint := c.process.complaint(); complaint != nil {
			return complaint
		}
	}
	return err
}

// Printed returns the end of what the process that carries the stream has printed on stderr so far.
func (c *Conn) Printed() string {
	if c.process == nil {
		return ""
	}
	return c.process.stderr.String()
}

// Close ends the stream without waiting. The process passes on what was
// written and exits by itself, and is killed only if it does not.
func (c *Conn) Close() {
	c.closing.Do(func() {
		_ = c.in.Close()
		_ = c.rawOut.Close()
		for _, cleanUp := range c.atClose {
			cleanUp()
		}
		if c.process != nil {
			go c.process.killIfStuck()
		}
	})
}

// counted is the stream with its bytes added to the Conn's traffic.
type counted struct{ *Conn }

func (c counted) Read(p []byte) (int, error) {
	n, err := c.out.Read(p)
	c.received += int64(n)
	return n, err
}

func (c counted) Write(p []byte) (int, error) {
	c.sent += int64(len(p))
	return c.in.Write(p)
}

type stream struct{ *Conn }

func (s stream) Read(p []byte) (int, error)  { return s.out.Read(p) }
func (s stream) Write(p []byte) (int, error) { return s.in.Write(p) }
func (s stream) Close() error {
	s.Conn.Close()
	return nil
}

// A RunConn is a Conn that a run has taken over, split into the run's channels.
type RunConn struct {
	*wire.Session
	protocol.Channels
	conn *Conn
}

// OpenChannels takes over c, after a reply that accepted a Start or an Attach.
func (c *Conn) OpenChannels() (*RunConn, error) {
	r := &RunConn{Session: wire.Client(stream{c}, !c.peer.Uncompressed), conn: c}
	var err error
	if r.Channels, err = protocol.NewChannels(r.Open); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Node returns the far end, as the run's record should keep it.
func (r *RunConn) Node() config.Node { return r.conn.peer.Node }

// Traffic counts the stream's bytes from its first request on.
func (r *RunConn) Traffic() (sent, received int64) {
	sent, received = r.Session.Traffic()
	return sent + r.conn.sent, received + r.conn.received
}
