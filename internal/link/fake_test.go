package link

import (
	"context"
	"encoding/binary"
	"net"
	"testing"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// An answer is how a fakeNode meets one dial.
type answer struct {
	err   error
	reply protocol.Reply
	// play, if set, is the node's side of the connection, which ends when it returns.
	play func(farEnd)
}

// A fakeNode gives its answers in order, and repeats the last one.
type fakeNode struct {
	transport.Base
	t        *testing.T
	traits   transport.Traits
	answers  []answer
	attaches []protocol.Attach
}

func (n *fakeNode) For(config.Node) transport.Transport { return n }

func (n *fakeNode) Traits() transport.Traits { return n.traits }

func (n *fakeNode) Dial(_ context.Context, request protocol.Request, _ func()) (*transport.Conn, protocol.Reply, error) {
	next := n.answers[min(len(n.attaches), len(n.answers)-1)]
	n.attaches = append(n.attaches, *request.Attach)
	if next.err != nil {
		return nil, next.reply, next.err
	}
	return connect(n.t, next.play), next.reply, nil
}

// connect returns a connection in memory, with play at its far end.
func connect(t *testing.T, play func(farEnd)) *transport.Conn {
	near, far := net.Pipe()
	if play != nil {
		done := make(chan struct{})
		t.Cleanup(func() { <-done })
		go func() {
			defer close(done)
			session := wire.Server(far, true)
			defer session.Close()
			channels, err := protocol.NewChannels(session.Accept)
			if err != nil {
				t.Error(err)
				return
			}
			play(farEnd{t, channels})
		}()
	}
	return transport.Peer{Node: config.Node{Name: "big"}}.Connect(near, near)
}

// farEnd is the node's side of a connection.
type farEnd struct {
	t *testing.T
	protocol.Channels
}

func (f farEnd) check(err error) {
	if err != nil {
		f.t.Errorf("on the node: %v", err)
	}
}

// tell and print ignore errors. A write can report one if home hangs up as soon as it has read it.
func (f farEnd) tell(event protocol.Event) { _ = wire.Send(f.Control, event) }

func (f farEnd) hear() protocol.Control {
	control, err := wire.Receive[protocol.Control](f.Control, protocol.MaxSmall)
	f.check(err)
	return control
}

// print sends text as stdout (0) or stderr (1). An empty text ends that output.
func (f farEnd) print(output int, offset uint64, text string) {
	_ = f.Output[output].SendBytes(append(binary.BigEndian.AppendUint64(nil, offset), text...))
}

func (f farEnd) readInput() string {
	chunk, err := f.Stdin.ReceiveBytes(protocol.MaxSmall)
	f.check(err)
	return string(chunk)
}

// end finishes a command that has printed so many bytes, and waits until home has the result.
func (f farEnd) end(printed uint64, code int) {
	f.print(0, printed, "")
	f.print(1, 0, "")
	f.tell(protocol.Event{Ended: &protocol.Ending{Code: code}})
	if control := f.hear(); !control.Received {
		f.t.Errorf("home sent %+v in place of the receipt", control)
	}
}

// heard keeps the News of a Link.
type heard struct {
	starts, reconnections, results int
	missed                         int64
}

func (h *heard) Progress(protocol.Progress) {}
func (h *heard) Notice(string)              {}
func (h *heard) Started()                   { h.starts++ }
func (h *heard) Reconnecting()              { h.reconnections++ }
func (h *heard) Missed(bytes int64)         { h.missed += bytes }

// newLink returns the Link of a run's owner.
func newLink(t *testing.T, answers ...answer) (*Link, *fakeNode, *heard) {
	node := &fakeNode{t: t, answers: answers}
	news := new(heard)
	receive := func(*wire.Channel, protocol.Ending) error {
		news.results++
		return nil
	}
	return &Link{Run: "0123456789ab", Dialer: node, News: news, Receive: receive, View: NewView(true, true)}, node, news
}
