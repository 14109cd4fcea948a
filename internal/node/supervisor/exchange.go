//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// attachExchange answers an Attach that pulls a session's edits, or pushes home's.
func (r *run) attachExchange(stream io.ReadWriteCloser, request protocol.Request) {
	greeting := wire.NewChannel(stream, false)
	if !r.enter() {
		_ = wire.Send(greeting, protocol.Reply{Over: true})
		return
	}
	r.exchanging.Lock()
	done := sync.OnceFunc(func() {
		r.exchanging.Unlock()
		r.session.working.Done()
	})
	defer done()
	var reply protocol.Reply
	for i, t := range r.workspace.Trees {
		offer := r.stores[i].Offer(t.Keys)
		offer.Known = []protocol.Keys{t.Keys}
		reply.Offers = append(reply.Offers, offer)
	}
	if wire.Send(greeting, reply) != nil {
		return
	}
	session := wire.Server(stream, request.Compress)
	defer session.Close()
	channels, err := protocol.NewChannels(session.Accept)
	if err != nil {
		return
	}
	notices, err := r.exchange(channels.Bulk, request.Attach.Exchange)
	done()
	for _, line := range notices {
		_ = wire.Send(channels.Control, protocol.Event{Notice: line})
	}
	_ = wire.Send(channels.Control, protocol.Event{Fault: fault.From(err, fault.Transfer), Ended: &protocol.Ending{}})
	<-session.Done() // home hangs up when it has read that
}

func (r *run) exchange(bulk *wire.Channel, kind protocol.Exchange) (notices []string, err error) {
	paused, err := r.box.Pause()
	if err != nil {
		return nil, err
	}
	resume := sync.OnceValue(func() error {
		defer paused()
		_, err := r.workspace.Settle()
		return err
	})
	defer func() { err = errors.Join(err, resume()) }()
	parcel := Folder(r.folder.path("exchange"))
	defer r.workspace.Reserve() // which a capture on a full disk uses up
	defer os.RemoveAll(string(parcel))
	found, err := r.collect(parcel, true)
	if err == nil && kind == protocol.Pull {
		err = resume()
	}
	if err == nil {
		err = parcel.sendResult(bulk, found, r.spec.Stores)
	}
	if err != nil {
		return nil, err
	}
	update, err := wire.Receive[protocol.Update](bulk, 4*protocol.MaxList)
	if err != nil || len(update.Trees) == 0 {
		return nil, err
	}
	if len(update.Trees) != len(r.stores) || len(update.Writes) != len(r.stores) {
		return nil, errors.New("the update has other trees than the session")
	}
	return r.update(bulk, update, kind)
}

// update ends by saving the spec. The keys in that tell home, whenever it next
// asks, whether an update that it never heard the end of took place.
func (r *run) update(bulk *wire.Channel, update protocol.Update, kind protocol.Exchange) (notices []string, err error) {
	ctx := context.Background()
	var updates []*workspace.Update
	var arriving []*workspace.Tree
	for i, t := range r.workspace.Trees {
		u, err := t.BeginUpdate(update.Trees[i], update.Writes[i])
		if err != nil {
			return nil, err
		}
		defer u.Close()
		updates = append(updates, u)
		arriving = append(arriving, u.Next)
		if err := r.stores[i].Blobs.Ingest(bulk.ReceiveStream(), object.IngestOptions{}); err != nil {
			return nil, err
		}
	}
	if err := r.receivePacks(ctx, bulk, arriving, false); err != nil {
		return nil, err
	}
	for _, u := range updates {
		if err := u.Stage(kind == protocol.Push); err != nil {
			return nil, err
		}
		notices = append(notices, u.Notices...)
	}
	for _, u := range updates {
		r.outdateSetup(u.Writes())
		if err := u.Write(); err != nil {
			return nil, err
		}
	}
	before := slices.Clone(r.spec.Trees)
	for i, u := range updates {
		r.spec.Trees[i] = byKeys(u.Spec(before[i]))
	}
	if err := r.saveSpec(); err != nil {
		r.spec.Trees = before
		return nil, err
	}
	for i, u := range updates {
		u.Commit()
		// Only speed depends on these.
		_ = r.stores[i].Remember(r.workspace.Trees[i].Keys)
		_ = r.stores[i].Compact()
	}
	return notices, nil
}
