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

func conflictNotes(conflicts []landing.Conflict) (notes []protocol.Note) {
	for _, conflict := range conflicts {
		notes = append(notes, protocol.Note{Path: conflict.Path, Reason: conflict.Reason, Kind: protocol.Conflict})
	}
	return notes
}

// obstacles are the reasons to hold a result that no file on disk shows.
func (t *Tree) obstacles(ctx context.Context, changes []tree.Change, how How) (found []protocol.Note, err error) {
	if how.Veto != nil {
		if changed, err := how.Veto(t.record); err != nil || len(changed) > 0 {
			return protocol.WithKind(changed, protocol.ChangedSinceStart), err
		}
	}
	for i := range t.base.Repos {
		repo := &t.base.Repos[i]
		if how.Unattended && slices.ContainsFunc(changes, func(c tree.Change) bool { return strings.HasPrefix(c.Path, repo.Path) }) {
			found = append(found, t.branchSwitch(ctx, repo)...)
		}
	}
	return append(found, t.storedFormNotes(ctx, changes)...), ctx.Err()
}

func (t *Tree) storedFormNotes(ctx context.Context, changes []tree.Change) (found []protocol.Note) {
	for i := range t.base.Repos {
		for _, path := range t.storedForms(ctx, i, changes) {
			const why = "it came back as git stores it (such as an LFS pointer), not as the file's own bytes"
			found = append(found, protocol.Note{Path: path, Reason: why, Kind: protocol.StoredForm})
		}
	}
	return found
}

// branchSwitch returns a note if the repository is on another branch than it was sent from.
func (t *Tree) branchSwitch(ctx context.Context, repo *runs.Repo) []protocol.Note {
	sent := repo.Head.Branch
	if repo.Path == "" {
		sent = t.base.Branch
	}
	if t.base.Git(repo).SurelyOn(sent) {
		return nil
	}
	now, err := t.base.Git(repo).Branch(ctx)
	if err != nil || now == sent {
		return nil
	}
	why := fmt.Sprintf("it was sent from %s, and %s is checked out now", git.BranchName(sent), git.BranchName(now))
	return []protocol.Note{{Path: repo.Path + ".", Reason: why, Kind: protocol.BranchSwitched}}
}

// These hints say how to go on from a conflict. Each takes the run's id.
const (
	hintApplyWithFlags = "see it with `ferry diff %[1]s`; land it with `ferry apply %[1]s` and --markers, --theirs or --branch NAME"
	hintApplyByHand    = "see it with `ferry diff %[1]s`; land it, or the paths that you name, with `ferry apply %[1]s`"
)

// landingConflict is the error for a tree whose record has conflicts, and which is held because of them.
func (r *Result) landingConflict(t *Tree, hint string) error {
	held := "the result is held and nothing was written"
	switch {
	case r.run.Status().IsInCheckout():
		held = fmt.Sprintf("run %s has landed before, and nothing was written to %s now", r.run.ID, t.base.Root)
	case len(r.Trees) > 1:
		held = fmt.Sprintf("the result for %s is held and nothing was written there", t.base.Root)
	}
	return fault.New(fault.Held, "%s: %s", held, t.describeConflicts()).WithKind(fault.Conflict).WithHint(hint, r.run.ID)
}

func (r *Result) undoConflict(t *Tree) error {
	const hint = "write the conflicts into the files with `ferry undo --markers %s`, or give up your later edits to them with --force"
	return fault.New(fault.Held, "run %s cannot be undone cleanly, and nothing was written: %s", r.run.ID, t.describeConflicts()).
		WithKind(fault.Conflict).WithHint(hint, r.run.ID)
}

// describeConflicts names the first conflict, and counts the others.
func (t *Tree) describeConflicts() string {
	first := t.record.Conflicts[0]
	text := first.Reason
	if first.Path != "." {
		text = fmt.Sprintf("%q: %s", t.record.AtHome(first.Path), text)
	}
	if others := len(t.record.Conflicts) - 1; others > 0 {
		text += fmt.Sprintf(" (and %d more)", others)
	}
	return text
}
