package workspace

import (
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// The values of Item.Note.
const (
	noteSent     = 1 + iota // the path is in the snapshot
	noteLeftover            // an earlier run left it
)

// notes collects what stays out of a result. It is safe for concurrent use.
type notes struct {
	mu   sync.Mutex
	list []protocol.Note
}

func (n *notes) add(path, reason string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.list = append(n.list, protocol.Note{Path: path, Reason: reason})
}

func (n *notes) sorted() []protocol.Note {
	slices.SortFunc(n.list, func(a, b protocol.Note) int { return strings.Compare(a.Path, b.Path) })
	return n.list[:min(len(n.list), protocol.MaxNotes)]
}

// selector takes every path that was sent or is tracked, and a new one unless
// the ignore rules as they were sent, or as they are now, ignore it. Rules are
// read only for a folder that holds something new.
type selector struct {
	tree  *Tree
	notes *notes
	// added lists what the command has added to git.
	added     tree.Manifest
	sent, now func() *ignore.Rules
	excludes  func() *ignore.Rules
	// ignored says that the folder itself is ignored, and sent only for what it holds.
	ignored func() bool
}

func (t *Tree) newSelector(notes *notes, added tree.Manifest) *selector {
	rules := sync.OnceValue(func() *ignore.Rules { return (*ignore.Rules)(nil).With("", t.excludes, false) })
	return &selector{tree: t, notes: notes, added: added, sent: rules, now: rules, excludes: rules, ignored: func() bool { return false }}
}

func (s *selector) Select(folder *tree.Item) (tree.Selector, error) {
	here := s.enter(folder)
	sent := s.tree.files.Cursor(folder.Path)
	for i := range folder.Items {
		item := &folder.Items[i]
		if sent.Find(item.Path).Exists() {
			item.Taken, item.Note = true, noteSent
		} else if slices.Contains(s.tree.mountPoints, item.Path) {
			item.Taken = false
		} else if item.Taken = here.takesNew(item.Path); !item.Taken && item.Note != noteLeftover {
			here.noteGuess(item.Path)
		}
	}
	return here, nil
}

func (s *selector) enter(folder *tree.Item) *selector {
	t, path := s.tree, folder.Path
	here := &selector{tree: t, notes: s.notes, added: s.added, sent: s.sent, now: s.now, excludes: s.excludes}
	here.ignored = sync.OnceValue(func() bool { return path != "" && (s.ignored() || s.sent().Ignores(path)) })
	if i := slices.IndexFunc(t.Repos, func(r *Repo) bool { return r.Path == path }); i >= 0 {
		here.sent = t.extend(func() *ignore.Rules { return nil }, path, t.Repos[i].meta.Find("info/exclude"))
		here.now, here.ignored = here.sent, func() bool { return false }
	}
	here.sent = t.extend(here.sent, path, t.files.Find(path+".gitignore"))
	if above := here.now; folder.Child(".gitignore") != nil {
		here.now = sync.OnceValue(func() *ignore.Rules { return above().With(path, t.dir.ReadRules(path+".gitignore"), false) })
	}
	return here
}

// extend adds to rules an ignore file as it was sent.
func (t *Tree) extend(rules func() *ignore.Rules, dir string, file tree.Version) func() *ignore.Rules {
	if !file.Mode.IsFile() {
		return rules
	}
	return sync.OnceValue(func() *ignore.Rules {
		// Rules that cannot be read ignore nothing, which loses no work.
		_, content, _ := object.ReadAll(t.store, file.ID, tree.MaxRuleFile)
		return rules().With(dir, content, false)
	})
}

func (s *selector) takesNew(path string) bool {
	name := tree.Base(path)
	if name == ".git" && !s.tree.hasRepo(tree.Parent(path)) && !s.ignored() {
		s.notes.add(path, "of a repository that the command made, only the files come home")
	}
	// pnpm puts its store in the project when the home is on another mount, as it is here.
	if name == ".git" || name == ".pnpm-store" {
		return false
	}
	if s.tree.tracks(path) {
		return true
	}
	added := s.added.Find(path).Exists() || strings.HasSuffix(path, "/") && len(s.added.Under(path)) > 0
	if added && (s.ignored() || s.now().Ignores(path)) {
		s.tree.forced.Store(true)
		return true // by force, and not by emptying a .gitignore
	} else if s.ignored() {
		return false
	}
	sent, now := s.sent().Ignores(path), s.now().Ignores(path)
	switch {
	case sent && !now:
		s.notes.add(path, "ignored by the rules that were sent, though no longer by the command's")
	case now && !sent && !s.selfIgnoring(tree.Parent(path)):
		s.notes.add(path, "ignored by a rule that the command added")
	}
	return !sent && !now
}

// noteGuess names a new folder that stays out of a tree with no repository,
// where the rule may be ferry's guess and not the user's. Tools' hidden caches
// are no news.
func (s *selector) noteGuess(path string) {
	if name := tree.Base(path); strings.HasSuffix(path, "/") && len(s.tree.Repos) == 0 && name[0] != '.' && name[0] != '_' && !s.ignored() && s.excludes().Ignores(path) {
		s.notes.add(path, "ignored where there is no repository, as tools make such folders")
	}
}

// tracks reports whether an index as it was sent expects a file at path, or in
// that folder. No ignore rule applies to one, though it was deleted at home.
func (t *Tree) tracks(path string) bool {
	expected := func(e tree.Entry) bool { return e.Mode.IsBlob() && object.IndexFlags(e.Flags)&object.SkipWorktree == 0 }
	return slices.ContainsFunc(t.Repos, func(r *Repo) bool {
		rest, inside := strings.CutPrefix(path, r.Path)
		if inside && strings.HasSuffix(rest, "/") {
			return slices.ContainsFunc(r.index.Under(rest), expected)
		}
		return inside && expected(tree.Entry{Version: r.index.Find(rest)})
	})
}

func (t *Tree) hasRepo(path string) bool {
	return slices.ContainsFunc(t.Repos, func(r *Repo) bool { return r.Path == path })
}

// selfIgnoring reports whether a new folder ignores its own .gitignore, as the
// caches of many tools do. Nobody needs to be told of those.
func (s *selector) selfIgnoring(folder string) bool {
	return folder != "" && !s.tree.files.Find(folder).Exists() && s.now().Ignores(folder+".gitignore")
}
