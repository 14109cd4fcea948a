package result

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/landing/plan"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/tree"
)

// A Push is what brings the checkout's edits into one tree of a session.
type Push struct {
	// Next is the base once it is done. The caller closes it before the Result.
	Next *source.Snapshot
	// Writes lead from the session's files. Nothing may be written if there are Conflicts.
	Writes    []tree.Change
	Merged    []string
	Conflicts []protocol.Note
	// Hidden lists the session's new files that home's rules ignore, which no pull will land.
	Hidden []string
	// Content holds the merged texts, whose ids are in Texts.
	Content *object.Store
	Texts   []object.ID
}

// PlanPush merges three ways: tree i's base, the session as r has it, and the checkout as now has it.
func (r *Result) PlanPush(ctx context.Context, i int, now *source.Snapshot) (push Push, err error) {
	t := r.Trees[i]
	if err := t.base.Load(); err != nil {
		return push, err
	}
	push.Content = t.objects
	if push.Next, err = now.Continue(ctx, source.Work{Changes: t.unsent(now), Objects: t.snapshotStore.Blobs}); err != nil {
		return push, err
	}
	changes := tree.Diff(t.base.Manifest, push.Next.Manifest)
	// Under the old rules, an ignored file is here only since the session's index has it.
	if t.changesIgnoreRules(changes, now) {
		if push.Hidden, err = t.ignoredAtHome(now); err != nil {
			return push, err
		}
	}
	made := plan.Make(changes, t.survey(changes), plan.Hold, plan.Words{Author: "you", Here: "in the session"})
	push.Conflicts = conflictNotes(made.Conflicts)
	batch := t.objects.NewBatch()
	defer batch.Discard()
	sides := blobs{object.Sources{t.content(), now}}
	for _, step := range made.Steps {
		if step.Merge {
			text, conflict, err := landing.MergeText(ctx, r.run.Path(""), sides, step.Base, step.From, step.To)
			if err != nil {
				return push, err
			}
			if conflict != "" {
				push.Conflicts = append(push.Conflicts, protocol.Note{Path: step.Path, Reason: conflict, Kind: protocol.Conflict})
			} else {
				if step.To.ID, err = batch.AddBlob(text); err != nil {
					return push, err
				}
				step.To.Size = int64(len(text))
				push.Texts = append(push.Texts, step.To.ID)
			}
		} else if step.Combined && t.objects.Has(step.To.ID) {
			push.Texts = append(push.Texts, step.To.ID) // the session's bytes with home's mode
		}
		push.Writes = append(push.Writes, tree.Change{Path: step.Path, Old: step.From, New: step.To})
		if step.Combined {
			push.Merged = append(push.Merged, step.Path)
		}
	}
	slices.SortFunc(push.Texts, object.ID.Compare)
	push.Texts = slices.Compact(push.Texts)
	return push, batch.Commit()
}

func (t *Tree) changesIgnoreRules(changes []tree.Change, now *source.Snapshot) bool {
	sameExcludes := func(a, b runs.Repo) bool {
		return a.MetaFiles().Find("info/exclude") == b.MetaFiles().Find("info/exclude")
	}
	return !slices.Equal(t.base.Excludes, now.Excludes) || !slices.EqualFunc(t.base.Repos, now.Repos, sameExcludes) ||
		slices.ContainsFunc(changes, func(c tree.Change) bool { return tree.Base(c.Path) == ".gitignore" })
}

