package follow

import (
	"context"
	"errors"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// Edits are how the files of a live sandbox differ from their base.
type Edits struct {
	*result.Result
	// Run stands for the edits. It is locked, and is not on record unless the caller stores it.
	Run  *runs.Run
	lock *state.Lock
}

// Close deletes the edits, unless they have been put on record.
func (e *Edits) Close() {
	if e.Result != nil {
		e.Result.Close()
	}
	e.Run.Abandon()
	e.lock.Release()
}

// ReceiveEdits reads the edits with which an exchange begins. record is run, opened. Where the run's
// base can move, it is brought up to date with offers first, in memory. The caller closes the edits.
func ReceiveEdits(
	ctx context.Context, c *call.Call, run *runs.Run, record *result.Result, bulk *wire.Channel, offers []protocol.Offer,
) (*Edits, error) {
	if run.BaseMoves() {
		var against []tree.Key
		for _, offer := range offers {
			if len(offer.Known) == 1 {
				against = append(against, offer.Known[0].Files)
			}
		}
		if err := record.CatchUp(ctx, against); err != nil {
			return nil, err
		}
	}
	pull, lock, err := c.Home.NewPull(ctx, run)
	if err != nil {
		return nil, err
	}
	edits := &Edits{Run: pull, lock: lock}
	edits.Result, err = result.Open(ctx, c.Home, pull, c.Notice)
	if err == nil {
		err = edits.ReadEdits(run, bulk, c.Receiving)
	}
	if err != nil {
		edits.Close()
		return nil, err
	}
	return edits, nil
}

// Peek returns the edits so far of a run that is out, or nil if its command, or the session, has ended.
// It changes no file or record on either side, and does not keep a session from being idle. The caller closes the edits.
func Peek(ctx context.Context, c *call.Call, run *runs.Run) (*Edits, error) {
	if !run.TakesJobs() {
		if err := RefuseOld(ctx, c, run); !errors.Is(err, link.ErrOver) {
			return nil, err
		}
		return nil, nil
	}
	stopExplaining := ExplainSetUp(ctx, c, run)
	edits, err := peekOnce(ctx, c, run)
	stopExplaining()
	// The end of the command cuts an exchange off, and the node tells the next one why.
	for try := 0; try < 3 && wasCutOff(err) && ctx.Err() == nil; try++ {
		edits, err = peekOnce(ctx, c, run)
	}
	switch {
	case errors.Is(err, link.ErrOver), isFinal(err):
		return nil, nil
	case errors.Is(err, wire.ErrLost):
		return nil, explainLoss(err, run)
	case err != nil && ctx.Err() == nil:
		// A capture fails if the sandbox ends under it.
		if _, listErr := Jobs(ctx, c, run, protocol.JobSignal{}); errors.Is(listErr, link.ErrOver) {
			return nil, nil
		}
	}
	return edits, err
}

// wasCutOff reports whether err is the loss of a connection that had been made.
func wasCutOff(err error) bool {
	_, isOff := errors.AsType[*transport.Unreachable](err)
	return errors.Is(err, wire.ErrLost) && !isOff
}

func peekOnce(ctx context.Context, c *call.Call, run *runs.Run) (edits *Edits, err error) {
	node, err := nodeOf(ctx, c, run)
	if err != nil {
		return nil, err
	}
	f := newFollower(c, run, inBackground, call.Streams{})
	f.link.View.Brought = result.Brought(run, false)
	err = f.link.Exchange(ctx, node, protocol.Pull, func(bulk *wire.Channel, offers []protocol.Offer) error {
		// The node serves one exchange at a time, so the record as it is now has every earlier one, and needs no lock.
		now, err := c.Home.Find(run.ID, "")
		if err != nil {
			return err
		}
		if now.State != runs.Running {
			return link.ErrOver
		}
		record, err := result.Open(ctx, c.Home, now, c.Notice)
		if err != nil {
			return err
		}
		defer record.Close()
		if edits, err = ReceiveEdits(ctx, c, now, record, bulk, offers); err != nil {
			return err
		}
		return wire.Send(bulk, protocol.Update{})
	})
	if edits != nil {
		return edits, nil // they are whole, whatever became of the connection afterwards
	}
	return nil, err
}

// ErrTooOld is the error for a live run whose supervisor takes no other command, and no exchange.
func ErrTooOld(run *runs.Run) error {
	return fault.New(fault.Usage, "run %s was started by an earlier ferry, which lets nothing in while it is still running", run.ID).
		WithKind(fault.StillRunning).
		WithHint("wait for it with `ferry wait %[1]s`, or end it with `ferry stop %[1]s`", run.ID)
}
