package result

import (
	"context"
	"slices"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// Holding is what a watch cannot land in one tree, and why.
type Holding struct {
	Incoming
	Notes []protocol.Note
}

// HoldForWatch stores what a watch cannot land as a held run, whose paths join the base as the user lands them. held has
// one entry for each tree. The run takes the place of the last such one, and has a new id, so that nobody
// lands other bytes than they have read. It returns that id, which is "" if nothing is held. It saves r's run.
func (r *Result) HoldForWatch(ctx context.Context, held []Holding) (id string, err error) {
	last := r.heldForWatch()
	if last != nil {
		if lock, err := last.Lock(ctx); err == nil { // or else it has been dropped
			defer lock.Release()
		}
		if r.holdsTheSame(held) {
			return last.ID, nil
		}
	}
	before := r.baseKeys()
	if err := r.Fold(ctx); err != nil {
		return "", err
	}
	if !slices.Equal(before, r.baseKeys()) {
		return "", r.run.Save() // the user has just landed some of it, so held is out of date
	}
	for _, t := range r.Trees {
		t.record.Earlier = nil
	}
	if slices.ContainsFunc(held, func(h Holding) bool { return len(h.Changes) > 0 }) {
		if id, err = r.storeHeld(ctx, held); err != nil {
			return "", err
		}
	}
	if err := r.run.Save(); err != nil {
		return "", err
	}
	if last != nil {
		_ = retire(last) // or else it stays held
	}
	return id, nil
}

// retire ends the wait of a locked run whose files are settled or held elsewhere. It stays only if there is something to undo.
func retire(held *runs.Run) error {
	switch {
	case held.State != runs.Held:
		return nil
	case held.CountLanded() == 0:
		return state.Discard(held.Path(""))
	}
	if err := held.Apply(runs.LandingEnded{Whole: true}); err != nil {
		return err
	}
	return held.Save()
}

func (r *Result) baseKeys() (keys []tree.Key) {
	for _, t := range r.Trees {
		keys = append(keys, t.record.Base.Files)
	}
	return keys
}

// heldForWatch returns the run that HoldForWatch has last stored, or nil.
func (r *Result) heldForWatch() *runs.Run {
	for _, t := range r.Trees {
		if !r.run.Exchanged || len(t.record.Earlier) == 0 {
			continue
		}
		if last, err := r.home.Find(t.record.Earlier[0].Run, ""); err == nil && last.Session.Watch {
			return last
		}
	}
	return nil
}

// holdsTheSame reports whether held is just what has not landed of the last held run.
func (r *Result) holdsTheSame(held []Holding) bool {
	count := 0
	for i, t := range r.Trees {
		var waiting []tree.Change
		if len(t.record.Earlier) > 0 {
			landed := r.landedVersions(t)
			waiting = slices.DeleteFunc(slices.Clone(t.record.Earlier[0].Changes), func(c tree.Change) bool {
				_, isLanded := landed[c.Path]
				return isLanded
			})
		}
		if !slices.Equal(waiting, held[i].Changes) {
			return false
		}
		count += len(waiting)
	}
	return count > 0
}

func (r *Result) storeHeld(ctx context.Context, held []Holding) (id string, err error) {
	run, lock, err := r.newWatchRun(ctx)
	if err != nil {
		return "", err
	}
	defer lock.Release()
	defer run.Abandon()
	results := make([]runs.Result, len(held))
	if err := run.SaveResults(results); err != nil {
		return "", err
	}
	opened, err := Open(ctx, r.home, run, r.Notice)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	for i, t := range opened.Trees {
		if err := t.takeHolding(held[i]); err != nil {
			return "", err
		}
		results[i] = t.Result
	}
	opened.pin()
	if err := run.Apply(runs.PutOnHold{}); err != nil {
		return "", err
	}
	if err := r.putOnRecord(run, results); err != nil {
		return "", err
	}
	return run.ID, r.Note(opened)
}

func (t *Tree) takeHolding(held Holding) error {
	t.Changes = held.Changes
	t.record.Held = len(held.Changes) > 0
	for _, note := range held.Notes {
		if note.Kind == protocol.Protected || note.Kind == protocol.Ignored || note.Kind == protocol.Forbidden {
			t.record.LeftOut = append(t.record.LeftOut, note)
		} else {
			t.record.Conflicts = append(t.record.Conflicts, note)
		}
	}
	batch := t.objects.NewBatch()
	defer batch.Discard()
	for _, c := range held.Changes {
		if err := copySides(batch, c, held.Objects, t.snapshotStore.Blobs); err != nil {
			return err
		}
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	return t.objects.Sync()
}

// supersede retires what a watch has held, which may be nil, once the run's own result has those files.
func supersede(held *runs.Run) {
	if held == nil {
		return
	}
	if lock, err := held.Lock(context.Background()); err == nil { // or else it has been dropped
		defer lock.Release()
		_ = retire(held) // or else its files are held twice
	}
}
