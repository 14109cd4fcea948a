package watch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A heldChange is one of the sandbox's that could not land.
type heldChange struct {
	change tree.Change
	// note says why. It is zero for a change that is held only along with another.
	note protocol.Note
	// home is the checkout's version in the last snapshot, and due says that the landing is worth another try.
	home tree.Version
	due  bool
	// since is when the path came to be held. A conflict may be with a save that is under way, so it counts only
	// once a later try has met it too, which sure says. told says that the user has heard of this very change.
	since      time.Time
	sure, told bool
}

const (
	// grace is how long a conflict must last to count.
	grace = 300 * time.Millisecond
	// landingRetry is how soon a landing that has failed is tried again.
	landingRetry = 2 * time.Second
)

// noteHome has each held change tried again whose file has been edited, and all of them after a whole scan.
func (p *pair) noteHome(now tree.Manifest) {
	for path, held := range p.held {
		version := now.Find(path)
		held.due = held.due || !p.memory.Narrow || version != held.home
		held.home = version
	}
}

// incoming returns how the sandbox differs from the base.
func (r round) incoming(p *pair) []tree.Change {
	return slices.DeleteFunc(tree.Diff(r.opened.Base(p.index).Manifest, p.there), func(c tree.Change) bool { return c.Old.Same(c.New) })
}

// land brings the sandbox's edits into the checkout, but for those that must be held.
func (r round) land(ctx context.Context, p *pair) error {
	if wait := landingRetry - time.Since(p.failed); wait > 0 && !r.thorough {
		r.again(wait)
		return nil
	}
	all := r.incoming(p)
	isSettled := func(c tree.Change) bool {
		held := p.held[c.Path]
		return held != nil && held.change == c && !held.due && (held.sure || !r.thorough && time.Since(held.since) < grace)
	}
	if !slices.ContainsFunc(all, func(c tree.Change) bool { return !isSettled(c) }) {
		r.noteHeld(p, all, nil, result.Taken{})
		return nil
	}
	// A merge that has failed is not tried again for the sake of another file.
	tried := slices.DeleteFunc(slices.Clone(all), func(c tree.Change) bool {
		return isSettled(c) && p.held[c.Path].note.Kind == protocol.Conflict
	})
	lock, err := r.lockSeries(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	defer p.clearScratch()
	in := result.Incoming{Tree: p.index, Changes: tried, Objects: p.inbox, Scratch: p.scratch}
	taken, err := r.opened.LandEach(ctx, in, r.series)
	if failure, isKnown := errors.AsType[*fault.Error](err); isKnown && failure.Code == fault.Held && !r.thorough {
		// The cause may pass, as a full disk or a race with an editor does.
		r.tellOnce(failure.Message + "; the watch keeps trying")
		p.touch(tried)
		p.failed = time.Now()
		r.again(landingRetry)
		return nil
	} else if err != nil {
		return err
	}
	if len(taken.Landed) > 0 {
		p.touch(taken.Landed)
		r.again(0) // a merged file has to go out
	}
	if len(taken.Written) > 0 {
		r.run.Watched = r.series.ID
	}
	if err := r.advance(ctx, p, taken.Landed); err != nil {
		return err
	}
	if len(taken.Written) > 0 {
		in.Changes = taken.Written
		if err := r.opened.AddToSeries(r.series, in); err != nil {
			return err
		}
		r.report(News{Tree: &r.run.Trees[p.index], Landed: taken.Written, Merged: taken.Merged})
	}
	rest := r.incoming(p)
	r.noteHeld(p, rest, tried, taken)
	return result.KeepOnly(p.inbox, rest)
}

// lockSeries locks the run that the landings are added to. One that has been undone or dropped is followed by a new one.
func (r round) lockSeries(ctx context.Context) (lock *state.Lock, err error) {
	if r.series != nil && state.Exists(r.series.Path("record")) {
		if lock, err = r.series.Lock(ctx); err != nil || r.series.Status().IsInCheckout() {
			return lock, err
		}
		lock.Release()
	}
	r.series, lock, err = r.opened.NewSeries(ctx)
	return lock, err
}

// noteHeld makes rest the held changes. Of those, tried have just been tried.
func (r round) noteHeld(p *pair, rest, tried []tree.Change, taken result.Taken) {
	notes, wasTried := map[string]protocol.Note{}, map[string]bool{}
	for _, note := range taken.Held {
		notes[strings.TrimSuffix(note.Path, "/")] = note
	}
	for _, c := range tried {
		wasTried[c.Path] = true
	}
	before := p.held
	p.held = map[string]*heldChange{}
	for _, c := range rest {
		held := before[c.Path]
		if held == nil {
			held = &heldChange{since: time.Now()}
		}
		if wasTried[c.Path] {
			held.told = held.told && held.change == c
			held.change = c
			held.note = notes[strings.TrimSuffix(c.Path, "/")]
			held.due = false
			held.sure = r.thorough || time.Since(held.since) >= grace
		}
		if !held.sure {
			r.again(grace - time.Since(held.since))
		}
		p.held[c.Path] = held
	}
}

// hold keeps the held run up to date, and tells of the changes that have come to be in it.
func (r round) hold(ctx context.Context) (err error) {
	holdings, count := make([]result.Holding, len(r.pairs)), 0
	for i, p := range r.pairs {
		holdings[i].Objects = p.inbox
		for _, path := range slices.Sorted(maps.Keys(p.held)) {
			held := p.held[path]
			if !held.sure {
				return nil // the next round decides
			}
			holdings[i].Changes = append(holdings[i].Changes, held.change)
			if held.note.Reason != "" {
				holdings[i].Notes = append(holdings[i].Notes, held.note)
			}
			count++
		}
	}
	if count == 0 && !slices.ContainsFunc(r.run.Trees, func(t runs.Tree) bool { return len(t.Earlier) > 0 }) {
		r.heldAs = ""
		return nil
	}
	last := r.heldAs
	if r.heldAs, err = r.opened.HoldForWatch(ctx, holdings); err != nil {
		return err
	}
	if !slices.Equal(r.known, keysOf(r.run)) {
		r.again(0)
		return nil
	}
	for _, p := range r.pairs {
		r.tellHeld(p, r.heldAs != last)
	}
	return nil
}

// tellHeld tells of the held changes that are news, or of all if another run holds them now.
func (r round) tellHeld(p *pair, all bool) {
	news := News{Tree: &r.run.Trees[p.index], HeldAs: r.heldAs}
	for _, path := range slices.Sorted(maps.Keys(p.held)) {
		if held := p.held[path]; (all || !held.told) && held.note.Reason != "" {
			held.told = true
			news.Held = append(news.Held, held.note)
		}
	}
	if len(news.Held) > 0 {
		r.report(news)
	}
}
