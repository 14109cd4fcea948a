// Package plan decides what a landing does to each path, given what was sent,
// what came back and what is on disk now. It does no I/O, so the disk may move
// on: whoever carries a plan out checks each path again before replacing it.
//
// A path is as in a manifest, where a folder's ends in "/". A name is a path
// without that slash: "a" and "a/" are two paths that compete for one name.
package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// Resolve says what becomes of a path whose two sides cannot be combined.
type Resolve int

// The ways to resolve a conflict.
const (
	Hold Resolve = iota
	Markers
	Theirs
)

// Found is what stands under one name. Nothing stands below a symlink.
type Found struct {
	tree.Version
	// Obstacle says why the name must not be touched at all.
	Obstacle string
	// Twin is another spelling, under which something takes up this name.
	Twin string
	// Alias is shared by free names that the filesystem takes for one.
	Alias string
	// Listed says that Children holds every name in this folder. A folder that
	// is not listed is never removed.
	Listed   bool
	Children []string
}

// Disk holds what was found under the name of each change and of its ancestors.
type Disk map[string]Found

// At returns what stands at path: nothing, if its name is taken by the other
// of folder and file.
func (d Disk) At(path string) tree.Version {
	found := d[Name(path)]
	if (found.Mode == object.Folder) != strings.HasSuffix(path, "/") {
		return tree.Version{}
	}
	return found.Version
}

// Name returns path without a folder's slash.
func Name(path string) string { return strings.TrimSuffix(path, "/") }

// A Step replaces From, which is on disk, by To.
type Step struct {
	Path     string
	From, To tree.Version
	// Combined says that To holds something of both sides.
	Combined bool
	// Merge says that To is the incoming text, still to be merged with From.
	// Base is their ancestor, if they have one.
	Merge bool
	Base  tree.Version
}

// A Conflict is a path that cannot land, and why.
type Conflict struct{ Path, Reason string }

// A Plan may be carried out only if it has no Conflicts. Both lists are sorted.
type Plan struct {
	Steps     []Step
	Conflicts []Conflict
}

// Words name the two sides in the reasons for conflicts.
type Words struct {
	// Author is who made the changes, such as "the run".
	Author string
	// Here is where the disk is, such as "here" or "in the session".
	Here string
}

// Make plans sorted changes.
func Make(changes []tree.Change, disk Disk, resolve Resolve, words Words) Plan {
	p := planner{
		disk: disk, resolve: resolve, words: words,
		steps: map[string]Step{}, conflicts: map[string]string{}, aliases: map[string]string{},
	}
	// Backwards, so that a folder's content is decided before the folder.
	for _, change := range slices.Backward(changes) {
		p.decide(change)
	}
	for _, change := range changes {
		if step, ok := p.steps[change.Path]; ok && step.To.Exists() && !step.From.Exists() {
			if reason := p.makeRoom(change.Path, true); reason != "" {
				p.conflicts[change.Path] = reason
			}
		}
	}
	var plan Plan
	for _, path := range slices.Sorted(maps.Keys(p.steps)) {
		plan.Steps = append(plan.Steps, p.steps[path])
	}
	for _, path := range slices.Sorted(maps.Keys(p.conflicts)) {
		plan.Conflicts = append(plan.Conflicts, Conflict{path, p.conflicts[path]})
	}
	return plan
}

type planner struct {
	disk      Disk
	resolve   Resolve
	words     Words
	steps     map[string]Step
	conflicts map[string]string
	aliases   map[string]string // the name that claimed each Alias
}

// decide plans one path by its three versions alone.
func (p *planner) decide(change tree.Change) {
	sent := change.Old
	returned := change.New
	now := p.disk.At(change.Path)
	take := Step{Path: change.Path, From: now, To: returned}
	switch obstacle := p.disk[Name(change.Path)].Obstacle; {
	case sent.Same(returned):
	case obstacle != "":
		p.conflicts[change.Path] = obstacle
	case now.Same(returned):
	case now.Mode == object.Folder:
		if p.emptied(Name(change.Path)) {
			p.steps[change.Path] = take
		}
	case now.Same(sent):
		p.steps[change.Path] = take
	case sent.Mode.IsFile() && returned.Mode.IsFile() && now.Mode.IsFile():
		if step := combine(change, now); step.Merge || !step.To.Same(now) {
			p.steps[change.Path] = step
		}
	case p.resolve == Theirs:
		p.steps[change.Path] = take
	case p.resolve == Markers && returned.Mode.IsFile() && now.Mode.IsFile() && now.ID != returned.ID:
		take.Merge = true
		take.Combined = true
		p.steps[change.Path] = take
	default:
		p.conflicts[change.Path] = fmt.Sprintf("%s %s, and %s by %s", verb(sent, now), p.words.Here, verb(sent, returned), p.words.Author)
	}
}

