package ferry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// An exchange is one pull or push. Both start with how the session differs from its base.
type exchange struct {
	*follower // of the run that stands for that difference
	session   *runs.Run
	// ours is the session's record, and theirs the difference, both open and locked.
	ours, theirs *result.Result
	bulk         *wire.Channel
	offers       []protocol.Offer
}

// exchange calls trade once the session's side has arrived. trade must end with update.
func (k *call) exchange(ctx context.Context, session *runs.Run, kind protocol.Exchange, trade func(*exchange) error) error {
	node, err := k.reachable(ctx, session)
	if err != nil {
		return err
	}
	err = k.withResult(ctx, session, func(ours *result.Result) error {
		f := &follower{call: k, run: session}
		f.connect(Streams{}, protocol.View{})
		return f.link.Exchange(ctx, node, kind, func(bulk *wire.Channel, offers []protocol.Offer) error {
			x := &exchange{follower: f, session: session, ours: ours, bulk: bulk, offers: offers}
			return x.begin(ctx, trade)
		})
	})
	if _, known := errors.AsType[*fault.Error](err); !known && errors.Is(err, wire.ErrLost) {
		return fault.New(fault.Transfer, "the %s was cut short (%w); no edit is lost on either side", kind, err).WithHint("run it again")
	}
	return err
}

func (x *exchange) begin(ctx context.Context, trade func(*exchange) error) error {
	var against []tree.Key
	for _, offer := range x.offers {
		if len(offer.Known) == 1 {
			against = append(against, offer.Known[0].Files)
		}
	}
	if err := x.ours.CatchUp(ctx, against); err != nil {
		return err
	}
	pull, lock, err := x.home.NewPull(ctx, x.session)
	if err != nil {
		return err
	}
	defer lock.Release()
	defer pull.Abandon()
	if x.theirs, err = result.Open(ctx, x.home, pull, x.notice); err != nil {
		return err
	}
	defer x.theirs.Close()
	x.run = pull
	if err := x.theirs.Read(x.bulk, protocol.Ending{}, nil, x.receiving); err != nil {
		return err
	}
	return trade(x)
}

// update has the node compare with next from now on, after the writes of pushes if any.
func (x *exchange) update(ctx context.Context, next []*source.Snapshot, pushes []result.Push) error {
	if next == nil {
		return wire.Send(x.bulk, protocol.Update{})
	}
	if err := x.session.Save(); err != nil {
		return err
	}
	shipments, trees := ship(next, x.offers)
	if pushes == nil {
		pushes = make([]result.Push, len(next))
	}
	update := protocol.Update{Trees: trees}
	for _, push := range pushes {
		update.Writes = append(update.Writes, tree.PatchOf(push.Writes).Append(nil))
	}
	err := wire.Send(x.bulk, update)
	for i, push := range pushes {
		if err == nil {
			err = x.bulk.SendStream(func(w io.Writer) error { return object.WritePack(w, next[i].Hash, push.Content, push.Texts) })
		}
	}
	if err == nil {
		err = shipments.sendPacks(ctx, x.bulk)
	}
	if err != nil {
		return err
	}
	return shipments.sendNeeded(ctx, x.bulk)
}

// PullOptions say how to pull.
type PullOptions struct {
	// Hold fetches the work and does not land it. The default is the session's Options.Hold.
	Hold *bool
}

// Pull lands what has changed in the session since it and the checkout were last
// alike, merged with the edits made here. The session's processes pause while its
// files are read. The Result is a run like any other, for Diff, Apply and Undo; if
// nothing has changed, it is Unchanged and has no ID. With conflicts, the error has [CodeHeld].
func (s *Session) Pull(ctx context.Context, options PullOptions) (*Result, error) {
	var pull *runs.Run
	var landing error
	_, err := onSession(ctx, s, func(k *call, session *runs.Run) (struct{}, error) {
		return struct{}{}, k.exchange(ctx, session, protocol.Pull, func(x *exchange) error {
			x.run.Wishes.Hold = *cmp.Or(options.Hold, &session.Wishes.Hold)
			if x.run.State == runs.Held {
				if err := x.keep(ctx); err != nil {
					return err
				}
				landing = cmp.Or(x.land(context.WithoutCancel(ctx), x.theirs), x.run.Save())
			}
			pull = x.run
			next, err := x.ours.Follow(ctx, x.theirs)
			if err == nil && next == nil && pull.State != runs.Unchanged {
				err = session.Save()
			}
			if err != nil {
				return err
			}
			return x.update(ctx, next, nil)
		})
	})
	if pull == nil {
		return nil, err
	}
	if pull.Timings["total"] = time.Since(pull.Started); pull.State == runs.Unchanged {
		pull.ID = ""
	}
	return conclude(pull, cmp.Or(landing, err))
}

