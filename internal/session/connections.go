package session

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// Connections is what a program keeps open between its calls. See ferry.Connections.
type Connections struct {
	trunks transport.Trunks

	mutex sync.Mutex
	// readers has the readers that nobody is using.
	readers map[readerKey]*reader
}

type readerKey struct{ run, user string }

// TrunksOf returns nil for nil.
func TrunksOf(c *Connections) *transport.Trunks {
	if c == nil {
		return nil
	}
	return &c.trunks
}

// Close ends the connections. A call that is under way connects again.
func (c *Connections) Close() {
	c.mutex.Lock()
	readers := c.readers
	c.readers = nil
	c.mutex.Unlock()
	for _, r := range readers {
		r.close()
	}
	c.trunks.Close()
}

// Keeping returns the same sandbox for a program that keeps connections. They may be nil.
func (l Live) Keeping(connections *Connections) Live {
	l.connections = connections
	return l
}

// A reader is a job that answers for one small file after another. To start a job costs many times as much as such an
// answer. The job ends by itself when it has had nothing to do for a few seconds.
type reader struct {
	channel *wire.Channel
	close   func()
}

// readSmall returns a file if it is small, and can be read. Otherwise the caller must make a copy, which also says what is wrong.
func (l Live) readSmall(ctx context.Context, name string) (content []byte, ok bool) {
	// With no sandbox, the node translates the paths among a command's arguments, and would not see these.
	if l.connections == nil || l.hasEnded || name == "" || l.run.Sandbox.Kind == protocol.NoSandbox {
		return nil, false
	}
	key := readerKey{l.run.ID, l.user}
	r := l.connections.takeReader(key)
	if r == nil {
		r = l.startReader(key)
	}
	stopWatching := context.AfterFunc(ctx, r.close)
	err := r.channel.SendBytes([]byte(name))
	if err == nil {
		content, err = r.channel.ReceiveBytes(protocol.MaxSmallFile)
	}
	if stopWatching() && (err == nil || errors.Is(err, wire.ErrAborted)) {
		l.connections.keepReader(key, r)
	} else {
		r.close()
	}
	return content, err == nil
}

func (l Live) startReader(key readerKey) *reader {
	jobsInput, requests := io.Pipe()
	answers, jobsOutput := io.Pipe()
	leave := make(chan struct{})
	r := &reader{
		channel: wire.NewChannel(struct {
			io.Reader
			io.Writer
		}{answers, requests}, false),
		close: sync.OnceFunc(func() {
			close(leave)
			_ = requests.Close()
			_ = answers.Close()
		}),
	}
	command := Command{
		Args:    []string{protocol.Program, protocol.ReadVerb, "-"},
		User:    key.user,
		Streams: call.Streams{Stdin: jobsInput, Stdout: jobsOutput, Leave: leave},
	}
	go func() {
		defer l.connections.forgetReader(key, r)
		defer r.close()
		// The job outlasts this call, so it has a record of its own, and tells no news. If it fails, copies take its place.
		_ = Use(l.call.Silent(), "", key.run, func(own Live) error {
			_, err := own.Exec(context.Background(), command)
			return err
		})
	}()
	return r
}

func (c *Connections) takeReader(key readerKey) *reader {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	r := c.readers[key]
	delete(c.readers, key)
	return r
}

// keepReader takes the place of any other for the key, which is left to end by itself.
func (c *Connections) keepReader(key readerKey, r *reader) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.readers == nil {
		c.readers = map[readerKey]*reader{}
	}
	c.readers[key] = r
}

func (c *Connections) forgetReader(key readerKey, r *reader) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.readers[key] == r {
		delete(c.readers, key)
	}
}