// combine joins two edits of one file, its mode and its bytes separately.
func combine(change tree.Change, now tree.Version) Step {
	step := Step{Path: change.Path, From: now, To: change.New, Combined: true}
	if change.New.Mode == change.Old.Mode {
		step.To.Mode = now.Mode
	}
	switch {
	case change.New.ID == change.Old.ID:
		step.To.ID = now.ID
		step.To.Size = now.Size
	case now.ID != change.Old.ID && now.ID != change.New.ID:
		step.Merge = true
		step.Base = change.Old
	}
	return step
}

func verb(from, to tree.Version) string {
	switch {
	case !from.Exists():
		return "added"
	case !to.Exists():
		return "deleted"
	case from.Mode.IsFile() == to.Mode.IsFile():
		return "changed"
	case to.Mode == object.Symlink:
		return "made a symlink"
	}
	return "made a file"
}

// removed reports whether the plan takes away what stands under name.
func (p *planner) removed(name string) bool {
	if p.disk[name].Mode == object.Folder {
		name += "/"
	}
	step, ok := p.steps[name]
	return ok && !step.To.Exists()
}

func (p *planner) emptied(folder string) bool {
	found := p.disk[folder]
	return found.Listed && !slices.ContainsFunc(found.Children, func(child string) bool {
		return !p.removed(folder + "/" + child)
	})
}

// vacate removes a folder in which the plan leaves nothing but folders.
func (p *planner) vacate(folder string) bool {
	found := p.disk[folder]
	for _, child := range found.Children {
		if name := folder + "/" + child; !p.removed(name) && !p.vacate(name) {
			return false
		}
	}
	if found.Listed {
		p.steps[folder+"/"] = Step{Path: folder + "/", From: found.Version}
	}
	return found.Listed
}

// makeRoom adds the steps that let path be created, or says why it cannot be.
// A missing folder is made, even one that the user deleted: as in a git merge,
// the new file arrives and the deleted ones stay deleted.
//
// Theirs replaces a file by a folder only if the folder is listed among the
// changes. Otherwise that file may be one that the caller means to protect.
func (p *planner) makeRoom(path string, listed bool) string {
	if parent := tree.Parent(path); parent != "" {
		if p.steps[Name(parent)].To.Exists() {
			return fmt.Sprintf("%q has to be both a file and a folder", Name(parent))
		}
		if !p.disk.At(parent).Exists() {
			if reason := p.makeRoom(parent, false); reason != "" {
				return reason
			}
			p.steps[parent] = Step{Path: parent, To: tree.Version{Mode: object.Folder}}
		} else {
			for kept := parent; kept != ""; kept = tree.Parent(kept) {
				delete(p.steps, kept)
			}
		}
	}
	name := Name(path)
	found := p.disk[name]
	if found.Alias != "" && p.aliases[found.Alias] == "" {
		p.aliases[found.Alias] = name
	}
	switch {
	case found.Obstacle != "":
		return found.Obstacle
	case found.Twin != "" && !p.removed(found.Twin):
		return twins(name, found.Twin)
	case found.Alias != "" && p.aliases[found.Alias] != name:
		return twins(name, p.aliases[found.Alias])
	case !found.Exists() || p.removed(name):
	case found.Mode == object.Folder:
		if !p.vacate(name) {
			return "it has to become a file, but is a folder that holds other files " + p.words.Here
		}
	case p.resolve == Theirs && listed:
		p.steps[name] = Step{Path: name, From: found.Version}
	case found.Mode == object.Symlink:
		return fmt.Sprintf("%q has to be a folder, but is a symlink %s", name, p.words.Here)
	default:
		return fmt.Sprintf("%q has to be a folder, but is a file %s", name, p.words.Here)
	}
	return ""
}

func twins(a, b string) string {
	return fmt.Sprintf("this filesystem takes %+q and %+q for one name", a, b)
}
