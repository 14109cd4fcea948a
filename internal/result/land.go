package result

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// How says how to land a result.
type How struct {
	Resolve landing.Resolve
	// Only, if set, limits the landing to some paths of each tree and what lies
	// in them; "" is the whole tree. A path that is named exactly lands even if it is protected.
	Only [][]string
	// Guarded keeps a protected or ignored path out even if Only names it.
	Guarded bool
	// Allow lets more protected paths in, beside those that the run allowed.
	Allow []string
	// Force lands in whatever folder lies at a tree's path.
	Force bool
	// Unnamed says that the user has left it to ferry which run to land.
	Unnamed bool
	// Unattended is the landing at the end of a run, which holds the result if
	// another branch has been checked out. The caller then saves the run; until
	// it has, the run's Intent says what became of it.
	Unattended bool
	// Veto, if set, is asked under the checkout's lock for a reason to hold.
	Veto func(*runs.Tree) ([]protocol.Note, error)
}

// Land lands each tree, whole or not at all, and saves the run. If one is held
// the error has fault.Held.
func (r *Result) Land(ctx context.Context, how How) error {
	run := r.run
	if err := r.checkLanding(ctx, how); err != nil {
		return err
	}
	isPartial := how.Only != nil
	if err := r.beginLanding(isPartial); err != nil {
		return err
	}
	whole, failure := r.landTrees(ctx, how)
	if failure != nil && failure.Code == fault.Refused && isPartial {
		return failure // it is about the paths that were named, not about the run
	}
	run.NoteLanding()
	ended := runs.LandingEnded{Whole: whole, Partial: isPartial, Unnamed: how.Unnamed, Failure: failure}
	if !whole {
		ended.Standing = run.CountLanded() // counting reads the landing's record, which a whole landing can spare
	}
	if err := run.Apply(ended); err != nil {
		return err
	}
	if run.State == runs.Held {
		r.pin()
	}
	if !how.Unattended {
		if err := run.Save(); err != nil {
			return err
		}
	}
	if failure == nil {
		return nil
	}
	return failure
}

// checkLanding refuses a landing before anything is written or saved.
func (r *Result) checkLanding(ctx context.Context, how How) error {
	if err := r.run.CheckLanded(); err != nil {
		return err
	}
	if err := r.checkNamed(ctx, how.Only); err != nil {
		return err
	}
	return r.checkMarked(how)
}

// beginLanding puts on record that a landing is under way, unless the record says so already.
func (r *Result) beginLanding(isPartial bool) error {
	before := r.run.Status()
	err := r.run.Apply(runs.LandingBegun{Partial: isPartial, Standing: r.run.CountLanded()})
	if err != nil || r.run.Status() == before {
		return err
	}
	return r.run.Save()
}

// landTrees goes on past a tree that is held. It reports whether all of the result now stands, and the first failure.
func (r *Result) landTrees(ctx context.Context, how How) (whole bool, failure *fault.Error) {
	whole = true
	hadLanded := r.run.Status().IsInCheckout()
	r.run.Applied = make([][]tree.Change, len(r.Trees))
	r.run.Lapsed = map[int][]string{}
	for _, t := range r.Trees {
		only, isAskedFor := how.pathsIn(t)
		if !isAskedFor {
			whole = whole && !t.record.Held
			continue
		}
		if !t.hasWork() && len(r.Trees) > 1 {
			continue
		}
		done, err := r.landTree(ctx, t, how, only)
		whole = whole && done
		// A tree that has landed does not come to be held by a second try.
		t.record.Held = !done && (t.record.Held || !hadLanded)
		if failure == nil {
			failure = r.held(err)
		}
	}
	return whole, failure
}

// pathsIn returns the paths of a tree that are to land, which are nil for all of it.
func (how How) pathsIn(t *Tree) (only []string, isAskedFor bool) {
	if how.Only == nil || slices.Contains(how.Only[t.index], "") {
		return nil, true
	}
	return how.Only[t.index], how.Only[t.index] != nil
}

// Hold ends a run's own landing without trying it, for the given reason if any.
func (r *Result) Hold(reason *fault.Error) error {
	r.pin()
	return r.saveEvent(runs.PutOnHold{Reason: reason})
}

func (r *Result) pin() {
	for _, t := range r.Trees {
		_ = t.pin() // if it fails, the user's repository still has the blobs
	}
}

