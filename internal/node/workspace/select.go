package workspace

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// The bits of Item.Note.
const (
	// noteSent is on a path that is in the snapshot.
	noteSent = 1 << iota
	// noteLeftover is on a path that an earlier run left.
	noteLeftover
	// noteHidden is on a new path that is ignored, but by no rule of the user's.
	noteHidden
	// noteUncovered is on a new path that was ignored, and is no longer.
	noteUncovered
	// noteIgnored is on a new path that is ignored and that no result needs.
	noteIgnored
	// noteRepository is on a .git that was not sent.
	noteRepository
	// noteHiddenTool is on a tool's new folder that only a rule of the command's ignores.
	noteHiddenTool
	// noteOutput is on an ignored path that --out asks for, or a folder that may lead to one.
	noteOutput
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

// sorted returns at most maxNotesOfAKind notes, of which the last counts those that are cut.
func (n *notes) sorted() []protocol.Note {
	const limit = maxNotesOfAKind
	slices.SortFunc(n.list, func(a, b protocol.Note) int { return strings.Compare(a.Path, b.Path) })
	if len(n.list) <= limit {
		return n.list
	}
	last := n.list[limit-1]
	last.Reason = fmt.Sprintf("as are %d more, which are not listed: %s", len(n.list)-limit, last.Reason)
	return append(n.list[:limit-1:limit-1], last)
}

// A ruleSet is one set of ignore rules as it applies in one folder. Rules are
// read only when they are asked, which is for a folder that holds something new.
type ruleSet struct {
	rules func() *ignore.Rules
	// covered says that the folder itself is ignored.
	covered func() bool
}

func never() bool { return false }

// newRuleSet starts at the top of a tree or repository, which is at dir.
func newRuleSet(dir string, excludes func() []byte) ruleSet {
	return ruleSet{covered: never, rules: sync.OnceValue(func() *ignore.Rules { return ignore.Globs(nil).With(dir, excludes()) })}
}

// ignores judges a path in the folder.
func (r ruleSet) ignores(path string) bool { return r.covered() || r.rules().Ignores(path) }

// into returns the ruleSet for a folder in this one.
func (r ruleSet) into(folder string) ruleSet {
	return ruleSet{rules: r.rules, covered: sync.OnceValue(func() bool { return r.ignores(folder) })}
}

// with adds the folder's own ignore file.
func (r ruleSet) with(folder string, content func() []byte) ruleSet {
	return ruleSet{covered: r.covered, rules: sync.OnceValue(func() *ignore.Rules { return r.rules().With(folder, content()) })}
}

// selector takes every path that was sent or is tracked, and each new one unless
// it is ignored now and either the user's own rules covered it or a tool's folder holds it.
type selector struct {
	tree  *Tree
	notes *notes
	// added lists what the command has added to git.
	added tree.Manifest
	// own are the user's rules as they were sent, and now are those that the
	// command has left. guessed is own with what ferry guesses for a plain folder.
	own, guessed, now ruleSet
	// inTool says that the folder is, or lies in, a new one of a tool's.
	inTool bool
	// out is set only for a capture.
	out *outRules
}

func (t *Tree) newSelector(notes *notes, added tree.Manifest) *selector {
	all := newRuleSet("", func() []byte { return t.excludes })
	own := newRuleSet("", func() []byte { return bytes.Replace(t.excludes, []byte(protocol.GuessedExcludes), nil, 1) })
	return &selector{tree: t, notes: notes, added: added, own: own, guessed: all, now: all}
}

func (s *selector) Select(folder *tree.Item) (tree.Selector, error) {
	here := s.enter(folder)
	if here.inTool && !s.inTool {
		s.noteTool(folder)
	}
	sent := s.tree.files.Cursor(folder.Path)
	for i := range folder.Items {
		item := &folder.Items[i]
		if sent.Find(item.Path).Exists() {
			item.Taken = true
			item.Note = noteSent
			continue
		}
		taken, note := here.judgeNew(item.Path)
		// Only its own ignore file, which is gone now, had hidden such a leftover.
		if taken && note == 0 && item.Note&noteLeftover != 0 && !item.IsFolder() && !lists(s.added, item.Path) {
			note = noteUncovered
		}
		if note == noteIgnored && here.wants(item.Path) || note&(noteHidden|noteUncovered) != 0 && here.out.covers(item.Path) {
			taken = true
			note = noteOutput
		}
		item.Taken = taken
		item.Note = item.Note&noteLeftover | note
	}
	return here, nil
}

func (s *selector) enter(folder *tree.Item) *selector {
	t, path := s.tree, folder.Path
	here := *s
	if i := slices.IndexFunc(t.Repos, func(r *Repo) bool { return r.Path == path }); i >= 0 {
		here.own = newRuleSet(path, t.sentRules(t.Repos[i].meta.Find("info/exclude")))
		here.guessed = here.own
		here.now = here.own
	} else if path != "" {
		here.own = s.own.into(path)
		here.guessed = s.guessed.into(path)
		here.now = s.now.into(path)
	}
	// An ignore file that an earlier command hid has not become the user's by travelling again.
	if file := t.files.Find(path + ".gitignore"); file.Mode.IsFile() && file.Flags&protocol.Hidden == 0 {
		here.own = here.own.with(path, t.sentRules(file))
		here.guessed = here.guessed.with(path, t.sentRules(file))
	}
	if folder.Child(".gitignore") != nil {
		here.now = here.now.with(path, func() []byte { return t.dir.ReadRules(path + ".gitignore") })
	}
	if path != "" && folder.Note&noteSent == 0 && !here.inTool {
		here.inTool = isToolFolder(folder)
	}
	return &here
}

// sentRules returns a function that reads an ignore file as it was sent.
func (t *Tree) sentRules(file tree.Version) func() []byte {
	return func() []byte {
		if !file.Mode.IsFile() {
			return nil
		}
		// Rules that cannot be read ignore nothing, which loses no work.
		_, content, _ := object.ReadAll(t.store, file.ID, tree.MaxRuleFile)
		return content
	}
}

// judgeNew decides on a path that was not sent, and gives the bits of its Note.
func (s *selector) judgeNew(path string) (taken bool, note uint8) {
	t, name := s.tree, tree.Base(path)
	switch {
	case slices.Contains(t.mountPoints, path), t.isScaffold(path), name == ".git" && t.hasRepo(tree.Parent(path)):
		return false, 0
	case name == ".git" && (s.inTool || s.own.covered()) && s.now.ignores(path):
		return false, 0
	case name == ".git":
		return false, noteRepository
	case name == ".pnpm-store":
		// pnpm puts its store in the project when the home is on another mount, as it is here.
		return false, noteIgnored
	case t.tracks(path):
		return true, 0
	}
	ignored := s.now.ignores(path)
	switch {
	case ignored && lists(s.added, path):
		t.forced.Store(true)
		return true, 0
	case ignored && (s.inTool || t.followsRules || s.own.ignores(path)) && !lists(t.owed, path):
		return false, noteIgnored
	case ignored:
		return true, noteHidden
	case !s.guessed.ignores(path) || lists(s.added, path):
		return true, 0
	case s.inTool && !lists(t.owed, path):
		return false, noteIgnored
	}
	return true, noteUncovered
}

// lists reports whether files has path, or anything in it.
func lists(files tree.Manifest, path string) bool {
	return files.Find(path).Exists() || strings.HasSuffix(path, "/") && len(files.Under(path)) > 0
}

// noteTool names a tool's folder in this one that stays out by no rule of the
// user's, or in spite of the command's. One that ignores itself is no news, nor
// is a hidden one where ferry has guessed.
func (s *selector) noteTool(folder *tree.Item) {
	switch name := tree.Base(folder.Path); {
	case folder.Note&noteUncovered != 0:
		s.notes.add(folder.Path, "a tool's folder, ignored by the rules that were sent, though no longer by the command's")
	case folder.Note&noteHidden == 0, folder.Note&noteLeftover != 0, s.now.covered():
	case !s.guessed.ignores(folder.Path) && isCache(folder):
		s.notes.add(folder.Path, "a tool's cache, ignored by a rule that the command added")
	case !s.guessed.ignores(folder.Path):
		folder.Note |= noteHiddenTool
	case name[0] != '.' && name[0] != '_':
		s.notes.add(folder.Path, "ignored where there is no repository, as tools make such folders")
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
