package result

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// Format says how to write a diff.
type Format struct {
	Stat  bool
	Width int // of the terminal, for Stat; zero for the default
	// Tree, if set, is the folder at home of the only tree to write, with its own paths.
	Tree string
	// Masked leaves the placeholders for secrets in, as the command saw them.
	Masked bool

	counts bool
}

// Diff writes the changes as a patch of raw bytes. Git does the writing, in a
// scratch repository that has none of the user's config or attributes. If old
// versions are gone, it writes the files as new ones, and then returns an error.
func (r *Result) Diff(ctx context.Context, out io.Writer, format Format) (inexact error) {
	for _, t := range r.Trees {
		if format.Tree != "" && format.Tree != t.base.Root {
			continue
		}
		// Another tree's paths lead out of the checkout, so that git never applies them in it.
		prefix := ""
		if relative, err := filepath.Rel(r.run.Dir, t.base.Root); err == nil && relative != "." && format.Tree == "" {
			prefix = relative + "/"
		}
		changes := slices.DeleteFunc(soundChanges(t.Changes), func(c tree.Change) bool {
			filtered := c.Old.Flags&protocol.Filtered != 0 && !format.Stat && !format.counts
			if filtered {
				r.Notice("%q has a git filter, so it is not in the patch; `ferry apply` lands it", c.Path)
			}
			return filtered || !c.Old.Mode.IsBlob() && !c.New.Mode.IsBlob()
		})
		if len(changes) == 0 {
			continue
		}
		if err := t.pin(); err != nil && !errors.Is(err, object.ErrMissing) {
			return err
		}
		if !format.Masked && !format.Stat && !format.counts {
			var err error
			if changes, err = t.unmasked(changes); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(changes, func(c tree.Change) bool { return t.lost(c.Old) || t.lost(c.New) }) {
			inexact = t.inexact(changes)
			changes = r.asNew(t, changes)
		}
		if err := t.diff(ctx, changes, prefix, out, format); err != nil {
			return err
		}
	}
	return inexact
}

// lost reports whether only the user's repository had a version's bytes. Ask after pin.
func (t *Tree) lost(v tree.Version) bool {
	return v.Mode.IsBlob() && !t.objects.Has(v.ID) && !t.snapshotStore.Blobs.Has(v.ID) && (t.restored == nil || !t.restored.Has(v.ID))
}

// inexact says what a patch lacks of changes, some of whose versions are lost.
func (t *Tree) inexact(changes []tree.Change) error {
	rest := "the result is safe"
	if slices.ContainsFunc(changes, func(c tree.Change) bool { return t.lost(c.New) }) {
		rest = "it lacks the files that are named above"
	}
	const what = "some versions of files are no longer in %q, so the patch has the changed files whole, and no deletions; %s"
	return fault.New(fault.Transfer, what, t.base.Root, rest).
		WithHint("`git apply` in an empty folder writes them out. For the exact patch, if the checkout has moved, move it back; " +
			"a clone with the same commits in its place does too")
}

// asNew returns the files that changes lead to, as additions.
func (r *Result) asNew(t *Tree, changes []tree.Change) (added []tree.Change) {
	for _, c := range changes {
		if t.lost(c.New) {
			r.Notice("%q is not in the patch: neither the result nor the repository has its bytes, blob %s",
				t.record.AtHome(c.Path), c.New.ID)
		} else if c.New.Mode.IsBlob() {
			added = append(added, tree.Change{Path: c.Path, New: c.New})
		}
	}
	return added
}

// CountLines counts the lines of text that the changes add and remove.
func (r *Result) CountLines(ctx context.Context) (*runs.Lines, error) {
	var counts strings.Builder
	err := r.Diff(ctx, &counts, Format{counts: true})
	lines := new(runs.Lines)
	for line := range strings.Lines(counts.String()) {
		var added, removed int
		_, _ = fmt.Sscan(line, &added, &removed) // a binary file has dashes
		lines.Added += added
		lines.Removed += removed
	}
	return lines, err
}

func (t *Tree) diff(ctx context.Context, changes []tree.Change, prefix string, out io.Writer, format Format) error {
	// In the run's folder, what a kill leaves goes with the run.
	scratch, err := os.MkdirTemp(filepath.Dir(t.objects.Dir()), "diff-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	runner := git.At(scratch).
		WithEnv("GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=",
			"GIT_ATTR_NOSYSTEM=1", "GIT_DIR="+scratch).WithConfig("core.attributesFile="+os.DevNull, "core.bigFileThreshold=64m")
	if _, err := runner.Output(ctx, "", "init", "-q", "--bare", "--template=", "--object-format="+t.base.Hash.String()); err != nil {
		return err
	}
	if err := t.expandChains(changes, filepath.Join(scratch, "objects")); err != nil {
		return err
	}
	stores := []string{t.objects.Dir(), t.snapshotStore.Blobs.Dir()}
	if t.restored != nil {
		stores = append(stores, t.restoredDir)
	}
	runner = runner.WithObjects(stores...)
	args := []string{"diff-tree", "-r", "-M", "--binary", "--full-index", "--src-prefix=a/" + prefix, "--dst-prefix=b/" + prefix}
	if format.counts {
		args = []string{"diff-tree", "-r", "-M", "--numstat"}
	} else if format.Stat {
		if prefix != "" {
			_, _ = fmt.Fprintf(out, "in %q:\n", t.base.Root)
		}
		args = []string{"diff-tree", "-r", "-M", "--summary", fmt.Sprint("--stat=", max(format.Width, 80))}
	}
	for side, index := range []string{"old", "new"} {
		files := overlay{}
		for _, c := range changes {
			if version := [2]tree.Version{c.Old, c.New}[side]; version.Mode.IsBlob() {
				files[c.Path] = version
			}
		}
		id, err := files.writeTree(ctx, runner.WithEnv("GIT_INDEX_FILE="+scratch+"/"+index), t.base.Hash, object.ID{})
		if err != nil {
			return err
		}
		args = append(args, id.String())
	}
	return runner.Stream(ctx, nil, out, args...)
}

// An overlay is versions of some paths, where the zero Version removes its path.
type overlay map[string]tree.Version

// writeTree stores the tree of base, which may be zero, with the overlay on it.
// runner must have an index of its own.
func (o overlay) writeTree(ctx context.Context, runner git.Runner, hash object.Hash, base object.ID) (object.ID, error) {
	from := "--empty"
	if !base.IsZero() {
		from = base.String()
	}
	// Removals come first, since a file may give way to a folder.
	var removals, additions strings.Builder
	for path, version := range o {
		if version.Exists() {
			fmt.Fprintf(&additions, "%o %s\t%s\x00", version.Mode, version.ID, path)
		} else {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", strings.Repeat("00", hash.Size()), path)
		}
	}
	if _, err := runner.Output(ctx, "", "read-tree", from); err != nil {
		return object.ID{}, err
	}
	if _, err := runner.Output(ctx, removals.String()+additions.String(), "update-index",
		"-z", "--add", "--replace", "--index-info"); err != nil {
		return object.ID{}, err
	}
	return runner.ID(ctx, "", "write-tree", "--missing-ok")
}
