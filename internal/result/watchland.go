package result

import (
	"context"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// Incoming are changes that a watch has to land in one tree.
type Incoming struct {
	Tree int
	// Changes lead from the base. Their new content is in Objects, unless it has only moved.
	Changes []tree.Change
	Objects *object.Store
	// Scratch is a folder for files with their secrets put back.
	Scratch string
}

// Taken is what has become of Incoming changes.
type Taken struct {
	// Landed lists the changes that the checkout now has, and Written those of them that it did not have already.
	Landed, Written []tree.Change
	Merged          []string
	// Held says why others have not landed.
	Held []protocol.Note
}

// LandEach lands all that it can of some changes by the rules of a landing, and holds only the paths that those
// rules object to. It adds them to the series of landings of the run into. The caller then moves the base.
func (r *Result) LandEach(ctx context.Context, in Incoming, into *runs.Run) (taken Taken, err error) {
	t := r.Trees[in.Tree].withContent(in.Objects, in.Scratch)
	t.Changes = in.Changes
	defer t.closeRestored()
	dir, err := tree.OpenDir(t.base.Root)
	if err != nil {
		return taken, err
	}
	defer dir.Close()
	checkout, err := lock(ctx, r.home, t.base.Root, r.Notice)
	if err != nil {
		return taken, err
	}
	defer checkout.Close()
	changes, leftOut, err := r.landingGuard(ctx, t, dir, How{}, nil).split(in.Changes)
	if err != nil {
		return taken, err
	}
	moves, err := t.findSecretMoves(changes)
	if err != nil {
		return taken, err
	}
	objections := slices.Concat(moves.moved, moves.removed, t.storedFormNotes(ctx, changes), openForWriting(dir, changes))
	taken.Held = leftOut
	for {
		taken.Held = append(taken.Held, objections...)
		changes = t.base.Manifest.Fitting(apartFromNotes(changes, objections))
		outcome, err := r.applyInSeries(ctx, t, checkout, changes, into)
		if err != nil {
			return Taken{}, err
		}
		if objections = conflictNotes(outcome.Conflicts); len(objections) > 0 {
			continue
		}
		written := setOf(slices.Concat(outcome.Written, outcome.Merged))
		taken.Landed = changes
		taken.Written = slices.DeleteFunc(slices.Clone(changes), func(c tree.Change) bool { return !written[c.Path] })
		taken.Merged = outcome.Merged
		r.tellSecretMoves(t, secretMoves{other: slices.DeleteFunc(moves.other, func(n protocol.Note) bool { return !written[n.Path] })})
		return taken, nil
	}
}

func (r *Result) applyInSeries(
	ctx context.Context, t *Tree, checkout *landing.Checkout, changes []tree.Change, into *runs.Run,
) (landing.Outcome, error) {
	restored, err := t.unmasked(changes)
	if err != nil {
		return landing.Outcome{}, err
	}
	outcome, err := r.applyCovered(ctx, t, checkout, landing.Request{
		Run:     into.ID,
		Changes: restored,
		Denied:  deniedPermissions(changes),
		Blobs:   blobs{t.content()},
		Series:  true,
		Dir:     into.LandingDir(t.index),
	})
	if err != nil {
		return outcome, fault.New(fault.Held, "%w", err).WithHint("mend the cause, then: ferry watch %s", r.run.Ref())
	}
	return outcome, nil
}

// apartFromNotes removes the changes at or in the paths of notes. If that is none of them, it removes all, since no landing could get past.
func apartFromNotes(changes []tree.Change, notes []protocol.Note) []tree.Change {
	names := map[string]bool{}
	for _, note := range notes {
		names[strings.TrimSuffix(note.Path, "/")] = true
	}
	rest := slices.DeleteFunc(slices.Clone(changes), func(c tree.Change) bool { return within(c.Path, names) })
	if len(notes) > 0 && len(rest) == len(changes) {
		return nil
	}
	return rest
}

// openForWriting names the files that a landing would only wait for.
func openForWriting(dir *tree.Dir, changes []tree.Change) (notes []protocol.Note) {
	for _, c := range changes {
		if _, hasWriter, _ := dir.Inspect(c.Path); hasWriter {
			notes = append(notes, protocol.Note{Path: c.Path, Reason: "a program here has it open for writing", Kind: protocol.Conflict})
		}
	}
	return notes
}
