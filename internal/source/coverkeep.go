package source

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A cover is something in the tree that keeps a file at home: an ignore rule, a git-crypt attribute, or a symlink
// with a secret's name. A command can edit these. Such an edit lands, but it must not cause the covered files to
// be sent to the next command. So a landing records each cover that it removes, and snapshots obey that record.

// KeepCovered calls land, which writes a run's changes to the tree of base. Files that were covered before stay
// covered afterwards, even if land is interrupted.
func KeepCovered(ctx context.Context, home *runs.Home, base *runs.Snapshot, run string, changes []tree.Change, land func() error) error {
	if len(changes) == 0 {
		return land()
	}
	recorded, err := home.Covers()
	if err != nil {
		return err
	}
	var before coverViews
	if mayUncover(ctx, base, changes) {
		if before, err = surveyCovers(ctx, base.Root); err != nil {
			return err
		}
	}
	inTree := func(c runs.Cover) bool { return strings.HasPrefix(c.Path, base.Root+"/") }
	if len(before.alone)+len(before.within) == 0 && !slices.ContainsFunc(recorded, inTree) {
		return land()
	}
	var written []string
	for _, c := range changes {
		written = append(written, base.Root+"/"+c.Path)
	}
	// All covers are recorded before the landing. Those in added are dropped again if it turns out not to remove
	// them.
	added := map[runs.Cover]bool{}
	err = home.ChangeCovers(ctx, func(covers []runs.Cover) []runs.Cover {
		// A file that the user has deleted leaves its name free for a command's own.
		covers = slices.DeleteFunc(splitAround(covers, written), func(c runs.Cover) bool { return inTree(c) && !state.Exists(c.Path) })
		known := setOfCovers(covers)
		for _, cover := range splitAround(before.all(), written) {
			if !known[cover] {
				known[cover] = true
				cover.Run = run
				added[cover] = true
				covers = append(covers, cover)
			}
		}
		return covers
	})
	if err != nil {
		return err
	}
	failure := land()
	if len(added) == 0 {
		return failure
	}
	return errors.Join(failure, dropCovers(context.WithoutCancel(ctx), home, base.Root, func(c runs.Cover, after coverViews) bool {
		lost := before.alone.holds(c) && !after.alone.holds(c) || before.within.holds(c) && !after.within.holds(c)
		return added[c] && (!lost || !state.Exists(c.Path))
	}))
}

// ForgetCovers drops from the record the covers under root that a run had removed and that its undo has restored.
func ForgetCovers(ctx context.Context, home *runs.Home, root, run string) error {
	covers, err := home.Covers()
	if !slices.ContainsFunc(covers, func(c runs.Cover) bool { return c.Run == run }) {
		return err
	}
	return dropCovers(ctx, home, root, func(c runs.Cover, now coverViews) bool {
		return c.Run == run && (now.alone.holds(c) || now.within.holds(c))
	})
}

// dropCovers surveys root, and drops from the record the covers that needless accepts.
func dropCovers(ctx context.Context, home *runs.Home, root string, needless func(runs.Cover, coverViews) bool) error {
	now, err := surveyCovers(ctx, root)
	if err != nil {
		return err
	}
	return home.ChangeCovers(ctx, func(covers []runs.Cover) []runs.Cover {
		return slices.DeleteFunc(covers, func(c runs.Cover) bool { return needless(c, now) })
	})
}

func (v coverViews) all() []runs.Cover {
	return slices.AppendSeq(slices.Collect(maps.Keys(v.alone)), maps.Keys(v.within))
}

func setOfCovers(covers []runs.Cover) coverSet {
	set := coverSet{}
	for _, cover := range covers {
		cover.Run = ""
		set[cover] = true
	}
	return set
}

// splitAround replaces each ignored folder that holds one of paths with its present contents. That way a file which is
// about to land there is not covered along with its neighbours.
func splitAround(covers []runs.Cover, paths []string) (split []runs.Cover) {
	above := map[string]bool{}
	for _, path := range paths {
		for folder := tree.Parent(path); folder != "" && !above[folder]; folder = tree.Parent(folder) {
			above[folder] = true
		}
	}
	for pending := slices.Clone(covers); len(pending) > 0; pending = pending[1:] {
		cover := pending[0]
		if cover.Kind != runs.Ignored || !above[cover.Path] {
			split = append(split, cover)
			continue
		}
		entries, err := os.ReadDir(cover.Path)
		// A repository stays covered whole, since its history would travel with any file of it.
		if err != nil || state.Exists(cover.Path+".git") {
			split = append(split, cover)
			continue
		}
		for _, entry := range entries {
			pending = append(pending, runs.Cover{Path: cover.Path + nameAsPath(entry), Kind: runs.Ignored, Run: cover.Run})
		}
	}
	return split
}
