package result

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/obeyed"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// landTree lands one tree, or the paths in it that only names. It reports whether all of the tree that can land now stands.
func (r *Result) landTree(ctx context.Context, t *Tree, how How, only []string) (whole bool, err error) {
	if t.record.Origin.Tracked {
		return false, r.holdTracked(t, how)
	}
	dir, err := tree.OpenDir(t.base.Root)
	if err != nil {
		return false, fault.New(fault.Held, "the result is held, since its checkout cannot be used: %w", err).
			WithHint("see it with `ferry diff %[1]s`; if the checkout has moved, move it back, then: ferry apply %[1]s", r.run.ID)
	}
	defer dir.Close()
	checkout, err := lock(ctx, r.home, t.base.Root, r.Notice)
	if err != nil {
		return false, err
	}
	defer checkout.Close()
	if err := r.checkIdentity(ctx, t, how); err != nil {
		return false, err
	}
	named := setOf(only)
	pending := r.pending(ctx, t)
	guard := r.landingGuard(ctx, t, dir, how, named)
	allowed, leftOut, err := guard.split(pending)
	if err != nil {
		return false, err
	}
	if len(t.record.Earlier) > 0 {
		t.record.Reverted = reverted(pending, t.Changes)
	}
	t.record.LeftOut = slices.Concat(t.Notes, leftOut)
	changes := selectChanges(allowed, named)
	for _, note := range leftOut {
		if named[note.Path] || len(changes) == 0 && within(note.Path, named) {
			return false, fault.New(fault.Refused, "%q cannot land: %s; nothing was written", note.Path, note.Reason).
				WithHint("see the command's version with `ferry diff %s`; a protected file lands only by its own name", r.run.ID)
		}
	}
	chosen, err := r.choose(ctx, t, changes, how)
	if err != nil {
		return false, err
	}
	chosen.outputs = guard.outputs
	if err := r.writeOrSettle(ctx, t, checkout, chosen, how); err != nil {
		return false, err
	}
	if only != nil || how.Picks != nil {
		landed := setOf(r.run.WholePaths(t.index))
		if slices.ContainsFunc(allowed, func(c tree.Change) bool { return !landed[c.Path] }) {
			return false, nil
		}
	}
	imported, refused, err := r.importRefs(ctx, t, t.Refs)
	t.record.LeftOut = append(t.record.LeftOut, refused...)
	// A result of which all is left out is held, so that clean-up keeps it.
	return len(allowed)+len(imported) > 0 || len(leftOut)+len(refused) == 0, err
}

// landingGuard returns a guard that lets in what has landed before, what the user has named, and what --allow covers.
func (r *Result) landingGuard(ctx context.Context, t *Tree, dir *tree.Dir, how How, named map[string]bool) *guard {
	landed := setOf(r.run.WholePaths(t.index))
	rules := t.record.Origin.Rules(runs.KeptOptions{Withhold: r.run.Wishes.Withhold, Allow: slices.Concat(r.run.Wishes.Allow, how.Allow)})
	guard := t.newGuard(dir, rules, func(path string) bool {
		return landed[path] || named[strings.TrimSuffix(path, "/")] && !how.Guarded || rules.Allowed(path)
	})
	guard.landed = landed
	guard.isObeyed = obeyed.Check(r.home.Dir, r.run.Agent.Relays)
	guard.out = ignore.Globs(t.record.Origin.Own(r.run.Wishes.Out))
	if t.record.Origin.Plain {
		guard.hooksAround = hooksAround(ctx, t.base.Root)
	}
	return guard
}

// A choice is what one landing is to write of the changes that the guard has let in.
type choice struct {
	changes []tree.Change
	// parts and settled are as in a landing.Request.
	parts   map[string]tree.Version
	settled map[string]tree.Change
	// outputs are the paths that --out lets in, and that replace what is here.
	outputs map[string]bool
}

// writeOrSettle is write, with another try if how has a way past conflicts. It may close checkout.
func (r *Result) writeOrSettle(ctx context.Context, t *Tree, checkout *landing.Checkout, chosen choice, how How) error {
	err := r.write(ctx, t, checkout, chosen, how)
	switch {
	case err == nil || fault.From(err, fault.Held).Kind != fault.Conflict:
		return err
	case how.Mergetool != nil:
		// Other landings must not wait for a person.
		if err := checkout.Close(); err != nil {
			return err
		}
		return r.writeMerged(ctx, t, chosen, how)
	case how.Picks != nil:
		return r.writeOtherPicks(ctx, t, checkout, chosen, how)
	}
	return err
}

// write lands a choice, all or none.
func (r *Result) write(ctx context.Context, t *Tree, checkout *landing.Checkout, chosen choice, how How) (err error) {
	changes := chosen.changes
	if t.record.Conflicts, err = t.obstacles(ctx, changes, how); err != nil {
		return err
	}
	moves, err := t.findSecretMoves(changes)
	if err != nil {
		return err
	}
	restored, err := t.unmasked(changes)
	if err != nil {
		return err
	}
	settled, newer, err := t.replaceOutputs(restored, chosen.outputs, r.run.Started)
	if err != nil {
		return err
	}
	maps.Copy(settled, chosen.settled)
	if how.Unattended {
		t.record.Conflicts = slices.Concat(t.record.Conflicts, moves.moved, newer)
	}
	if len(t.record.Conflicts) > 0 {
		return r.landingConflict(t, hintApplyByHand)
	}
	outcome, err := r.applyCovered(ctx, t, checkout, landing.Request{
		Run:     r.run.ID,
		Changes: restored,
		Denied:  deniedPermissions(changes),
		Parts:   chosen.parts,
		Settled: settled,
		Blobs:   blobs{t.content()},
		Resolve: how.Resolve,
		Again:   !how.Unattended,
		Dir:     r.run.LandingDir(t.index),
	})
	r.noteOutcome(t, outcome, changes)
	r.run.Lapsed[t.index] = outcome.Lapsed
	switch {
	case err != nil:
		return err
	case len(outcome.Conflicts) > 0 && how.Resolve == landing.Theirs:
		return r.landingConflict(t, hintApplyByHand) // no flag resolves what --theirs cannot
	case len(outcome.Conflicts) > 0:
		return r.landingConflict(t, hintApplyWithFlags)
	}
	if len(r.run.Applied[t.index]) > 0 {
		r.tellSecretMoves(t, moves)
	}
	if how.Force {
		r.home.Identify(t.record)
	}
	return nil
}

// deniedPermissions keeps the new paths that the command has closed to other users closed at home.
func deniedPermissions(changes []tree.Change) map[string]uint32 {
	denied := map[string]uint32{}
	for _, c := range changes {
		if bits := protocol.DeniedPermissions(c.New.Flags); bits != 0 {
			denied[c.Path] = bits
		}
	}
	return denied
}

// noteOutcome records what a landing or an undo of changes has done.
func (r *Result) noteOutcome(t *Tree, outcome landing.Outcome, changes []tree.Change) {
	t.record.Conflicts = conflictNotes(outcome.Conflicts)
	written := setOf(slices.Concat(outcome.Written, outcome.Merged, outcome.Marked))
	r.run.Applied[t.index] = slices.DeleteFunc(slices.Clone(changes), func(c tree.Change) bool { return !written[c.Path] })
	if len(written) > 0 {
		t.record.Merged = outcome.Merged
		t.record.Marked = outcome.Marked
	}
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
