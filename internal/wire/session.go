// Package wire turns one byte stream into channels of messages. Each channel
// has its own flow control, so one that nobody reads stalls no other. Frames
// are compressed where that pays, and heartbeats find a dead peer.
//
// The package knows nothing of what the messages mean.
package wire

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// Window is how many bytes a channel lets the peer send ahead of its reader.
const Window = 4 << 20

const heartbeat = 5 * time.Second

// Silence is how long a peer may send nothing at all before it counts as dead.
const Silence = 6 * heartbeat

// A Session is a set of channels over one stream.
type Session struct {
	mux      *yamux.Session
	stream   *countedStream
	compress bool
}

// Client starts the session's opening end, and takes over stream.
func Client(stream io.ReadWriteCloser, compress bool) *Session {
	return start(yamux.Client, stream, compress, heartbeat)
}

// Server starts the session's accepting end, and takes over stream.
func Server(stream io.ReadWriteCloser, compress bool) *Session {
	return start(yamux.Server, stream, compress, heartbeat)
}

// A sessionEnd is yamux.Client or yamux.Server.
type sessionEnd func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)

func start(end sessionEnd, stream io.ReadWriteCloser, compress bool, beat time.Duration) *Session {
	s := &Session{stream: &countedStream{ReadWriteCloser: stream}, compress: compress}
	// yamux's own keep-alive gives up on a slow link whose buffers are full, so
	// its timeouts are out of the way and watch stands in for them.
	s.mux, _ = end(s.stream, &yamux.Config{
		AcceptBacklog: 32, KeepAliveInterval: beat, ConnectionWriteTimeout: 24 * time.Hour,
		MaxStreamWindowSize: Window, LogOutput: io.Discard,
	})
	go s.watch(beat)
	return s
}

// watch counts silent beats instead of reading the clock, so that a process
// which was suspended does not blame its peer.
func (s *Session) watch(beat time.Duration) {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	var pinging sync.Mutex
	for heard, silent := int64(0), 0; silent < int(Silence/heartbeat); silent++ {
		select {
		case <-s.mux.CloseChan():
			return
		case <-ticker.C:
		}
		if now := s.stream.received.Load(); now != heard {
			heard = now
			silent = -1
		}
		if pinging.TryLock() {
			go func() {
				defer pinging.Unlock()
				_, _ = s.mux.Ping()
			}()
		}
	}
	s.Close()
}

// Open opens a channel without waiting for the peer. The peer accepts channels
// in the order of their opening.
func (s *Session) Open() (*Channel, error) { return s.channel(s.mux.OpenStream()) }

// Accept waits for the peer's next channel.
func (s *Session) Accept() (*Channel, error) { return s.channel(s.mux.AcceptStream()) }

func (s *Session) channel(stream *yamux.Stream, err error) (*Channel, error) {
	if err != nil {
		return nil, lost(err)
	}
	return NewChannel(stream, s.compress), nil
}

// Close ends the session and closes its stream. Messages that have arrived can
// still be received.
func (s *Session) Close() { _ = s.mux.Close() }

// Done is closed when the session has ended, at either end.
func (s *Session) Done() <-chan struct{} { return s.mux.CloseChan() }

// Traffic counts the bytes on the stream so far.
func (s *Session) Traffic() (sent, received int64) {
	return s.stream.sent.Load(), s.stream.received.Load()
}

type countedStream struct {
	io.ReadWriteCloser
	sent, received atomic.Int64
}

func (c *countedStream) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func (c *countedStream) Write(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

// Marker starts a line by which the far end says something before any frame.
// Login shells print things, so all before it is noise.
const Marker = "::ferry-stream::"

const maxNoise = 1 << 20

// AwaitMarker skips to the next Marker and returns the rest of its line.
func AwaitMarker(r *bufio.Reader) (string, error) {
	var seen []byte
	for len(seen) < maxNoise {
		chunk, err := r.ReadSlice('\n')
		seen = append(seen, chunk...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if err != nil {
			return "", lost(err)
		}
		line := string(seen[max(0, len(seen)-len(chunk)-r.Size()):])
		if _, word, ok := strings.Cut(line, Marker); ok {
			return strings.TrimSpace(word), nil
		}
	}
	return "", fmt.Errorf("%w: no start marker in the first %d bytes", ErrProtocol, maxNoise)
}