func (t *Tree) ignoredAtHome(now *source.Snapshot) (paths []string, err error) {
	dir, err := tree.OpenDir(now.Root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	rules := &ignorer{Tree: t, dir: dir, rules: map[string]*ignore.Rules{}}
	for _, c := range t.Changes {
		if !c.Old.Exists() && c.New.Mode.IsBlob() && !now.Manifest.Find(c.Path).Exists() && rules.ignores(c.Path) && !t.tracks(c.Path) {
			paths = append(paths, c.Path)
		}
	}
	return paths, nil
}

// unsent returns the changes to now that put back what only seems to have
// changed here: paths that are ignored, withheld or unreadable at home, or only
// ever were in the session.
func (t *Tree) unsent(now *source.Snapshot) (kept []tree.Change) {
	folders := map[string]bool{"": true}
	withheld := withheldNow(now.Withheld)
	home := listings{}
	for _, change := range tree.Diff(now.Manifest, t.base.Manifest) {
		parent, isFolder := tree.Parent(change.Path), change.New.Mode == object.Folder
		switch {
		case !change.New.Exists() || !folders[parent] && !now.Manifest.Find(parent).Exists():
		case change.Old.Exists():
			// Of a tracked secret, now has only the committed version or a stand-in.
			if withheld[change.Path] {
				kept = append(kept, change)
			}
		default:
			found, err := home.find(filepath.Join(now.Root, parent), tree.Base(change.Path))
			if err != nil || found != nil && found.IsDir() == isFolder || found == nil && change.New.Flags&protocol.OneWay != 0 {
				kept = append(kept, change)
				folders[change.Path] = isFolder
			}
		}
	}
	return kept
}

// listings has the entries of folders at home, by their paths.
type listings map[string][]os.DirEntry

// find returns the entry with that very name, or nil. A look-up by path would
// also find another spelling, on a file system that folds them.
func (l listings) find(folder, name string) (os.DirEntry, error) {
	entries, known := l[folder]
	if !known {
		var err error
		if entries, err = os.ReadDir(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		l[folder] = entries
	}
	i, ok := slices.BinarySearchFunc(entries, name, func(e os.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
	if ok {
		return entries[i], nil
	}
	return nil, nil
}

// survey describes the session's files to the planner.
func (t *Tree) survey(changes []tree.Change) plan.Disk {
	files, disk := t.base.Manifest.Apply(tree.PatchOf(t.Changes)), plan.Disk{}
	for _, change := range changes {
		for path := change.Path; path != ""; path = tree.Parent(path) {
			name := plan.Name(path)
			found := disk[name]
			found.Version = files.Find(name)
			if !found.Exists() {
				found.Version = files.Find(name + "/")
			}
			disk[name] = found
		}
		if name := plan.Name(change.Path); disk[name].Mode == object.Folder && !disk[name].Listed {
			for _, e := range files.Under(name + "/") {
				disk[plan.Name(e.Path)] = plan.Found{Version: e.Version, Listed: e.Mode == object.Folder}
				if parent := plan.Name(tree.Parent(e.Path)); e.Path != name+"/" {
					found := disk[parent]
					found.Children = append(found.Children, tree.Base(e.Path))
					disk[parent] = found
				}
			}
		}
	}
	// What the capture passed over is not as files has it.
	for _, note := range t.Notes {
		for name, found := range disk {
			isNoted := name == plan.Name(note.Path) || strings.HasPrefix(name, plan.Name(note.Path)+"/") || note.Path == "."
			if isNoted && found.Flags&protocol.OneWay == 0 {
				found.Obstacle = "in the session it is " + note.Reason
				disk[name] = found
			}
		}
	}
	return disk
}

// Expect notes that the node is about to be sent pushes. The caller saves the run first.
func (r *Result) Expect(pushes []Push) error {
	for i, t := range r.Trees {
		if err := pushes[i].Next.Keep(); err != nil {
			return err
		}
		if err := t.base.Load(); err != nil {
			return err
		}
		t.record.Pending = pushes[i].Next.Snapshot
		t.record.Earlier = apartFrom(t.record.Earlier, tree.Diff(t.base.Manifest, pushes[i].Next.Manifest))
	}
	return nil
}

// apartFrom cuts steps down to the changes that can still join a base which
// pushed has moved: those that are not at, in or above any of its paths.
func apartFrom(steps []runs.Step, pushed []tree.Change) (rest []runs.Step) {
	moved, above := map[string]bool{}, map[string]bool{}
	for _, change := range pushed {
		moved[plan.Name(change.Path)] = true
		for folder := tree.Parent(change.Path); folder != ""; folder = tree.Parent(folder) {
			above[plan.Name(folder)] = true
		}
	}
	for _, step := range steps {
		step.Changes = slices.DeleteFunc(slices.Clone(step.Changes),
			func(c tree.Change) bool { return within(c.Path, moved) || above[plan.Name(c.Path)] })
		rest = append(rest, step)
	}
	return rest
}
