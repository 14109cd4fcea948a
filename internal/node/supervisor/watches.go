//go:build linux

package supervisor

import (
	"io"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/transfer"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// lastLook is how long the capture waits for a watch to take the command's last edits.
const lastLook = 5 * time.Second

// watches serves a sandbox's watch, of which the newest displaces the one before. A lost connection can seem alive for a while.
type watches struct {
	exchanges *exchanges

	mu      sync.Mutex
	current *watcher
	ended   bool
}

// A watcher is one connection of a watch.
type watcher struct {
	stream io.ReadWriteCloser
	// ending is closed when the sandbox ends, and gone once the connection uses the trees no more.
	ending, gone chan struct{}
}

// serve answers an Attach that asks for a watch.
func (ws *watches) serve(stream io.ReadWriteCloser, request protocol.Request) {
	w := &watcher{stream: stream, ending: make(chan struct{}), gone: make(chan struct{})}
	defer close(w.gone)
	if !ws.admit(w) {
		_ = job.Reply(stream, protocol.Reply{Over: true})
		return
	}
	if job.Reply(stream, protocol.Reply{Watching: true}) != nil {
		return
	}
	session := wire.Server(stream, request.Compress)
	defer session.Close()
	if channels, err := protocol.NewChannels(session.Accept); err == nil {
		w.converse(ws.exchanges, channels, session.Done())
	}
}

func (ws *watches) admit(w *watcher) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.ended || !ws.exchanges.isOpen() {
		return false
	}
	if ws.current != nil {
		ws.current.cutOff()
	}
	ws.current = w
	return true
}

// end returns when no watch uses the trees, and none will again.
func (ws *watches) end() {
	ws.mu.Lock()
	ws.ended = true
	w := ws.current
	ws.mu.Unlock()
	if w == nil {
		return
	}
	close(w.ending)
	select {
	case <-w.gone:
	case <-time.After(lastLook):
		w.cutOff()
	}
}

func (w *watcher) cutOff() {
	_ = w.stream.Close()
	<-w.gone
}

// converse answers home's requests, and between them tells it when a look is worth its while.
func (w *watcher) converse(x *exchanges, channels protocol.Channels, lost <-chan struct{}) {
	x.turn.Lock()
	watch := x.trees.Watch(channels.Bulk)
	x.turn.Unlock()
	defer watch.Close()
	// hinted says that home has been told, and has not looked since.
	hinted, ending := true, w.ending
	next := awaitRequest(channels.Bulk)
	for {
		bell, due := watch.Bell, time.After(time.Until(watch.Due()))
		if hinted {
			bell = nil
			due = nil
		}
		select {
		case request, ok := <-next:
			if !ok || answerInTurn(x, watch, request) != nil {
				awaitHangUp(lost)
				return
			}
			hinted = hinted && request.Look == nil
			next = awaitRequest(channels.Bulk)
		case <-ending:
			ending = nil
			hinted = true
			_ = wire.Send(channels.Control, protocol.WatchHint{Ending: true}) // a loss ends the next request too
		case <-bell:
			bell.AwaitQuiet()
		case <-due:
		}
		if !hinted && watch.Stale() {
			hinted = true
			_ = wire.Send(channels.Control, protocol.WatchHint{})
		}
	}
}

// awaitRequest reads one request. The channel is closed if none comes.
func awaitRequest(bulk *wire.Channel) <-chan protocol.WatchRequest {
	next := make(chan protocol.WatchRequest, 1)
	go func() {
		defer close(next)
		if request, err := wire.Receive[protocol.WatchRequest](bulk, protocol.MaxList); err == nil {
			next <- request
		}
	}()
	return next
}

func answerInTurn(x *exchanges, watch *transfer.Watch, request protocol.WatchRequest) error {
	x.turn.Lock()
	defer x.turn.Unlock()
	return watch.Answer(request)
}

// awaitHangUp gives home a moment to read why the node cannot go on.
func awaitHangUp(lost <-chan struct{}) {
	select {
	case <-lost:
	case <-time.After(lastLook):
	}
}
