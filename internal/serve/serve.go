// Package serve offers the library to programs in other languages, as JSON-RPC on two streams.
// docs/reference/serve.md describes the protocol.
//
// Each method converts its parameters, makes one call of the library, and converts what comes back. To add one, write
// it beside its kind, give it a row in methods.go, and run `go generate ./internal/reference`.
package serve

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"sync"

	"github.com/creachadair/jrpc2"

	"github.com/ferry/ferry"
)

// Protocol is the protocol's version. It changes only when a client of the last one would break.
const Protocol = 1

// Settings are what the server starts with.
type Settings struct {
	// Client is copied for each call, which brings its own Notify, and may bring its own Dir.
	Client ferry.Client
	// Version is ferry's own.
	Version string
	// DescribeSending returns the lines in which the ferry command names what a run did not get.
	DescribeSending func(*ferry.Result) []string
}

type server struct {
	Settings
	rpc *jrpc2.Server
	// ctx is the parent of every call's context, and cancelAll ends it.
	ctx       context.Context
	cancelAll context.CancelFunc
	// working counts the calls under way. idle is closed when the input has ended, and the last of them has too.
	working sync.WaitGroup
	idle    chan struct{}
	// isWindingDown says that the input has ended. Only Assign touches it.
	isWindingDown bool

	mutex sync.Mutex
	// calls has the calls under way, by the JSON of their ids.
	calls map[string]*call
}

// Serve answers calls until in or ctx ends. It then cancels those that are under way, and returns once it has answered them.
func Serve(ctx context.Context, settings Settings, in io.Reader, out io.Writer) error {
	s := &server{Settings: settings, calls: map[string]*call{}, idle: make(chan struct{})}
	s.ctx, s.cancelAll = context.WithCancel(ctx)
	defer s.cancelAll()
	s.Client.Connections = new(ferry.Connections)
	defer s.Client.Connections.Close()
	s.rpc = jrpc2.NewServer(s, &jrpc2.ServerOptions{AllowPush: true, DisableBuiltin: true, Concurrency: math.MaxInt32})
	messages := newLines(s.ctx, in, out, s.idle)
	if err := s.rpc.Start(messages).Wait(); err != nil {
		return err
	}
	return messages.failure
}

// Assign returns the handler for a message. Handlers run side by side, but jrpc2 calls this for one message at a time, in the
// order of their arrival. So whatever depends on that order is done here, and nothing here may wait.
func (s *server) Assign(ctx context.Context, name string) jrpc2.Handler {
	request := jrpc2.InboundRequest(ctx)
	if name == endOfInput && request.IsNotification() {
		s.windDown()
		return nil
	}
	if message, found := steering()[name]; found {
		return message.deliver(s, request)
	}
	method, found := methods()[name]
	if !found || request.IsNotification() {
		return nil
	}
	if s.isWindingDown {
		return refusal(cancelled{})
	}
	return method.handler(s.begin(request.ID()))
}

// refusal is a handler that only fails.
func refusal(err error) jrpc2.Handler {
	return func(context.Context, *jrpc2.Request) (any, error) { return nil, rpcError(err, Failure{}) }
}

func (s *server) windDown() {
	if s.isWindingDown {
		return
	}
	s.isWindingDown = true
	s.cancelAll()
	go func() {
		s.working.Wait()
		close(s.idle)
	}()
}

func (s *server) begin(id string) *call {
	c := newCall(s, CallID(id))
	s.working.Add(1)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.calls[id] = c
	return c
}

func (s *server) end(c *call) {
	c.finish()
	s.working.Done()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.calls, string(c.id))
}

// find returns nil for a call that has ended.
func (s *server) find(id CallID) *call {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.calls[string(id)]
}

// A CallID is the id of a request: a number or a string.
type CallID = json.RawMessage
