package reach

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// A Conn is an open stream to a node.
type Conn struct {
	Node config.Node

	cmd         *exec.Cmd
	in, outFile *os.File
	out         *bufio.Reader
	stderr      tail
	exited      chan struct{}
	closing     sync.Once
	// release, if set, is called on Close.
	release  func()
	greeting *wire.Channel
	// traffic counts the bytes before the session.
	sent, received int64
}

// start runs cmd as the near end of a stream. It gets a session of its own, so
// that a Ctrl-C meant for the user's command does not cut the stream.
func start(node config.Node, cmd *exec.Cmd) (*Conn, error) {
	c := &Conn{Node: node, cmd: cmd, exited: make(chan struct{})}
	childIn, in, inErr := os.Pipe()
	out, childOut, outErr := os.Pipe()
	defer childIn.Close()
	defer childOut.Close()
	c.in, c.outFile, c.out = in, out, bufio.NewReaderSize(out, 64<<10)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, &c.stderr
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, 100*time.Millisecond
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		_, _ = in.Close(), out.Close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(c.exited)
	}()
	c.greeting = wire.NewChannel(counted{c}, false)
	return c, nil
}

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

// greet sends input, and returns what follows the far end's
// marker. Unless that is protocol.Ready, it closes c.
func (c *Conn) greet(ctx context.Context, input string) (word string, err error) {
	// ssh is left to finish logging in, so that a slow node is quick the next time.
	defer context.AfterFunc(ctx, c.Close)()
	// If the far end is gone, what it printed says more than the failed write.
	if input != "" {
		_, _ = c.in.WriteString(input)
	}
	if word, err = wire.AwaitMarker(c.out); err != nil {
		err = c.explain(ctx, err)
	}
	if word != protocol.Ready {
		c.Close()
	}
	return word, err
}

// encode returns the bytes of a request to node.
func encode(node config.Node, request protocol.Request) ([]byte, error) {
	var message bytes.Buffer
	err := send(wire.NewChannel(&message, false), node, request)
	return message.Bytes(), err
}

func send(to *wire.Channel, node config.Node, request protocol.Request) error {
	request.Path, request.Compress = node.Path, !IsLocal(node)
	return wire.Send(to, request)
}

func (c *Conn) reply(ctx context.Context) (protocol.Reply, error) {
	defer context.AfterFunc(ctx, c.Close)()
	reply, err := wire.Receive[protocol.Reply](c.greeting, protocol.MaxSmall)
	if err != nil {
		return reply, c.explain(ctx, err)
	}
	if reply.Fault != nil {
		return reply, protocol.CheckFault(reply.Fault)
	}
	return reply, nil
}

// Ask sends one more request on a stream that no run has taken over.
func (c *Conn) Ask(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	if err := send(c.greeting, c.Node, request); err != nil {
		return protocol.Reply{}, c.explain(ctx, err)
	}
	return c.reply(ctx)
}

// explain puts the near end's last words in the place of a bare end of stream.
func (c *Conn) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case <-c.exited:
	case <-time.After(time.Second):
	}
	if words := c.stderr.last(); words != "" && errors.Is(err, wire.ErrLost) {
		return &Unreachable{Said: words, All: c.stderr.String()}
	}
	return err
}

// Unreachable is a stream that ended with a complaint from ssh or the far shell.
type Unreachable struct{ Said, All string }

func (e *Unreachable) Error() string { return e.Said }

func (e *Unreachable) Unwrap() error { return wire.ErrLost }

// A Session is a Conn that a run has taken over.
type Session struct {
	*wire.Session
	protocol.Channels
	conn *Conn
}

// Session follows a Reply that accepted a Start or an Attach. It takes over c.
func (c *Conn) Session() (*Session, error) {
	s := &Session{Session: wire.Client(stream{c}, !IsLocal(c.Node)), conn: c}
	var err error
	if s.Channels, err = protocol.NewChannels(s.Open); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Node is the session's far end.
func (s *Session) Node() config.Node { return s.conn.Node }

// Traffic counts the stream's bytes from its first request on.
func (s *Session) Traffic() (sent, received int64) {
	sent, received = s.Session.Traffic()
	return sent + s.conn.sent, received + s.conn.received
}

type stream struct{ *Conn }

func (s stream) Read(p []byte) (int, error)  { return s.out.Read(p) }
func (s stream) Write(p []byte) (int, error) { return s.in.Write(p) }
func (s stream) Close() error {
	s.Conn.Close()
	return nil
}

// Close ends the stream without waiting: the near end passes on what was
// written and exits by itself, and is killed only if it does not.
func (c *Conn) Close() {
	c.closing.Do(func() {
		_, _ = c.in.Close(), c.outFile.Close()
		if c.release != nil {
			c.release()
		}
		go func() {
			select {
			case <-c.exited:
			case <-time.After(5 * time.Second):
				_ = c.cmd.Process.Kill()
			}
		}()
	})
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-kept):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

func (t *tail) last() string {
	text := strings.TrimSpace(t.String())
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}
