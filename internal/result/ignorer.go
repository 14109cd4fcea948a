package result

import (
	"path/filepath"

	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// An ignorer applies the ignore files as they are at home now. The node has
// applied those that travelled, but it may lie, and one that ignores itself
// does not travel.
type ignorer struct {
	*Tree
	dir   *tree.Dir
	rules map[string]*ignore.Rules
	// instead has versions of ignore files to read in place of those on disk.
	instead map[string]tree.Version
}

func (t *Tree) newIgnorer(dir *tree.Dir) *ignorer {
	return &ignorer{Tree: t, dir: dir, rules: map[string]*ignore.Rules{}, instead: map[string]tree.Version{}}
}

func (i *ignorer) ignores(path string) bool {
	parent := tree.Parent(path)
	return i.in(parent).Ignores(path) || parent != "" && i.base.Repo(parent) == nil && i.ignores(parent)
}

func (i *ignorer) in(folder string) *ignore.Rules {
	rules, known := i.rules[folder]
	if known {
		return rules
	}
	if repo := i.base.Repo(folder); repo != nil {
		_, excludes, _ := object.ReadAll(i.snapshotStore.Blobs, repo.MetaFiles().Find("info/exclude").ID, tree.MaxRuleFile)
		rules = rules.With(folder, excludes).With(folder, i.dir.ReadRules(folder+".git/info/exclude"))
	} else if folder == "" {
		rules = rules.With("", i.base.Excludes)
	} else {
		rules = i.in(tree.Parent(folder))
	}
	i.rules[folder] = rules.With(folder, i.read(folder+".gitignore"))
	return i.rules[folder]
}

func (i *ignorer) read(path string) []byte {
	version, replaced := i.instead[path]
	if !replaced {
		return i.dir.ReadRules(path)
	}
	if !version.Mode.IsFile() {
		return nil
	}
	_, content, _ := object.ReadAll(i.content(), version.ID, tree.MaxRuleFile)
	return content
}

// uncoveredBy returns a function that reports whether a path is ignored before
// changes and not after them. Only an ignore file that may land counts, and a
// new one never takes the place of one that is here.
func (g *guard) uncoveredBy(changes []tree.Change) func(string) bool {
	before, after := g.newIgnorer(g.ignored.dir), g.newIgnorer(g.ignored.dir)
	for _, c := range changes {
		if tree.Base(c.Path) != ".gitignore" || g.never(c).exists() {
			continue
		}
		if c.Old.Exists() || !state.Exists(filepath.Join(g.base.Root, c.Path)) {
			before.instead[c.Path] = c.Old
			after.instead[c.Path] = c.New
		}
	}
	return func(path string) bool { return len(after.instead) > 0 && before.ignores(path) && !after.ignores(path) }
}
