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
	"github.com/ferry/ferry/internal/source"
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
	// Guarded keeps a protected or ignored file out even if Paths names it, for
	// paths that someone else has chosen.
	Guarded bool
	// Allow lets protected paths in. Its globs are as those of [Options].
	Allow   []string
	Resolve Resolve
	// Force lands the result even if another repository or folder has taken the place of its checkout.
	Force bool
	// Branch puts the result on a new branch instead, and touches no file.
	Branch string
}

// withCollected runs work on the run that choose names, once its result is home.
func (c *Client) withCollected(ctx context.Context, choose func(*call) string, work func(*call, *runs.Run, *result.Result) error) (*Result, error) {
	return onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.findCollected(ctx, choose(k)) }, func(k *call, run *runs.Run) error {
		return k.withResult(ctx, run, func(opened *result.Result) error {
			if run.State == runs.Unchanged {
				return nil
			}
			return work(k, run, opened)
		})
	})
}

// Apply lands a result that is held or was undone, whole or not at all, or what is no
// longer to be seen of one that has landed. For "" it takes the checkout's newest held result.
// Doing it twice is harmless. With conflicts, the error has [CodeHeld].
func (c *Client) Apply(ctx context.Context, run string, options ApplyOptions) (*Result, error) {
	if options.Branch != "" && (len(options.Paths) > 0 || options.Resolve != HoldConflicts || options.Force) {
		return nil, publicError(fault.New(fault.Usage, "--branch takes the whole result, and meets no conflicts").WithHint("leave out the paths, --markers, --theirs and --force"))
	}
	unnamed := run == ""
	choose := func(k *call) string { return k.runToApply(ctx, run, len(options.Allow)+len(options.Paths) > 0) }
	return c.withCollected(ctx, choose, func(k *call, run *runs.Run, opened *result.Result) error {
		if options.Branch != "" {
			run.AppliedUnnamed = unnamed
			return opened.Branch(ctx, options.Branch)
		}
		only, err := k.pathsIn(run, options.Paths)
		if err != nil {
			return err
		}
		allow, err := k.allowedIn(run, options.Allow)
		if err != nil {
			return err
		}
		err = opened.Land(ctx, result.How{
			Resolve: resolves[options.Resolve], Only: only, Guarded: options.Guarded, Allow: allow, Force: options.Force, Unnamed: unnamed,
		})
		for i, paths := range run.Lapsed {
			if len(paths) > 0 {
				k.notice("%q%s has landed before and been changed here since, so it stays as it is; to land it again: ferry apply %s PATH",
					run.Trees[i].AtHome(paths[0]), andMore(len(paths)-1), run.ID)
			}
		}
		return err
	})
}

// within returns the call with the run's tree that holds its folder as its checkout, since a
// submodule, or a folder in a plain one, would pass for a checkout of its own. Outside
// the run's trees, it is as if the call were made at the top of the run's checkout.
func (k *call) within(run *runs.Run) *call {
	inside := *k
	inside.checkout = &source.Checkout{Root: run.Dir}
	if k.checkout == nil {
		return &inside
	}
	here := filepath.Join(k.root(), k.checkout.Subfolder)
	if i := treeAt(run, here); i >= 0 {
		root := run.Trees[i].Base.Root
		inside.checkout = &source.Checkout{Root: root, Subfolder: strings.TrimPrefix(here+"/", root+"/")}
	}
	return &inside
}

// pathsIn sorts paths by the run's tree that each lies in. Outside its checkout,
// a relative one counts from that checkout's top.
func (k *call) pathsIn(run *runs.Run, paths []string) (byTree [][]string, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	checkout := k.within(run).checkout
	here := filepath.Join(checkout.Root, checkout.Subfolder)
	byTree = make([][]string, len(run.Trees))
	for _, path := range paths {
		if path == "" {
			return nil, fault.New(fault.Usage, "a path is empty; nothing was written").WithHint("name no path to land them all")
		}
		full := filepath.Clean(path)
		if !filepath.IsAbs(path) {
			full = filepath.Join(here, path)
		}
		i := treeAt(run, full)
		if i < 0 {
			return nil, fault.New(fault.Usage, "%q lies outside the checkout %q", path, run.Dir).WithHint("name paths in it, as `ferry show` lists them")
		}
		byTree[i] = append(byTree[i], strings.TrimPrefix(full[len(run.Trees[i].Base.Root):], "/"))
	}
	return byTree, nil
}

// treeAt returns the innermost of a run's trees that holds path, or -1.
func treeAt(run *runs.Run, path string) int {
	found := -1
	for i, t := range run.Trees {
		if holds(t.Base.Root, path) && (found < 0 || len(t.Base.Root) > len(run.Trees[found].Base.Root)) {
			found = i
		}
	}
	return found
}

