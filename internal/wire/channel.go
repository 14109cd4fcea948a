package wire

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
)

// ErrLost marks a stream that ended or broke. It is never a clean end: every
// exchange finishes with a message that says so.
var ErrLost = errors.New("the connection was lost")

// A Channel carries messages of any size in both directions. Any goroutine may
// send; one at a time may receive.
type Channel struct {
	sending sync.Mutex
	writer  frameWriter
	reader  frameReader
}

// NewChannel frames messages over stream.
func NewChannel(stream io.ReadWriter, compress bool) *Channel {
	return &Channel{writer: frameWriter{out: stream, compress: compress}, reader: frameReader{in: stream}}
}

func lost(err error) error {
	if err == nil || errors.Is(err, ErrProtocol) {
		return err
	}
	// The cause is not wrapped: an io.EOF inside must not pass for the end of a message.
	return fmt.Errorf("%w (%s)", ErrLost, err.Error())
}

// SendStream sends as one message all that produce writes. If produce fails,
// the receiver gets ErrAborted.
func (c *Channel) SendStream(produce func(io.Writer) error) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	message := messageWriter{frames: &c.writer}
	err := produce(&message)
	if message.err != nil {
		return message.err
	}
	if err != nil {
		_ = c.writer.write(nil, flagLast|flagAborted)
		return err
	}
	return lost(c.writer.write(message.pending, flagLast))
}

type messageWriter struct {
	frames  *frameWriter
	pending []byte
	err     error
}

func (m *messageWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && m.err == nil; {
		n := min(len(rest), maxFrame-len(m.pending))
		m.pending = append(m.pending, rest[:n]...)
		rest = rest[n:]
		if len(m.pending) == maxFrame {
			m.err = lost(m.frames.write(m.pending, 0))
			m.pending = m.pending[:0]
		}
	}
	if m.err != nil {
		return 0, m.err
	}
	return len(p), nil
}

// SendBytes sends data as one message.
func (c *Channel) SendBytes(data []byte) error {
	return c.SendStream(func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// ReceiveStream returns the next message, which must be read to its end before
// another is received.
func (c *Channel) ReceiveStream() io.Reader { return &messageReader{frames: &c.reader} }

type messageReader struct {
	frames *frameReader
	unread []byte
	err    error
}

func (m *messageReader) Read(p []byte) (int, error) {
	for len(m.unread) == 0 {
		if m.err != nil {
			return 0, m.err
		}
		payload, flags, err := m.frames.read()
		m.unread = payload
		m.err = lost(err)
		switch {
		case flags&flagAborted != 0:
			m.err = ErrAborted
		case flags&flagLast != 0:
			m.err = io.EOF
		}
	}
	n := copy(p, m.unread)
	m.unread = m.unread[n:]
	return n, nil
}

// ReceiveBytes returns the next message, and refuses one past limit.
func (c *Channel) ReceiveBytes(limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(c.ReceiveStream(), limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: a message over the limit of %d bytes", ErrProtocol, limit)
	}
	return data, err
}

// Send sends a value, in gob.
func Send[T any](c *Channel, value T) error {
	return c.SendStream(func(w io.Writer) error { return gob.NewEncoder(w).Encode(value) })
}

// Receive receives what Send sent, if it takes at most limit bytes.
func Receive[T any](c *Channel, limit int64) (value T, err error) {
	data, err := c.ReceiveBytes(limit)
	if err != nil {
		return value, err
	}
	if err := Decode(data, &value); err != nil {
		return value, fmt.Errorf("%w: %s", ErrProtocol, err.Error())
	}
	return value, nil
}
