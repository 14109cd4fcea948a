package session

import (
	"context"
	"errors"
	"io"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// An exchange is one pull or push. Both start with how the session's files differ from their base,
// which is what the session and the checkout last had in common.
type exchange struct {
	Live
	// record is the session's own, open and locked.
	record *result.Result
	// edits are the session's difference from the base, and editsRun is the run that stands for them.
	edits    *result.Result
	editsRun *runs.Run
	bulk     *wire.Channel
	offers   []protocol.Offer
}

// exchange calls trade once the session's edits have arrived. trade must end with update.
func (l Live) exchange(ctx context.Context, kind protocol.Exchange, trade func(exchange) error) error {
	var editsRun *runs.Run
	err := l.call.WithResult(ctx, l.run, func(record *result.Result) error {
		moved, err := follow.Exchange(ctx, l.call, l.run, kind, func(bulk *wire.Channel, offers []protocol.Offer) error {
			l.run.Exchanged = true // it is saved with whatever else the exchange changes in the record
			edits, err := follow.ReceiveEdits(ctx, l.call, l.run, record, bulk, offers)
			if err != nil {
				return err
			}
			defer edits.Close()
			editsRun = edits.Run
			return trade(exchange{Live: l, record: record, edits: edits.Result, editsRun: edits.Run, bulk: bulk, offers: offers})
		})
		if editsRun != nil {
			// These are for the caller. They are known too late for the record.
			editsRun.Sent = moved.Sent
			editsRun.Received = moved.Received
		}
		return err
	})
	if _, isKnown := errors.AsType[*fault.Error](err); !isKnown && errors.Is(err, wire.ErrLost) {
		return fault.New(fault.Transfer, "the %s was cut short (%w); no edit is lost on either side", kind, err).WithHint("run it again")
	}
	return err
}

// update has the node take next as its base from now on, after the writes of pushes if there are any.
// With no next, the base stays.
func (x exchange) update(ctx context.Context, next []*source.Snapshot, pushes []result.Push) error {
	if next == nil {
		return wire.Send(x.bulk, protocol.Update{})
	}
	if err := x.run.Save(); err != nil {
		return err
	}
	if pushes == nil {
		pushes = make([]result.Push, len(next))
	}
	shipments := source.ShipAll(next, x.offers)
	update := protocol.Update{Trees: shipments.Trees()}
	for _, push := range pushes {
		update.Writes = append(update.Writes, tree.PatchOf(push.Writes).Append(nil))
	}
	if err := wire.Send(x.bulk, update); err != nil {
		return err
	}
	for i, push := range pushes {
		sendMerged := func(w io.Writer) error { return object.WritePack(w, next[i].Hash, push.Content, push.Texts) }
		if err := x.bulk.SendStream(sendMerged); err != nil {
			return err
		}
	}
	if err := shipments.SendPacks(ctx, x.bulk); err != nil {
		return err
	}
	return shipments.SendNeeded(ctx, x.bulk)
}