// saveEvent applies an event to the run, and saves the run.
func (r *Result) saveEvent(event runs.Event) error {
	if err := r.run.Apply(event); err != nil {
		return err
	}
	return r.run.Save()
}

// held turns a failure to land into the error that says the result is safe.
func (r *Result) held(err error) *fault.Error {
	if err == nil {
		return nil
	}
	known := fault.From(err, fault.Held)
	if known.Hint == "" {
		known.Hint = fmt.Sprintf("the result is safe; mend the cause, then: ferry apply %s", r.run.ID)
	}
	return known
}

func (r *Result) checkNamed(ctx context.Context, only [][]string) error {
	for i, names := range only {
		t, changed := r.Trees[i], map[string]bool{"": true}
		for _, c := range slices.Concat(t.Changes, r.pending(ctx, t)) {
			for path := c.Path; path != ""; path = tree.Parent(path) {
				changed[strings.TrimSuffix(path, "/")] = true
			}
		}
		for _, name := range names {
			if !changed[name] {
				return fault.New(fault.Usage, "run %s did not change %q", r.run.ID, t.record.AtHome(name)).
					WithKind(fault.NotFound).WithHint("see what it changed with: ferry show %s", r.run.ID)
			}
		}
	}
	return nil
}

// checkMarked refuses to take the command's side where conflict markers have
// landed. Such a path stands applied, so a landing would pass over it.
func (r *Result) checkMarked(how How) error {
	for _, t := range r.Trees {
		if how.Resolve != landing.Theirs || len(t.record.Marked) == 0 {
			continue
		}
		landed := setOf(r.run.LandedPaths(t.index))
		for _, path := range t.record.Marked {
			if landed[path] && (how.Only == nil || slices.Contains(how.Only[t.index], "") || within(path, setOf(how.Only[t.index]))) {
				return fault.New(fault.Usage, "%q has landed already, with conflict markers; nothing was written", t.record.AtHome(path)).
					WithHint("take that back with `ferry undo %[1]s`, then: ferry apply --theirs %[1]s", r.run.ID)
			}
		}
	}
	return nil
}

// landTree reports whether all of the tree that can land now stands.
func (r *Result) landTree(ctx context.Context, t *Tree, how How, only []string) (whole bool, err error) {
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
	named, landed := setOf(only), setOf(r.run.LandedPaths(t.index))
	rules := t.record.Origin.Rules(runs.Wishes{Withhold: r.run.Wishes.Withhold, Allow: slices.Concat(r.run.Wishes.Allow, how.Allow)})
	guard := t.newGuard(dir, rules, func(path string) bool {
		return landed[path] || named[strings.TrimSuffix(path, "/")] && !how.Guarded || rules.Allowed(path)
	})
	if guard.landed = landed; t.record.Origin.Plain {
		guard.hooksAround = hooksAround(ctx, t.base.Root)
	}
	pending := r.pending(ctx, t)
	all, leftOut, err := guard.split(pending)
	if err != nil {
		return false, err
	}
	if len(t.record.Earlier) > 0 {
		t.record.Reverted = reverted(pending, t.Changes)
	}
	changes := selectChanges(all, named)
	t.record.LeftOut = slices.Concat(t.Notes, leftOut)
	if i := slices.IndexFunc(leftOut, func(n protocol.Note) bool { return named[n.Path] || len(changes) == 0 && within(n.Path, named) }); i >= 0 {
		return false, fault.New(fault.Refused, "%q cannot land: %s; nothing was written", leftOut[i].Path, leftOut[i].Reason).
			WithHint("see the command's version with `ferry diff %s`; a protected file lands only by its own name", r.run.ID)
	}
	if t.record.Conflicts, err = t.obstacles(ctx, changes, how); err != nil {
		return false, err
	}
	moves, err := t.findSecretMoves(changes)
	if err != nil {
		return false, err
	}
	if how.Unattended {
		t.record.Conflicts = append(t.record.Conflicts, moves.moved...)
	}
	if len(t.record.Conflicts) > 0 {
		return false, r.conflictError(t, "")
	}
	restored, err := t.atHome(changes)
	if err != nil {
		return false, err
	}
	outcome, err := r.applyCovered(ctx, t, checkout, landing.Request{
		Run: r.run.ID, Changes: restored, Blobs: blobs{t.content()}, Resolve: how.Resolve, Again: !how.Unattended, Dir: r.run.LandingDir(t.index),
	})
	r.note(t, outcome, changes)
	r.run.Lapsed[t.index] = outcome.Lapsed
	if err != nil {
		return false, err
	} else if len(outcome.Conflicts) > 0 && how.Resolve == landing.Theirs {
		return false, r.conflictError(t, "") // no flag settles these
	} else if len(outcome.Conflicts) > 0 {
		return false, r.conflictError(t, "apply")
	}
	if len(r.run.Applied[t.index]) > 0 {
		r.tellSecretMoves(t, moves)
	}
	if how.Force {
		r.home.Identify(t.record)
	}
	landed = setOf(r.run.LandedPaths(t.index))
	if only != nil && slices.ContainsFunc(all, func(c tree.Change) bool { return !landed[c.Path] }) {
		return false, nil
	}
	imported, refused, err := r.importRefs(ctx, t, t.Refs)
	t.record.LeftOut = append(t.record.LeftOut, refused...)
	// A result of which all is left out is held, so that clean-up keeps it.
	return len(all)+len(imported) > 0 || len(leftOut)+len(refused) == 0, err
}

