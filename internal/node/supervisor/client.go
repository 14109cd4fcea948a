//go:build linux

package supervisor

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/fault"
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
	// connections. It is guarded by the job's roll.
	input int64
	// received says that the client has seen the job to its end.
	received *atomic.Bool
}

func (c *client) closeReaders() {
	for _, reader := range c.readers {
		if reader != nil {
			reader.close()
		}
	}
}

var errInterrupted = fault.New(fault.Transfer, "interrupted before the command started; nothing was changed")

// answer serves an Attach to a living supervisor.
func (r *run) answer(stream io.ReadWriteCloser, request protocol.Request) {
	if !request.Attach.Background {
		r.use(1)
		defer r.use(-1)
	}
	switch {
	case request.Attach.Exchange != "":
		r.attachExchange(stream, request)
	case request.Attach.Job.ID != "":
		r.attachJob(stream, request)
	default:
		r.attach(r.job, stream, request)
	}
}

// attach joins a job that another connection began.
func (r *run) attach(j *job, stream io.ReadWriteCloser, request protocol.Request) {
	// A client that comes back in the middle of its own transfer has lost the
	// stream which that was on. Any other waits for the transfer to end.
	j.roll.Lock()
	earlier := j.clients[request.Attach.Client]
	j.roll.Unlock()
	if earlier != nil {
		earlier.session.Close()
		<-earlier.gone
	}
	if <-j.settled; !j.started {
		_ = wire.Send(wire.NewChannel(stream, false), protocol.Reply{NotStarted: true})
		return
	}
	var reply protocol.Reply
	j.roll.Lock()
	if earlier := j.clients[request.Attach.Client]; earlier != nil {
		// From here on the earlier connection's input does not count.
		successor := *earlier
		j.clients[request.Attach.Client], reply.InputOffset = &successor, earlier.input
	}
	j.roll.Unlock()
	if wire.Send(wire.NewChannel(stream, false), reply) == nil {
		<-r.join(j, wire.Server(stream, request.Compress), request.Attach.View).gone
	}
}

// join starts serving a session.
func (r *run) join(j *job, session *wire.Session, view protocol.View) *client {
	c := &client{View: view, session: session, ready: make(chan struct{}), gone: make(chan struct{}), mayStart: make(chan struct{}), received: new(atomic.Bool)}
	c.proceed = sync.OnceFunc(func() { close(c.mayStart) })
	for i, log := range j.logs {
		if view.Output {
			c.readers[i] = log.reader(view.Offsets[i], view.Owner, view.Snapshot)
		}
	}
	j.enrol(c)
	r.visit(1)
	go func() {
		defer r.visit(-1)
		defer close(c.gone)
		defer session.Close()
		left := false
		c.Channels, c.err = protocol.NewChannels(session.Accept)
		if close(c.ready); c.err == nil {
			go r.report(j, c)
			left = r.obey(j, c)
		}
		if c.Owner && !left {
			time.AfterFunc(returnGrace, c.closeReaders)
		} else {
			c.closeReaders()
		}
	}()
	return c
}

func (j *job) enrol(c *client) {
	j.roll.Lock()
	defer j.roll.Unlock()
	if earlier := j.clients[c.Client]; earlier != nil {
		c.input = earlier.input
	}
	for name, other := range j.clients {
		switch {
		case !isClosed(other.gone):
		case !other.Owner:
			delete(j.clients, name)
		case c.Result:
			// Whoever asks for the result has taken the place of an owner that was lost.
			other.closeReaders()
		}
	}
	j.clients[c.Client] = c
}

// obey carries out a client's wishes until it goes, and reports whether it meant to.
func (r *run) obey(j *job, c *client) (left bool) {
	for {
		wish, err := wire.Receive[protocol.Control](c.Control, protocol.MaxSmall)
		if err != nil || wish.Leave {
			return err == nil || c.received.Load()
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
		// A session's job may still wait for a Proceed that comes after this wish.
		if j == r.job {
			if wish.Signal != "" || wish.Kill || wish.Stop {
				r.interrupt(errInterrupted)
			}
			<-j.settled
		}
		if !wish.Received {
			j.steer(wish)
		} else if c.received.Store(true); j == r.job {
			_ = r.folder.MarkReceived() // if it fails, the next clean-up from home does it
		}
	}
}

// report tells a client all that it asked for. A failure to send means that the
// client has gone, which obey notices too.
func (r *run) report(j *job, c *client) {
	if j == r.job {
		r.reportProgress(c)
	}
	if <-j.settled; j.started {
		for _, line := range r.takeNotices() {
			_ = wire.Send(c.Control, protocol.Event{Notice: line})
		}
		_ = wire.Send(c.Control, protocol.Event{Started: true})
	}
	for i, reader := range c.readers {
		if reader != nil {
			go sendOutput(c.Channels.Output[i], reader)
		}
	}
	if j.started && r.door != nil {
		go r.door.serve(c.session)
		if c.Owner {
			go j.takeInput(c)
		}
	}
	if c.await(j.ready) && j == r.job && r.isSession() {
		_ = wire.Send(c.Control, protocol.Event{Ready: true})
	}
	if !c.await(j.ended) {
		return
	}
	if j.failure != nil {
		_ = wire.Send(c.Control, protocol.Event{Fault: j.failure})
		return
	}
	_ = wire.Send(c.Control, protocol.Event{Ended: &j.ending})
	if c.Result && j == r.job {
		if err := r.folder.sendResult(c.Bulk, r.outcome, r.spec.Stores); err != nil && !errors.Is(err, wire.ErrLost) {
			_ = wire.Send(c.Control, protocol.Event{Fault: fault.From(err, fault.Transfer)})
		}
	}
}

// await reports whether signal came before the client went.
func (c *client) await(signal <-chan struct{}) bool {
	select {
	case <-c.gone:
		return false
	case <-signal:
		return true
	}
}

// reportProgress returns when the transfer is over.
func (r *run) reportProgress(c *client) {
	if isClosed(r.settled) {
		return // a run that is replayed has no workspace to ask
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

func (j *job) takeInput(c *client) {
	for confirmed := int64(0); ; {
		chunk, err := c.Stdin.ReceiveBytes(protocol.MaxSmall)
		if err != nil {
			return
		}
		// Counting and writing are one step, so that a chunk which a later
		// connection is told has arrived is written before that one's.
		j.writing.Lock()
		j.roll.Lock()
		current := j.clients[c.Client] == c
		if current {
			c.input += int64(len(chunk))
		}
		taken := c.input
		j.roll.Unlock()
		if current {
			j.write(chunk)
		}
		j.writing.Unlock()
		if taken-confirmed >= protocol.ConfirmEvery {
			confirmed = taken
			_ = wire.Send(c.Control, protocol.Event{InputTaken: taken})
		}
	}
}
