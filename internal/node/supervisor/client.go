//go:build linux

package supervisor

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// returnGrace is how long the output that a lost owner has not confirmed is
// kept for it. A command that fills its log meanwhile waits.
const returnGrace = time.Minute

// A client is one connection to a run.
type client struct {
	protocol.Channels
	protocol.View
	session *wire.Session
	// readers are nil unless the View asks for output.
	readers [2]*logReader
	// ready is closed when Channels or err is set.
	ready chan struct{}
	err   error
	gone  chan struct{}
	// proceed closes mayStart.
	proceed  func()
	mayStart chan struct{}
	// input counts the bytes of stdin taken from this client, over all its
	// connections. It is guarded by the run's mutex.
	input int64
}

func (c *client) closeReaders() {
	for _, reader := range c.readers {
		if reader != nil {
			reader.close()
		}
	}
}

var errInterrupted = fault.New(fault.Transfer, "interrupted before the command started; nothing was changed")

// attach answers an Attach to a living supervisor.
func (r *run) attach(stream io.ReadWriteCloser, request protocol.Request) {
	// A client that comes back in the middle of its own transfer has lost the
	// stream which that was on. Any other waits for the transfer to end.
	r.mu.Lock()
	earlier := r.clients[request.Attach.Client]
	r.mu.Unlock()
	if earlier != nil {
		earlier.session.Close()
		<-earlier.gone
	}
	if <-r.settled; r.command == nil {
		_ = wire.Send(wire.NewChannel(stream, false), protocol.Reply{NotStarted: true})
		return
	}
	r.welcome(stream, request)
}

// welcome accepts an Attach and serves it to its end.
func (r *run) welcome(stream io.ReadWriteCloser, request protocol.Request) {
	var reply protocol.Reply
	r.mu.Lock()
	if earlier := r.clients[request.Attach.Client]; earlier != nil {
		// From here on the earlier connection's input does not count.
		successor := *earlier
		r.clients[request.Attach.Client], reply.InputOffset = &successor, earlier.input
	}
	r.mu.Unlock()
	if wire.Send(wire.NewChannel(stream, false), reply) == nil {
		<-r.join(wire.Server(stream, request.Compress), request.Attach.View).gone
	}
}

// join starts serving a session.
func (r *run) join(session *wire.Session, view protocol.View) *client {
	c := &client{View: view, session: session, ready: make(chan struct{}), gone: make(chan struct{}), mayStart: make(chan struct{})}
	c.proceed = sync.OnceFunc(func() { close(c.mayStart) })
	for i, log := range r.logs {
		if view.Output {
			c.readers[i] = log.reader(view.Offsets[i], view.Owner, view.Snapshot)
		}
	}
	r.mu.Lock()
	if earlier := r.clients[view.Client]; earlier != nil {
		c.input = earlier.input
	}
	// Whoever asks for the result has taken the place of an owner that was lost.
	for _, other := range r.clients {
		select {
		case <-other.gone:
			if view.Result {
				other.closeReaders()
			}
		default:
		}
	}
	r.clients[view.Client] = c
	r.visitors++
	r.mu.Unlock()
	go func() {
		defer r.visit(-1)
		defer close(c.gone)
		defer session.Close()
		left := false
		c.Channels, c.err = protocol.NewChannels(session.Accept)
		if close(c.ready); c.err == nil {
			go r.report(c)
			left = r.obey(c)
		}
		if c.Owner && !left {
			time.AfterFunc(returnGrace, c.closeReaders)
		} else {
			c.closeReaders()
		}
	}()
	return c
}

// obey carries out a client's wishes until it goes, and reports whether it meant to.
func (r *run) obey(c *client) (left bool) {
	for {
		wish, err := wire.Receive[protocol.Control](c.Control, protocol.MaxSmall)
		if err != nil || wish.Leave {
			return err == nil
		}
		for i, offset := range wish.Shown {
			if offset > 0 && c.readers[i] != nil {
				c.readers[i].confirm(offset)
			}
		}
		if wish.Proceed {
			c.proceed()
			continue
		}
		if wish.Signal != "" || wish.Kill || wish.Stop {
			r.interrupt(errInterrupted)
		}
		if <-r.settled; wish.Received {
			_ = r.folder.MarkReceived() // if it fails, the next clean-up from home does it
		} else if r.command != nil {
			r.command.control(wish)
		}
	}
}

