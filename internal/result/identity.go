package result

import (
	"context"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/runs"
)

// stranger says what lies at the tree's path in the place of the checkout that was
// sent, or returns "". A plain folder has no history to tell by, so with
// acceptCopy a new one that has most of the files that were sent passes too.
func (t *Tree) stranger(ctx context.Context, acceptCopy bool) (string, error) {
	likeness, err := t.record.Likeness(ctx)
	switch {
	case err != nil || likeness == runs.Same:
		return "", err
	case likeness == runs.OtherRepository:
		return "another repository", nil
	case acceptCopy && t.looksCopied():
		return "", nil
	}
	return "another folder", nil
}

// looksCopied reports whether, of the files that were sent and that the command left alone, most are there with the same size.
func (t *Tree) looksCopied() bool {
	if t.base.Load() != nil {
		return false
	}
	changed := t.originals()
	var alike, unlike int
	for _, entry := range t.base.Manifest {
		if _, isChanged := changed[entry.Path]; isChanged || !entry.Mode.IsFile() {
			continue
		}
		if info, err := os.Lstat(filepath.Join(t.base.Root, entry.Path)); err == nil && info.Size() == entry.Size {
			alike++
		} else {
			unlike++
		}
	}
	return alike > unlike
}

// checkIdentity holds a result whose checkout has been replaced.
func (r *Result) checkIdentity(ctx context.Context, t *Tree, how How) error {
	if how.Force {
		return nil
	}
	stranger, err := t.stranger(ctx, !how.Unattended)
	if stranger == "" {
		return err
	}
	return fault.New(fault.Held, "the result is held and nothing was written: %q is %s than the one that run %s came from",
		t.base.Root, stranger, r.run.ID).
		WithHint("see it with `ferry diff %[1]s`; put the checkout back and `ferry apply %[1]s`, or land it in this one with --force",
			r.run.ID)
}

// checkSame refuses to write to a tree whose folder has gone or been replaced.
func (t *Tree) checkSame(ctx context.Context) error {
	if err := t.checkThere(); err != nil {
		return err
	}
	stranger, err := t.stranger(ctx, true)
	if stranger == "" {
		return err
	}
	return fault.New(fault.Held, "%q is %s than the one that the run came from; nothing was written to it", t.base.Root, stranger).
		WithHint("if the checkout has moved, move it back")
}