// keep puts a pull on record, in the place of the last one if that holds just the same.
func (x *exchange) keep(ctx context.Context) error {
	repeated := x.ours.Repeats(x.theirs)
	if err := x.theirs.Store(); err != nil {
		return err
	}
	if err := cmp.Or(x.home.Enlist(x.run), x.ours.Note(x.theirs)); err != nil {
		return err
	}
	// Should this process die during the landing, the next exchange sees how far that came.
	if err := x.session.Save(); err != nil || repeated == nil {
		return err
	}
	if lock, err := repeated.Lock(ctx); err == nil {
		if repeated.State == runs.Held && repeated.CountLanded() == 0 {
			_ = repeated.Drop() // or else it stays held
		}
		lock.Release()
	}
	return nil
}

// Pushed is what a push has done in a session. Paths are as in a Result, and the lists are never nil.
type Pushed struct {
	Changes []Change `json:"changes"`
	// Merged files got the edits of both sides.
	Merged    []string   `json:"merged"`
	Conflicts []Note     `json:"conflicts"`
	Withheld  []Withheld `json:"withheld"`
	// Skipped stayed home for another reason than being a secret.
	Skipped []Note `json:"skipped"`
}

// Push takes what has changed here into the session, merged with the edits made
// there, while its processes pause. With conflicts nothing is written, they are
// listed in what is returned, and the error has [CodeHeld].
func (s *Session) Push(ctx context.Context) (*Pushed, error) {
	return onSession(ctx, s, func(k *call, session *runs.Run) (pushed *Pushed, err error) {
		for _, t := range session.Trees {
			if !state.Exists(t.Base.Root) {
				return nil, fault.New(fault.Usage, "%q, which session %q came from, is not there; nothing was pushed", t.Base.Root, s.Name).WithHint("if it has moved, move it back")
			}
		}
		if err := k.checkRules(ctx, session); err != nil {
			return nil, err
		}
		err = k.exchange(ctx, session, protocol.Push, func(x *exchange) error {
			// A snapshot that is older than the base would take back what has landed since.
			now := make([]*source.Snapshot, len(session.Trees))
			for i := range session.Trees {
				if err := checkPrivate(ctx, session, &session.Trees[i]); err != nil {
					return err
				}
				snapshot, release, err := k.retake(ctx, &session.Trees[i], session.Wishes)
				if err != nil {
					return err
				}
				defer release()
				defer snapshot.SaveCache()
				now[i] = snapshot
			}
			pushed, err = x.push(ctx, now)
			return err
		})
		if err != nil && pushed != nil {
			pushed.Changes, pushed.Merged = []Change{}, []string{}
		}
		return pushed, err
	})
}

// retake makes a new snapshot of a session's tree.
func (k *call) retake(ctx context.Context, record *runs.Tree, wishes runs.Wishes) (*source.Snapshot, func(), error) {
	p, err := partOf(ctx, record)
	if err != nil {
		return nil, nil, err
	}
	if p.checkout.Root != record.Base.Root || k.storeRefOf(p.checkout, "").Repository != record.Base.Vault {
		return nil, nil, fault.New(fault.Usage, "%q is no longer the repository that the session came from; nothing was pushed", record.Base.Root).
			WithHint("pull its work, and start another")
	}
	if err := result.Recover(ctx, k.home, p.checkout.Root, k.notice); err != nil {
		return nil, nil, err
	}
	return k.take(ctx, p, wishes, "")
}

func (x *exchange) push(ctx context.Context, now []*source.Snapshot) (*Pushed, error) {
	pushed := &Pushed{Changes: []Change{}, Merged: []string{}, Conflicts: []Note{}, Skipped: []Note{}, Withheld: []Withheld{}}
	var pushes []result.Push
	var next []*source.Snapshot
	var hidden []string
	for i, snapshot := range now {
		push, err := x.theirs.PlanPush(ctx, i, snapshot)
		if push.Next != nil {
			defer push.Next.Close()
		}
		if err != nil {
			return nil, err
		}
		pushes, next = append(pushes, push), append(next, push.Next)
		record := &x.session.Trees[i]
		pushed.Skipped = append(pushed.Skipped, notesAt(record, snapshot.Skipped)...)
		hidden = append(hidden, pathsAt(record, push.Hidden)...)
		pushed.Changes, pushed.Merged = append(pushed.Changes, changesAt(record, push.Writes)...), append(pushed.Merged, pathsAt(record, push.Merged)...)
		pushed.Conflicts, pushed.Withheld = append(pushed.Conflicts, notesAt(record, push.Conflicts)...), append(pushed.Withheld, withheldAt(record, snapshot.Withheld)...)
	}
	if conflicts := pushed.Conflicts; len(conflicts) > 0 {
		return pushed, fault.New(fault.Held, "nothing was pushed, and both sides are as they were: %q: %s%s", conflicts[0].Path, conflicts[0].Reason, andMore(len(conflicts)-1)).
			WithHint("settle it here, with `ferry session pull %s` and `ferry apply --markers`, then push again", x.session.Session.Name)
	}
	if err := x.ours.Expect(pushes); err != nil {
		return nil, err
	}
	err := x.update(ctx, next, pushes)
	if err == nil && len(hidden) > 0 {
		x.notice("the session's %q%s is ignored from now on; the next pull or down holds it, and `ferry apply RUN PATH` lands it",
			hidden[0], andMore(len(hidden)-1))
	}
	return pushed, err
}

func andMore(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", count)
}