// report tells a client all that it asked for. A failure to send means that the
// client has gone, which obey notices too.
func (r *run) report(c *client) {
	if r.reportProgress(c); r.command != nil || r.folder.Started() {
		_ = wire.Send(c.Control, protocol.Event{Started: true})
	}
	for _, line := range r.takeNotices() {
		_ = wire.Send(c.Control, protocol.Event{Notice: line})
	}
	for i, reader := range c.readers {
		if reader != nil {
			go sendOutput(c.Channels.Output[i], reader)
		}
	}
	if r.command != nil {
		go r.door.serve(c.session, c.View)
	}
	if c.Owner && r.command != nil {
		go r.takeInput(c)
	}
	select {
	case <-c.gone:
		return
	case <-r.ended:
	}
	if r.failure != nil {
		_ = wire.Send(c.Control, protocol.Event{Fault: r.failure})
		return
	}
	_ = wire.Send(c.Control, protocol.Event{Ended: &r.outcome.Ending})
	if c.Result {
		if err := r.sendResult(c.Bulk); err != nil && !errors.Is(err, wire.ErrLost) {
			_ = wire.Send(c.Control, protocol.Event{Fault: fault.From(err, fault.Transfer)})
		}
	}
}

// reportProgress returns when the transfer is over.
func (r *run) reportProgress(c *client) {
	select {
	case <-r.settled:
		return // a run that is replayed has no workspace to ask
	default:
	}
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-r.settled:
			return
		case <-ticker.C:
			// A large file is written only once it has arrived, so arriving counts too.
			progress := r.workspace.Progress()
			progress.Done = min(max(progress.Done, r.packBytes.Load()), progress.Total)
			_ = wire.Send(c.Control, protocol.Event{Progress: &progress})
		}
	}
}

func sendOutput(channel *wire.Channel, reader *logReader) {
	const header = protocol.OutputHeader
	chunk := make([]byte, header+64<<10)
	for {
		offset, n, err := reader.next(chunk[header:])
		binary.BigEndian.PutUint64(chunk, uint64(offset))
		if err != nil {
			n = 0
		}
		if channel.SendBytes(chunk[:header+n]) != nil || n == 0 {
			return
		}
	}
}

func (r *run) takeInput(c *client) {
	for confirmed := int64(0); ; {
		chunk, err := c.Stdin.ReceiveBytes(protocol.MaxSmall)
		if err != nil {
			return
		}
		// Counting and writing are one step, so that a chunk which a later
		// connection is told has arrived is written before that one's.
		r.command.writing.Lock()
		r.mu.Lock()
		current := r.clients[c.Client] == c
		if current {
			c.input += int64(len(chunk))
		}
		taken := c.input
		r.mu.Unlock()
		if current {
			r.command.write(chunk)
		}
		r.command.writing.Unlock()
		if taken-confirmed >= protocol.ConfirmEvery {
			confirmed = taken
			_ = wire.Send(c.Control, protocol.Event{InputTaken: taken})
		}
	}
}

func (r *run) sendResult(bulk *wire.Channel) error {
	// The packs are opened first: another client may receive the result meanwhile.
	packs := make([]*io.SectionReader, len(r.outcome.Changes))
	for i, result := range r.outcome.Result.Trees {
		if result.PackSize > 0 && r.folder.Received().IsZero() {
			objects, err := object.OpenStore(r.folder.objects(i), r.spec.Stores[i].Hash)
			if err != nil {
				return err
			}
			defer objects.Close()
			if found := objects.Packs(); len(found) == 1 {
				packs[i] = found[0]
			} else if r.folder.Received().IsZero() {
				return errors.New("the result on the node is damaged")
			}
		}
	}
	var attachments []io.Reader
	for _, name := range r.outcome.Result.Attachments {
		file, err := os.Open(r.folder.attachment(name))
		if err == nil {
			defer file.Close()
		} else if r.folder.Received().IsZero() {
			return err
		}
		attachments = append(attachments, io.LimitReader(file, protocol.MaxAttachmentSize))
	}
	if !r.folder.Received().IsZero() {
		return wire.Send(bulk, protocol.Result{Gone: true})
	}
	err := wire.Send(bulk, r.outcome.Result)
	for i, changes := range r.outcome.Changes {
		if err == nil {
			err = bulk.SendBytes(changes)
		}
		if err == nil && packs[i] != nil {
			err = sendFrom(bulk, packs[i])
		}
	}
	for _, attachment := range attachments {
		if err == nil {
			err = sendFrom(bulk, attachment)
		}
	}
	return err
}