// note records what a landing or an undo of changes has done.
func (r *Result) note(t *Tree, outcome landing.Outcome, changes []tree.Change) {
	t.record.Conflicts = nil
	for _, conflict := range outcome.Conflicts {
		t.record.Conflicts = append(t.record.Conflicts, protocol.Note{Path: conflict.Path, Reason: conflict.Reason})
	}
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

// obstacles are the reasons to hold a result that no file on disk shows.
func (t *Tree) obstacles(ctx context.Context, changes []tree.Change, how How) (found []protocol.Note, err error) {
	if how.Veto != nil {
		if found, err = how.Veto(t.record); err != nil || len(found) > 0 {
			return found, err
		}
	}
	for i := range t.base.Repos {
		repo := &t.base.Repos[i]
		if how.Unattended && slices.ContainsFunc(changes, func(c tree.Change) bool { return strings.HasPrefix(c.Path, repo.Path) }) {
			found = append(found, t.branchSwitch(ctx, repo)...)
		}
		for _, path := range t.storedForms(ctx, i, changes) {
			found = append(found, protocol.Note{Path: path, Reason: "it came back as git stores it (such as an LFS pointer), not as the file's own bytes"})
		}
	}
	return found, ctx.Err()
}

func (t *Tree) branchSwitch(ctx context.Context, repo *runs.Repo) []protocol.Note {
	sent := repo.Head.Branch
	if repo.Path == "" {
		sent = t.base.Branch
	}
	if t.base.Git(repo).SurelyOn(sent) {
		return nil
	}
	if now, err := t.base.Git(repo).Branch(ctx); err == nil && now != sent {
		return []protocol.Note{{Path: repo.Path + ".", Reason: fmt.Sprintf("it was sent from %s, and %s is checked out now", git.BranchName(sent), git.BranchName(now))}}
	}
	return nil
}

// conflictError names the next command: verb, if its flags can settle the conflicts.
func (r *Result) conflictError(t *Tree, verb string) error {
	first, more := t.record.Conflicts[0], ""
	if count := len(t.record.Conflicts); count > 1 {
		more = fmt.Sprintf(" (and %d more)", count-1)
	}
	what := fmt.Sprintf("%q: %s%s", t.record.AtHome(first.Path), first.Reason, more)
	if first.Path == "." {
		what = first.Reason + more
	}
	held := "the result is held and nothing was written"
	if len(r.Trees) > 1 {
		held = fmt.Sprintf("the result for %s is held and nothing was written there", t.base.Root)
	}
	if r.run.Status().IsInCheckout() {
		held = fmt.Sprintf("run %s has landed before, and nothing was written to %s now", r.run.ID, t.base.Root)
	}
	switch verb {
	case "undo":
		return fault.New(fault.Held, "run %s cannot be undone cleanly, and nothing was written: %s", r.run.ID, what).
			WithKind(fault.Conflict).
			WithHint("write the conflicts into the files with `ferry undo --markers %s`, or give up your later edits to them with --force", r.run.ID)
	case "apply":
		return fault.New(fault.Held, "%s: %s", held, what).
			WithHint("see it with `ferry diff %[1]s`; land it with `ferry apply %[1]s` and --markers, --theirs or --branch NAME", r.run.ID)
	}
	return fault.New(fault.Held, "%s: %s", held, what).
		WithHint("see it with `ferry diff %[1]s`; land it, or the paths that you name, with `ferry apply %[1]s`", r.run.ID)
}
