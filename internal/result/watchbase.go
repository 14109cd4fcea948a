package result

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/tree"
)

// A watch moves a tree's Base, path by path, to what both sides have, and leaves Sent as it is. Whatever
// the node captures later is then read against the Base, like the result of a session whose last pull was cut short.

// Base returns the base of tree i, which need not be loaded yet.
func (r *Result) Base(i int) *source.Snapshot { return r.Trees[i].base }

// SnapshotStore returns the store of tree i's snapshots.
func (r *Result) SnapshotStore(i int) *runs.SnapshotStore { return r.Trees[i].snapshotStore }

// BaseFromSent returns the patch from what the node compares tree i with to its base.
func (r *Result) BaseFromSent(i int) (tree.Patch, error) {
	t := r.Trees[i]
	if err := t.base.Load(); err != nil {
		return nil, err
	}
	return t.snapshotStore.Manifests.Diff(t.record.Sent.Files, t.base.Files, t.base.Manifest)
}

// Fold moves each base to what has landed of the earlier runs, such as a held pull. The caller saves the run.
func (r *Result) Fold(ctx context.Context) error {
	for _, t := range r.Trees {
		if err := r.fold(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// Advance moves the base of tree i by changes, whose content is in objects or else in the snapshot store. The caller saves the run.
func (r *Result) Advance(ctx context.Context, i int, changes []tree.Change, objects *object.Store) error {
	if len(changes) == 0 {
		return nil
	}
	t := r.Trees[i]
	next, err := t.base.Continue(ctx, source.Work{Changes: changes, Objects: objects})
	if err != nil {
		return err
	}
	r.rebase(t, next)
	// An earlier run's version of these paths must not take the base back.
	t.record.Earlier = apartFrom(t.record.Earlier, changes)
	return next.Keep()
}

// NoteSnapshot takes over into the base of tree i what now says of the checkout that a landing must respect.
func (r *Result) NoteSnapshot(i int, now *source.Snapshot) {
	t, withheld := r.Trees[i], withheldNow(now.Withheld)
	t.base.Hooks = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.base.Hooks, now.Hooks))))
	t.base.Withheld = slices.DeleteFunc(slices.Clone(t.base.Withheld), func(w runs.Withheld) bool {
		return !w.Past && !withheld[w.Path] && now.Manifest.Find(w.Path).Exists()
	})
	t.record.Base = t.base.Snapshot
}

// Outgoing returns how the checkout, as now has it, differs from the base of tree i. unresolved names the files that it
// leaves out because they have a landing's conflict markers. scratch is a folder for files with their secrets put back.
func (r *Result) Outgoing(i int, now *source.Snapshot, scratch string) (changes []tree.Change, unresolved []string, err error) {
	t := r.Trees[i].withContent(r.Trees[i].objects, scratch)
	defer t.closeRestored()
	differences := tree.Diff(t.base.Manifest, now.Manifest)
	if len(differences) == 0 {
		return nil, nil, nil
	}
	unsent := map[string]bool{}
	for _, c := range t.unsent(now) {
		unsent[c.Path] = true
	}
	for _, c := range differences {
		if unsent[c.Path] || c.Old.Same(c.New) && (c.Old.Flags^c.New.Flags)&protocol.OneWay == 0 {
			continue
		}
		// A secret that the command has written is masked in the snapshot, which is no edit of the user's.
		unmasked, err := t.unmasked([]tree.Change{c})
		switch {
		case err != nil:
			return nil, nil, err
		case len(unmasked) == 0 && !c.Old.Same(c.New):
		case t.hasMarkers(c.New) && !t.hasMarkers(c.Old):
			unresolved = append(unresolved, c.Path)
		default:
			changes = append(changes, c)
		}
	}
	return changes, unresolved, nil
}

// hasMarkers reports whether a file has the conflict markers that a landing writes.
func (t *Tree) hasMarkers(version tree.Version) bool {
	if !version.Mode.IsFile() || version.Size > landing.MaxMergeSize || !t.snapshotStore.Blobs.Has(version.ID) {
		return false
	}
	_, text, _ := object.ReadAll(t.snapshotStore.Blobs, version.ID, landing.MaxMergeSize) // the sending meets the error again
	return bytes.Contains(text, []byte("<<<<<<< yours")) && bytes.Contains(text, []byte("\n>>>>>>> run "))
}

// withContent returns a copy of t that reads new content from objects, and keeps restored files in scratch.
func (t *Tree) withContent(objects *object.Store, scratch string) *Tree {
	view := *t
	view.objects = objects
	view.restored = nil
	view.restoredDir = scratch
	return &view
}

func (t *Tree) closeRestored() {
	if t.restored != nil {
		t.restored.Close()
	}
}

// ChangesFrom checks a patch that a node has sent against what it was known to have, and gives it its old side.
func ChangesFrom(encoded []byte, known tree.Manifest, hash object.Hash, limit int64) ([]tree.Change, error) {
	patch, err := tree.ParsePatch(string(encoded), protocol.MaxChanges)
	if err != nil {
		return nil, refuse(err)
	}
	changes, err := changesOf(patch, known, hash, limit)
	if err != nil {
		return nil, refuse(err)
	}
	return changes, nil
}

// CheckContent sees that each new blob of changes is in arrived, or has only moved.
func CheckContent(changes []tree.Change, arrived *object.Store) error {
	if err := (&Tree{objects: arrived}).checkContent(changes); err != nil {
		return refuse(err)
	}
	return nil
}

// sinceBase turns a capture's changes, which lead from Sent, into those from the base. drift leads from the base to Sent.
// What the capture has passed over counts as it was sent. Here it must count as the base has it, or it would seem taken back.
func sinceBase(drift, captured []tree.Change, passedOver []protocol.Note) []tree.Change {
	noted := map[string]bool{}
	for _, note := range passedOver {
		noted[strings.TrimSuffix(note.Path, "/")] = true
	}
	// A list that is so long has been cut.
	allNoted := noted["."] || len(passedOver) >= protocol.MaxNotes/4-1
	return slices.DeleteFunc(compose(drift, captured), func(c tree.Change) bool {
		_, isCaptured := slices.BinarySearchFunc(captured, c.Path, comparePath)
		return (c.Old.Flags|c.New.Flags)&protocol.OneWay != 0 || !isCaptured && (allNoted || within(c.Path, noted))
	})
}
