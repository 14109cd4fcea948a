// Package result is what home does with the work that comes back: check and
// store it, show it, land it, put it on a branch, take it back.
//
// A node is not trusted. Nothing it sends is used before it has been checked,
// and no content is read from the user's repository by an id that it names,
// unless that id was in the snapshot.
package result

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// Result is a run's work, open at home. Its caller holds the run's lock.
type Result struct {
	home  *runs.Home
	run   *runs.Run
	Trees []*Tree
	// Notice is told of things that the user should know.
	Notice func(format string, args ...any)
}

// Tree is the work in one of the run's trees.
type Tree struct {
	runs.Result
	record  *runs.Tree
	index   int
	vault   *runs.Vault
	base    *source.Snapshot
	objects *object.Store
}

// Open opens what has come back of run, which may be nothing yet.
func Open(ctx context.Context, home *runs.Home, run *runs.Run, notice func(string, ...any)) (*Result, error) {
	stored, err := run.Results()
	if err != nil {
		return nil, err
	}
	r := &Result{home: home, run: run, Notice: notice}
	for i := range run.Trees {
		t := &Tree{Result: stored[i], record: &run.Trees[i], index: i}
		base := t.record.Base
		if t.vault, err = home.OpenVault(ctx, base.Vault, base.Hash); err == nil {
			if t.objects, err = object.OpenStore(run.ObjectsDir(i), base.Hash); err != nil {
				t.vault.Close()
			}
		}
		if err != nil {
			r.Close()
			return nil, err
		}
		t.base, r.Trees = source.Reopen(base, home, t.vault), append(r.Trees, t)
	}
	return r, nil
}

// Close releases the result.
func (r *Result) Close() {
	for _, t := range r.Trees {
		t.base.Close()
		t.objects.Close()
		t.vault.Close()
	}
}

// content has both sides of every change.
func (t *Tree) content() object.Source { return object.Sources{t.objects, t.base} }

// blobs adapts a Source to package landing.
type blobs struct{ object.Source }

func (b blobs) Open(id object.ID) (io.ReadCloser, error) {
	r, err := b.Source.Open(id)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// pin copies into ferry's own stores what the changes need from the user's
// repository, so that a result that waits survives a rebase and a git gc. It
// goes on past what is missing.
func (t *Tree) pin() (missing error) {
	batch := t.objects.NewBatch()
	defer batch.Discard()
	changes := slices.Clone(t.Changes)
	for _, step := range t.record.Earlier {
		changes = append(changes, step.Changes...)
	}
	for _, change := range changes {
		for _, id := range []object.ID{change.Old.ID, change.New.ID} {
			if !id.IsZero() && !t.vault.Blobs.Has(id) {
				if err := batch.Copy(t.base, id); errors.Is(err, object.ErrMissing) {
					missing = err
				} else if err != nil {
					return err
				}
			}
		}
	}
	return cmp.Or(batch.Commit(), missing)
}

// Continue returns a snapshot of tree i as the command left it, and the
// record of a tree that starts from there. The caller closes the snapshot
// before the Result.
func (r *Result) Continue(ctx context.Context, i int) (*source.Snapshot, runs.Tree, error) {
	t := r.Trees[i]
	work := source.Work{Changes: soundChanges(t.Changes), Objects: t.objects, Refs: map[string][]protocol.Ref{}, Extra: map[string][]object.ID{}}
	for i := range t.base.Repos {
		repo := &t.base.Repos[i]
		refs, _, err := t.safeRefs(ctx, repo, t.allRefs())
		if err != nil {
			return nil, runs.Tree{}, err
		}
		work.Refs[repo.Path], work.Extra[repo.Path] = refs, t.reachable(refs).objects
	}
	next, err := t.base.Continue(ctx, work)
	if err != nil {
		return nil, runs.Tree{}, err
	}
	earlier := append([]runs.Step{{Run: r.run.ID, Changes: work.Changes}}, t.record.Earlier...)
	return next, runs.Tree{Origin: t.record.Origin, Base: t.record.Base, Sent: next.Snapshot, Earlier: earlier}, nil
}
