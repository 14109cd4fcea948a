package ferry

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
)

// Resolve says what becomes of conflicts. Edits that combine cleanly are merged under each.
type Resolve int

const (
	// HoldConflicts writes nothing if there is any conflict.
	HoldConflicts Resolve = iota
	// MarkConflicts writes conflict markers into text files.
	MarkConflicts
	// Overwrite takes the command's side in Apply, and the old one in Undo. The
	// bytes that it replaces are saved.
	Overwrite
)

var resolves = map[Resolve]landing.Resolve{HoldConflicts: landing.Hold, MarkConflicts: landing.Markers, Overwrite: landing.Theirs}

// ApplyOptions say how to land a result.
type ApplyOptions struct {
	// Paths, relative to the Client's Dir, limit the landing to those files and
	// folders. A protected file lands if it is named here.
	Paths []string
	// Allow lets protected paths in, in gitignore syntax.
	Allow   []string
	Resolve Resolve
	// Branch puts the result on a new branch instead, and touches no file.
	Branch string
}

// withCollected runs work on a run whose result is home.
func (c *Client) withCollected(ctx context.Context, ref string, work func(*call, *runs.Run, *result.Result) error) (*Result, error) {
	return onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.findCollected(ctx, ref) }, func(k *call, run *runs.Run) error {
		return k.withResult(ctx, run, func(opened *result.Result) error {
			if run.State == runs.Unchanged {
				return nil
			}
			return work(k, run, opened)
		})
	})
}

// Apply lands a result that is held or was undone, whole or not at all. Doing
// it twice is harmless. With conflicts, the error has [CodeHeld].
func (c *Client) Apply(ctx context.Context, run string, options ApplyOptions) (*Result, error) {
	if options.Branch != "" && (len(options.Paths) > 0 || options.Resolve != HoldConflicts) {
		return nil, publicError(fault.New(fault.Usage, "--branch takes the whole result, and meets no conflicts").WithHint("leave out the paths, --markers and --theirs"))
	}
	return c.withCollected(ctx, run, func(k *call, run *runs.Run, opened *result.Result) error {
		if options.Branch != "" {
			return opened.Branch(ctx, options.Branch)
		}
		only, err := k.pathsIn(run.Dir, options.Paths)
		if err != nil {
			return err
		}
		return opened.Land(ctx, result.How{Resolve: resolves[options.Resolve], Only: only, Allow: options.Allow})
	})
}

// pathsIn makes paths relative to root. Outside that checkout they are taken to be so already.
func (k *call) pathsIn(root string, paths []string) (relative []string, err error) {
	here := root
	if k.root() == root {
		here = filepath.Join(root, k.checkout.Subfolder)
	}
	for _, path := range paths {
		full := path
		if !filepath.IsAbs(path) {
			full = filepath.Join(here, path)
		}
		inside, err := filepath.Rel(root, full)
		if err != nil || inside == ".." || strings.HasPrefix(inside, "../") {
			return nil, fault.New(fault.Usage, "%q lies outside the checkout %q", path, root).WithHint("name paths in it, as `ferry show` lists them")
		}
		if inside == "." {
			return nil, nil
		}
		relative = append(relative, inside)
	}
	return relative, nil
}

// Undo takes back what a run has landed, and keeps edits made since. Doing it
// twice is harmless, and Apply lands the result again.
func (c *Client) Undo(ctx context.Context, run string, resolve Resolve) (*Result, error) {
	return c.withCollected(ctx, run, func(_ *call, _ *runs.Run, opened *result.Result) error { return opened.Undo(ctx, resolves[resolve]) })
}

// DiffOptions say how to write a diff.
type DiffOptions struct {
	// Stat writes a line for each file, at most Width wide, instead of a patch.
	Stat  bool
	Width int
	Color bool
}

// Diff writes a run's result as a patch of raw bytes that `git apply` takes.
// Paths with a git filter are not in it, and are named in an Event.
func (c *Client) Diff(ctx context.Context, run string, out io.Writer, options DiffOptions) error {
	_, err := onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.findCollected(ctx, run) }, func(k *call, run *runs.Run) error {
		// The run is not locked: a pager may stay open for long, and a result never changes.
		opened, err := result.Open(ctx, k.home, run, k.notice)
		if err != nil {
			return err
		}
		defer opened.Close()
		return opened.Diff(ctx, out, result.Format{Stat: options.Stat, Color: options.Color, Width: options.Width})
	})
	return err
}

// DropOptions say what Drop may discard.
type DropOptions struct {
	// Force also drops a run that is out on a node which cannot be reached. Its
	// command may go on there, and its result can then never be fetched.
	Force bool
}

// Drop discards a run: its result, its refs under refs/ferry, its workspace, and
// the means to undo it. It touches no file of the checkout, and returns the run as it was.
func (c *Client) Drop(ctx context.Context, ref string, options DropOptions) (*Result, error) {
	return onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.find(ctx, ref) }, func(k *call, run *runs.Run) error {
		// Dropping twice must not take an older run's only copy with it.
		if last := k.home.LastID(run.Dir); (ref == "" || ref == "last") && last != "" && last != run.ID {
			return fault.New(fault.Usage, "the last run, %s, has been dropped already; nothing was changed", last).
				WithHint("to drop the one before it, name it: ferry drop %s", run.ID)
		}
		if run.State == runs.Running {
			if ended, err := k.ended(ctx, k.nodeOf(run), run.ID); err == nil && len(ended) == 0 {
				return fault.New(fault.Usage, "run %s is still running", run.ID).WithHint("end it first: ferry stop %s", run.ID)
			} else if err == nil {
				_ = k.fetch(ctx, run, nil) // only to learn its workspace
			} else if !options.Force {
				return fault.New(fault.NoNode, "run %s may still be running on %s, which cannot be reached: %w; nothing was dropped", run.ID, run.Node.Name, err).
					WithHint("if its work is not wanted: ferry drop --force %s", run.ID)
			}
		}
		return k.withResult(ctx, run, func(opened *result.Result) error {
			opened.RemoveRefs(ctx)
			if err := k.home.Checkout(run.Dir).Spoil(ctx, run.Workspace); err != nil {
				return err
			}
			return run.Drop()
		})
	})
}