// Undo takes back what a run has landed, and keeps edits made since. For "" it takes
// the checkout's last landing. Doing it twice is harmless, and Apply lands the result again.
func (c *Client) Undo(ctx context.Context, run string, resolve Resolve) (*Result, error) {
	choose := func(k *call) string { return k.runToUndo(run) }
	return c.withCollected(ctx, choose, func(_ *call, _ *runs.Run, opened *result.Result) error { return opened.Undo(ctx, resolves[resolve]) })
}

// DiffOptions say how to write a diff.
type DiffOptions struct {
	// Stat writes a line for each file, at most Width wide, instead of a patch.
	Stat  bool
	Width int
	// Tree, if set, is the folder here of the one tree to write, with paths from its
	// top. Otherwise the paths of a source or a synced folder lead out of the checkout.
	Tree string
	// Masked shows secrets as the command saw them, as placeholders. Set it if a model will read the patch.
	Masked bool
}

// Diff writes a run's result as a patch of raw bytes that `git apply` takes.
// Paths with a git filter are not in it, and are named in an Event. If the
// checkout no longer has the old versions, the changed files are written whole, as
// new ones, and the error has [CodeTransfer].
func (c *Client) Diff(ctx context.Context, run string, out io.Writer, options DiffOptions) error {
	unnamed := run == ""
	_, err := onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.findCollected(ctx, run) }, func(k *call, run *runs.Run) error {
		if other := runs.NewestHeld(k.home.Of(run.Dir), false); unnamed && other != nil && other.ID != run.ID {
			k.notice("this is run %s, the last one; the newest held result is that of another: ferry diff %s", run.ID, other.ID)
		}
		// The run is not locked: a pager may stay open for long, and a result never changes.
		opened, err := result.Open(ctx, k.home, run, k.notice)
		if err != nil {
			return err
		}
		defer opened.Close()
		format := result.Format{Stat: options.Stat, Width: options.Width, Masked: options.Masked}
		if options.Tree != "" {
			folder, _ := filepath.EvalSymlinks(k.absolute(options.Tree))
			i := treeAt(run, folder)
			if i < 0 {
				return fault.New(fault.Usage, "run %s has no tree at %q", run.ID, options.Tree).WithHint("`ferry show %s` lists its trees", run.ID)
			}
			format.Tree = run.Trees[i].Base.Root
		}
		return opened.Diff(ctx, out, format)
	})
	return err
}

// DropOptions say what Drop may discard.
type DropOptions struct {
	// Force also drops a run that is out on a node which cannot be reached. Its
	// command may go on there, and its result can then never be fetched. It also
	// drops a run whose record or result is damaged, and leaves that one's refs.
	Force bool
}

// Drop discards a run: its result, its refs under refs/ferry, its workspace or pod, and
// the means to undo it. It touches no file of the checkout, and returns the run as it was.
func (c *Client) Drop(ctx context.Context, ref string, options DropOptions) (*Result, error) {
	var damaged bool
	find := func(k *call) (*runs.Run, error) {
		run, err := k.find(ctx, ref)
		if damaged = options.Force && run != nil && run.Damaged(); damaged {
			return run, nil
		}
		return run, err
	}
	return onRun(ctx, c, find, func(k *call, run *runs.Run) error {
		if err := k.checkUnnamedDrop(ref, run); err != nil {
			return err
		}
		if run.State == runs.Running {
			if ended, err := k.ended(ctx, k.locate(ctx, run), run.ID); err == nil && len(ended) == 0 {
				return fault.New(fault.Usage, "run %s is still running", run.ID).WithHint("end it first: ferry stop %s", run.ID)
			} else if err == nil && run.Node.Kubernetes == nil {
				_ = k.fetch(ctx, run, nil) // only to learn its workspace, which in a pod goes with it
			} else if err != nil && !options.Force {
				return fault.New(fault.NoNode, "run %s may still be running on %s, which cannot be reached: %w; nothing was dropped", run.ID, run.Node.Name, err).
					WithHint("if its work is not wanted: ferry drop --force %s", run.ID)
			}
		}
		if err := k.dialer.DropPod(context.WithoutCancel(ctx), run.ID); err != nil {
			k.notice("%v; `ferry gc` tries again", err)
		}
		if damaged {
			return run.DropDamaged(ctx)
		}
		return k.withResult(ctx, run, func(opened *result.Result) error {
			opened.RemoveRefs(ctx)
			if len(run.Trees) > 0 {
				if err := k.home.Checkout(run.Trees[0].Base.Root).Spoil(ctx, run.Workspace); err != nil {
					return err
				}
			}
			return run.Drop()
		})
	})
}
