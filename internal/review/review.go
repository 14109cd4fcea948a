// Package review has the verbs for a result that has come home: diff, apply, undo and drop.
// Each finds the run that the user means, and fetches its result if that still waits on its node.
package review

import (
	"context"
	"io"
	"path/filepath"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
)

// findCollected returns a run whose result is at home.
func findCollected(ctx context.Context, c *call.Call, ref string) (*runs.Run, error) {
	run, err := c.FindRun(ctx, ref)
	if err != nil {
		return run, err
	}
	if err := follow.Collect(ctx, c, run); err != nil {
		return nil, err
	}
	return run, nil
}

// withWork calls work under the run's lock, unless the run has changed nothing.
func withWork(ctx context.Context, c *call.Call, ref string, work func(*runs.Run, *result.Result) error) (*runs.Run, error) {
	run, err := findCollected(ctx, c, ref)
	if err != nil {
		return run, err
	}
	return run, c.WithResult(ctx, run, func(opened *result.Result) error {
		if run.State == runs.Unchanged {
			return nil
		}
		return work(run, opened)
	})
}

// Landing says how to apply a result. See ferry.ApplyOptions.
type Landing struct {
	Paths   []string
	Guarded bool
	Allow   []string
	Resolve landing.Resolve
	Force   bool
	Branch  string
}

// Check refuses options that do not go together.
func (l Landing) Check() error {
	if l.Branch != "" && (len(l.Paths) > 0 || l.Resolve != landing.Hold || l.Force) {
		return fault.New(fault.Usage, "--branch takes the whole result, and meets no conflicts").
			WithHint("leave out the paths, --markers, --theirs and --force")
	}
	return nil
}

// Apply lands a result. For the ref "" it takes the checkout's newest held one.
func Apply(ctx context.Context, c *call.Call, ref string, asked Landing) (*runs.Run, error) {
	unnamed := ref == ""
	if unnamed {
		ref = runToApply(ctx, c, len(asked.Allow)+len(asked.Paths) > 0)
		if err := checkUnnamedVisit(c, ref); err != nil {
			return nil, err
		}
	}
	return withWork(ctx, c, ref, func(run *runs.Run, opened *result.Result) (err error) {
		if asked.Branch != "" {
			return opened.Branch(ctx, runs.Branched{Name: asked.Branch, Unnamed: unnamed})
		}
		how := result.How{Resolve: asked.Resolve, Guarded: asked.Guarded, Force: asked.Force, Unnamed: unnamed}
		if how.Only, err = pathsByTree(c, run, asked.Paths); err != nil {
			return err
		}
		if how.Allow, err = allowedIn(c, run, asked.Allow); err != nil {
			return err
		}
		err = opened.Land(ctx, how)
		for i, paths := range run.Lapsed {
			if len(paths) > 0 {
				c.Notice("%q%s has landed before and been changed here since, so it stays as it is; to land it again: ferry apply %s PATH",
					run.Trees[i].AtHome(paths[0]), call.AndMore(len(paths)-1), run.ID)
			}
		}
		return err
	})
}

// Undo takes back what a run has landed. For the ref "" it takes the checkout's last landing.
func Undo(ctx context.Context, c *call.Call, ref string, resolve landing.Resolve) (*runs.Run, error) {
	if ref == "" {
		ref = runToUndo(c)
	}
	return withWork(ctx, c, ref, func(_ *runs.Run, opened *result.Result) error { return opened.Undo(ctx, resolve) })
}

// Diff writes a run's result, or the edits so far of one that is live. A Tree in format is a path as the caller gave it.
func Diff(ctx context.Context, c *call.Call, ref string, out io.Writer, format result.Format) error {
	run, err := c.FindRun(ctx, ref)
	if err != nil {
		return err
	}
	if ref == "" {
		if other := runs.NewestHeld(c.Home.Of(run.Dir), false); other != nil && other.ID != run.ID {
			c.Notice("this is run %s, the last one; the newest held result is that of another: ferry diff %s", run.ID, other.ID)
		} else if run.Visit {
			c.Notice("this is run %s, which has the result of run %s with what you changed in it", run.ID, run.From)
		}
	}
	if format.Tree != "" {
		folder, _ := filepath.EvalSymlinks(c.Absolute(format.Tree))
		i := treeAt(run, folder)
		if i < 0 {
			return fault.New(fault.Usage, "run %s has no tree at %q", run.ID, format.Tree).
				WithHint("`ferry show %s` lists its trees", run.ID)
		}
		format.Tree = run.Trees[i].Base.Root
	}
	if run.State == runs.Running {
		edits, err := follow.Peek(ctx, c, run)
		if err != nil {
			return err
		}
		if edits != nil {
			defer edits.Close()
			c.Notice("%s goes on; %s", run.Title(), soFar(run, edits))
			return edits.Diff(ctx, out, format)
		}
		if err := follow.FetchEnded(ctx, c, run); err != nil {
			return err
		}
	}
	if err := follow.Collect(ctx, c, run); err != nil {
		return err
	}
	// The run is not locked: a pager may stay open for long, and a result never changes.
	opened, err := result.Open(ctx, c.Home, run, c.Notice)
	if err != nil {
		return err
	}
	defer opened.Close()
	return opened.Diff(ctx, out, format)
}

// soFar says what the diff of a live run has in it.
func soFar(run *runs.Run, edits *follow.Edits) string {
	isEmpty := edits.Run.State == runs.Unchanged
	switch {
	case run.BaseMoves() && isEmpty:
		return "it has no edits that are not here"
	case run.BaseMoves():
		return "these are its edits that have not landed here"
	case isEmpty:
		return "it has changed nothing so far"
	}
	return "these are its edits so far"
}
