//go:build linux

package supervisor

import (
	"context"
	"io"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/transfer"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// exchanges serves a sandbox's pulls and pushes, one at a time.
type exchanges struct {
	trees *transfer.Trees
	// isOpen reports whether a new one may begin.
	isOpen func() bool
	// turn is held for as long as an exchange uses the trees.
	turn sync.Mutex
	// hangUp cancels connected, which breaks the connection of the exchange under way.
	// An exchange is safe to break at any point, as a lost link would.
	connected context.Context
	hangUp    context.CancelFunc

	watches watches
}

func newExchanges(trees *transfer.Trees, isOpen func() bool) *exchanges {
	x := &exchanges{trees: trees, isOpen: isOpen}
	x.connected, x.hangUp = context.WithCancel(context.Background())
	x.watches.exchanges = x
	return x
}

// await returns when no exchange uses the trees. Once isOpen is false, none will again.
func (x *exchanges) await() {
	x.watches.end()
	x.turn.Lock()
	defer x.turn.Unlock()
}

// serve answers an Attach that asks for an exchange. live is nil if the run did not start.
func (x *exchanges) serve(stream io.ReadWriteCloser, request protocol.Request, live *liveSandbox) {
	if request.Attach.Exchange == protocol.Watch {
		x.watches.serve(stream, request)
		return
	}
	x.turn.Lock()
	if !x.isOpen() {
		x.turn.Unlock()
		_ = job.Reply(stream, protocol.Reply{Over: true})
		return
	}
	keepConnected := context.AfterFunc(x.connected, func() { _ = stream.Close() })
	endTurn := sync.OnceFunc(func() {
		keepConnected()
		x.turn.Unlock()
	})
	defer endTurn()
	if job.Reply(stream, protocol.Reply{Offers: x.trees.ExchangeOffers()}) != nil {
		return
	}
	session := wire.Server(stream, request.Compress)
	defer session.Close()
	channels, err := protocol.NewChannels(session.Accept)
	if err != nil {
		return
	}
	exchange := transfer.Exchange{Kind: request.Attach.Exchange, Bulk: channels.Bulk, Sandbox: live.box, Network: live.gateway.Report}
	exchange.Brought = request.Attach.Brought
	notices, err := x.trees.Exchange(exchange)
	endTurn()
	for _, line := range notices {
		_ = wire.Send(channels.Control, protocol.Event{Notice: line})
	}
	_ = wire.Send(channels.Control, protocol.Event{Fault: fault.From(err, fault.Transfer), Ended: &protocol.Ending{}})
	<-session.Done() // home hangs up when it has read that
}
