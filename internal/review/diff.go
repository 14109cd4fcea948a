package review

import (
	"context"
	"io"
	"path/filepath"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
)

// Showing says what of a result to show, and how. It has the fields of ferry.DiffOptions.
type Showing struct {
	Stat           bool
	Width          int
	Tree           string
	Masked         bool
	Paths          []string
	NameOnly, Held bool
	Against        string
	Difftool       *git.Terminal
}

// Diff writes a run's result, or the edits so far of one that is live.
func Diff(ctx context.Context, c *call.Call, ref string, out io.Writer, asked Showing) error {
	if asked.Held && asked.Against != "" {
		return fault.New(fault.Usage, "--held is for one run, not for the difference of two").WithHint("leave it out, or name one run")
	}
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
	format, err := asked.formatFor(c, run)
	if err != nil {
		return err
	}
	return withFiles(ctx, c, run, func(opened *result.Result) error {
		if asked.Against == "" {
			return opened.Diff(ctx, out, format)
		}
		against, err := c.FindRun(ctx, asked.Against)
		if err != nil {
			return err
		}
		return withFiles(ctx, c, against, func(from *result.Result) error { return opened.DiffFrom(ctx, from, out, format) })
	})
}

func (s Showing) formatFor(c *call.Call, run *runs.Run) (format result.Format, err error) {
	format = result.Format{Stat: s.Stat, NameOnly: s.NameOnly, Width: s.Width, Held: s.Held, Masked: s.Masked, Difftool: s.Difftool}
	if s.Tree != "" {
		folder, _ := filepath.EvalSymlinks(c.Absolute(s.Tree))
		i := treeAt(run, c.Absolute(s.Tree)) // a tracked tree is not here, where its path may be a symlink
		if (i < 0 || !run.Trees[i].Origin.Tracked) && folder != "" {
			i = treeAt(run, folder)
		}
		if i < 0 {
			return format, fault.New(fault.Usage, "run %s has no tree at %q", run.ID, s.Tree).
				WithHint("`ferry show %s` lists its trees", run.ID)
		}
		format.Tree = run.Trees[i].Base.Root
	}
	format.Only, err = pathsByTree(c, run, s.Paths)
	return format, err
}

// withFiles calls read with a run's result, or with the edits so far of one that is live.
func withFiles(ctx context.Context, c *call.Call, run *runs.Run, read func(*result.Result) error) error {
	if run.State == runs.Running {
		edits, err := follow.Peek(ctx, c, run)
		if err != nil {
			return err
		}
		if edits != nil {
			defer edits.Close()
			c.Notice("%s goes on; %s", run.Title(), soFar(run, edits))
			return read(edits.Result)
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
	return read(opened)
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
