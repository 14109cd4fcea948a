package watch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// A round is one pass over both sides, under the run's lock.
type round struct {
	*watcher
	opened *result.Result
	// thorough trusts no event, and waits for no file.
	thorough bool
}

// baseKeys name what one tree's record has.
type baseKeys struct{ base, sent, pending tree.Key }

func keysOf(run *runs.Run) (keys []baseKeys) {
	for _, t := range run.Trees {
		keys = append(keys, baseKeys{t.Base.Files, t.Sent.Files, t.Pending.Files})
	}
	return keys
}

const (
	// pauseCheck is how often a paused watch looks at git.
	pauseCheck = 250 * time.Millisecond
	// mostClutter is how many bytes of versions that are no longer needed may gather, and roundClutter is a round's own share.
	mostClutter, roundClutter = 32 << 20, 256 << 10
)

func (w *watcher) round(ctx context.Context, thorough bool) error {
	w.retry = time.Time{}
	err := w.call.WithResult(ctx, w.run, func(opened *result.Result) error {
		if w.run.State != runs.Running {
			return link.ErrOver
		}
		return round{w, opened, thorough}.make(ctx)
	})
	if err != nil {
		return err
	}
	w.rounds++
	if !w.ready && !thorough && w.pause == "" && (w.retry.IsZero() || w.retry.After(time.Now())) {
		w.ready = true
		w.call.Notify(call.Event{Phase: call.Ready})
	}
	if w.clutter > mostClutter {
		w.clean()
	}
	return nil
}

// clean deletes from the snapshot stores the versions that the base has left behind. A store that is in use is left for the next time.
func (w *watcher) clean() {
	if w.clutter == 0 || w.unconfirmed != nil {
		return
	}
	w.clutter = 0
	clear(w.seen)
	for _, t := range w.run.Trees {
		_ = w.call.Home.CollectStore(t.Base.Vault) // only space depends on it
	}
}

// noteStored counts the new content of changes, which is in a snapshot store now, as what will be clutter one day.
func (w *watcher) noteStored(changes []tree.Change) {
	const perBlob = 4 << 10
	for _, c := range changes {
		if !w.seen[c.New.ID] {
			w.seen[c.New.ID] = true
			w.clutter += c.New.Size + perBlob
		}
	}
}

// again asks for another round after a while, whatever the events say.
func (w *watcher) again(after time.Duration) {
	if at := time.Now().Add(after); w.retry.IsZero() || at.Before(w.retry) {
		w.retry = at
	}
}

func (r round) make(ctx context.Context) error {
	for _, p := range r.pairs {
		p.recall(r.opened.Base(p.index))
	}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	for _, p := range r.pairs {
		if err := r.opened.Base(p.index).Load(); err != nil {
			return err
		}
		p.remember(r.opened.Base(p.index))
	}
	if paused, err := r.checkGit(ctx); paused || err != nil {
		return err
	}
	if err := r.look(); err != nil {
		return err
	}
	if proceed, err := r.send(ctx); !proceed || err != nil {
		return err
	}
	for _, p := range r.pairs {
		if err := r.land(ctx, p); err != nil {
			return err
		}
	}
	return r.hold(ctx)
}

// catchUp tells the node the base, if it does not know it: on a new connection, and after another process has moved the base.
func (r round) catchUp(ctx context.Context) error {
	if r.node.begun {
		if err := r.opened.Fold(ctx); err != nil || slices.Equal(r.known, keysOf(r.run)) {
			return err
		}
	}
	hello, err := r.node.ask(protocol.WatchRequest{Hello: true})
	if err != nil {
		return err
	}
	if write := r.unconfirmed; write != nil && write.Token == hello.Token && slices.Equal(r.known, keysOf(r.run)) {
		if err := r.confirm(ctx, hello); err != nil {
			return err
		}
	}
	r.unconfirmed = nil
	if err := r.opened.CatchUp(ctx, hello.Against); err != nil {
		return err
	}
	var begin protocol.WatchRequest
	for _, p := range r.pairs {
		patch, err := r.opened.BaseFromSent(p.index)
		if err != nil {
			return err
		}
		begin.Begin = append(begin.Begin, patch.Append(nil))
		p.begin(r.opened.Base(p.index).Manifest)
	}
	r.run.Exchanged = true
	r.run.Workspace = fmt.Sprintf("%.64s", hello.Workspace)
	if err := r.save(); err != nil {
		return err
	}
	_, err = r.node.ask(begin)
	r.node.begun = true
	r.node.stale = true
	return err
}

// save stores the bases.
func (r round) save() error {
	if err := r.run.Save(); err != nil {
		return err
	}
	r.known = keysOf(r.run)
	for _, p := range r.pairs {
		p.remember(r.opened.Base(p.index))
	}
	return nil
}

// advance moves a tree's base by changes that both sides now have, and saves it.
func (r round) advance(ctx context.Context, p *pair, changes []tree.Change) error {
	if len(changes) == 0 {
		return nil
	}
	r.fruitless = 0
	r.clutter += roundClutter
	r.noteStored(changes)
	if err := r.opened.Advance(ctx, p.index, changes, p.inbox); err != nil {
		return err
	}
	return r.save()
}

// checkGit reports whether the watch has to pause, and says when that changes.
func (r round) checkGit(ctx context.Context) (paused bool, err error) {
	why := ""
	for _, p := range r.pairs {
		record := &r.run.Trees[p.index]
		if err := checkSame(ctx, r.run, record); err != nil {
			return false, err
		}
		if p.git.hasMoved() {
			p.events.DoubtAll()
			if err := p.git.read(ctx, record.Base.Branch); err != nil {
				return false, err
			}
		}
		if p.git.newBranch != "" && p.git.newBranch != record.Base.Branch {
			r.opened.Base(p.index).Branch = p.git.newBranch
			record.Base.Branch = p.git.newBranch
			if err := r.save(); err != nil {
				return false, err
			}
		}
		if why == "" {
			why = p.git.pause
		}
	}
	switch {
	case why != "" && why != r.pause:
		r.call.Notice("paused: %s", why)
	case why == "" && r.pause != "":
		r.call.Notice("the watch goes on")
	}
	r.pause = why
	if why != "" {
		r.again(pauseCheck)
	}
	return why != "", nil
}

// look learns what has changed in the sandbox, if the node has said that something may have.
func (r round) look() error {
	if !r.node.stale && !r.thorough {
		return nil
	}
	r.node.stale = false
	reply, err := r.node.ask(protocol.WatchRequest{Look: &protocol.WatchLook{Thorough: r.thorough}})
	if err != nil {
		return err
	}
	if len(reply.Unread) != len(r.pairs) {
		return fmt.Errorf("%w: the node has answered for other trees", wire.ErrProtocol)
	}
	if reply.Polls != "" {
		r.tellOnce(fmt.Sprintf("the sandbox's files are polled, which is slower: %.200s", reply.Polls))
	}
	for _, p := range r.pairs {
		changes, err := r.node.receive(p.there, p.inbox, r.opened.Base(p.index), result.Limit(r.run.Wishes.MaxSize)-p.grown)
		if err != nil {
			return err
		}
		p.take(changes)
		for _, note := range reply.Unread[p.index][:min(len(reply.Unread[p.index]), protocol.MaxNotes)] {
			r.tellOnce(fmt.Sprintf("%.200q stays in the sandbox: %.200s", r.run.Trees[p.index].AtHome(note.Path), note.Reason))
		}
	}
	return nil
}
