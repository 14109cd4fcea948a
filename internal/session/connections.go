package session

import (
	"context"
	"errors"
	"io"
	"slices"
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
	// readers has the readers whose jobs have not ended.
	readers map[readerKey][]*reader
}

// mostReaders bounds the processes that reads side by side leave in a sandbox. Any further read makes a copy.
const mostReaders = 4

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
	for _, ofOneKey := range readers {
		for _, r := range ofOneKey {
			r.close()
		}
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
	// isFree says that no read has the reader. The mutex of Connections guards it.
	isFree bool
}

// readSmall returns a file if it is small, and can be read. Otherwise the caller must make a copy, which also says what is wrong.
func (l Live) readSmall(ctx context.Context, name string) (content []byte, ok bool) {
	// With no sandbox, the node translates the paths among a command's arguments, and would not see these.
	if l.connections == nil || l.hasEnded || name == "" || l.run.Sandbox.Kind == protocol.NoSandbox {
		return nil, false
	}
	key := readerKey{l.run.ID, l.user}
	r := l.connections.takeReader(key, l.startReader)
	if r == nil {
		return nil, false
	}
	stopWatching := context.AfterFunc(ctx, r.close)
	err := r.channel.SendBytes([]byte(name))
	if err == nil {
		content, err = r.channel.ReceiveBytes(protocol.MaxSmallFile)
	}
	if stopWatching() && (err == nil || errors.Is(err, wire.ErrAborted)) {
		l.connections.freeReader(r)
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
		// The job outlasts this call, so it has a record of its own. If it fails, copies take its place, and say what is wrong.
		// They also do after any notice, such as that of a lost connection, which a read would otherwise sit out in silence.
		_ = Use(l.call.Apart(func(call.Event) { r.close() }), "", key.run, func(own Live) error {
			_, err := own.Exec(context.Background(), command)
			return err
		})
	}()
	return r
}

// takeReader returns a reader for one read, or nil if all are busy. It takes the oldest that is free, so that the others can end.
func (c *Connections) takeReader(key readerKey, start func(readerKey) *reader) *reader {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, r := range c.readers[key] {
		if r.isFree {
			r.isFree = false
			return r
		}
	}
	if len(c.readers[key]) >= mostReaders {
		return nil
	}
	if c.readers == nil {
		c.readers = map[readerKey][]*reader{}
	}
	r := start(key)
	c.readers[key] = append(c.readers[key], r)
	return r
}

func (c *Connections) freeReader(r *reader) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	r.isFree = true
}

func (c *Connections) forgetReader(key readerKey, r *reader) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	others := slices.DeleteFunc(c.readers[key], func(other *reader) bool { return other == r })
	if len(others) == 0 {
		delete(c.readers, key)
	} else {
		c.readers[key] = others
	}
}
