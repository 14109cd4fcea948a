package result

import (
	"context"
	"errors"
	"slices"

	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/tree"
)

// Each tree of a session has a Base: what it and the checkout last had in
// common. A pull lands how the session differs from that, and a push takes it
// how the checkout does. The node compares with Sent, which is Base but for a
// while after Base has moved. Pending is what the node was last asked to compare
// with instead, if home does not know that it agreed. Earlier holds the last
// pull, whose paths join Base as they land.

// CatchUp brings a session's record up to date, given the key of the manifest
// that the node compares each tree with. The caller saves the run.
func (r *Result) CatchUp(ctx context.Context, against []tree.Key) error {
	if len(against) != len(r.Trees) {
		return refuse(errors.New("it does not match the session"))
	}
	for i, t := range r.Trees {
		record := t.record
		if pending := record.Pending; pending.Root != "" && against[i] == pending.Files {
			record.Sent = pending
			r.rebase(t, source.Reopen(pending, r.home, t.snapshotStore))
		}
		record.Pending = runs.Snapshot{}
		if against[i] != record.Sent.Files {
			return refuse(errors.New("it is based on files that home never sent"))
		}
		if err := r.fold(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (r *Result) rebase(t *Tree, base *source.Snapshot) {
	t.base.Close()
	t.base = base
	t.record.Base = base.Snapshot
}

// fold moves the base to the versions that stand landed. Doing it twice changes nothing.
func (r *Result) fold(ctx context.Context, t *Tree) error {
	landed := r.landedVersions(t)
	if len(landed) == 0 {
		return nil
	}
	if err := t.base.Load(); err != nil {
		return err
	}
	byPath := map[string]tree.Change{}
	for path, version := range landed {
		byPath[path] = tree.Change{Path: path, Old: t.base.Manifest.Find(path), New: version}
	}
	changes := sortedChanges(byPath)
	if len(changes) == 0 {
		return nil
	}
	next, err := t.base.Continue(ctx, source.Work{Changes: changes, Objects: t.snapshotStore.Blobs})
	if err != nil {
		return err
	}
	r.rebase(t, next)
	return next.Keep()
}

// drift returns how what the node compares with differs from the base.
func (t *Tree) drift(sent tree.Manifest) ([]tree.Change, error) {
	if t.record.Base.Files == t.record.Sent.Files {
		return nil, nil
	}
	base, err := t.snapshotStore.Manifests.Get(t.record.Base.Files)
	return tree.Diff(base, sent), err
}

// Note makes pull the session's last. The caller saves the run before any of it lands.
func (r *Result) Note(pull *Result) error {
	for i, t := range r.Trees {
		changes := soundChanges(pull.Trees[i].Changes)
		if err := t.keepContent(changes, pull.Trees[i]); err != nil {
			return err
		}
		t.record.Earlier = nil
		if len(changes) > 0 {
			t.record.Earlier = []runs.Step{{Run: pull.run.ID, Changes: changes}}
		}
	}
	return nil
}

// Follow takes in what has landed of a pull, and returns the snapshots that the
// node should now compare with, or nil if it does so already. The caller saves
// the run before the node hears of them.
func (r *Result) Follow(ctx context.Context, pull *Result) (next []*source.Snapshot, err error) {
	for i, t := range r.Trees {
		// Commits that are held come again, as files do, since their pull may be dropped.
		if pulled := pull.Trees[i]; !pulled.record.Held {
			t.notePulled(pull.run.ID, pulled)
		}
		if err := r.fold(ctx, t); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(r.Trees, func(t *Tree) bool { return t.record.Base.Files != t.record.Sent.Files }) {
		return nil, nil
	}
	for _, t := range r.Trees {
		if err := t.base.Load(); err != nil {
			return nil, err
		}
		t.record.Pending = t.record.Base
		next = append(next, t.base)
	}
	return next, nil
}

// keepContent copies into the snapshot store what may become part of the base, since the pull may be dropped.
func (t *Tree) keepContent(changes []tree.Change, pulled *Tree) error {
	batch := t.snapshotStore.Blobs.NewBatch()
	defer batch.Discard()
	for _, change := range changes {
		if id := change.New.ID; !id.IsZero() && pulled.objects.Has(id) {
			if err := batch.Link(pulled.objects, id); err != nil {
				return err
			}
		}
	}
	return batch.Commit()
}

// Repeats returns the session's last pull if nothing of that has landed, and pull has the very same changes and commits.
func (r *Result) Repeats(pull *Result) *runs.Run {
	id := ""
	for _, t := range r.Trees {
		if len(t.record.Earlier) > 0 {
			id = t.record.Earlier[0].Run
		}
	}
	if id == "" {
		return nil
	}
	last, err := r.home.Find(id, "")
	if err != nil || !last.Session.Pull || last.State != runs.Held || last.CountLanded() > 0 {
		return nil
	}
	before, err := last.Results()
	if err != nil || !slices.EqualFunc(before, pull.Trees, func(a runs.Result, b *Tree) bool {
		return slices.Equal(a.Changes, b.Changes) && slices.Equal(a.Refs, b.Refs)
	}) {
		return nil
	}
	return last
}
