package result

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/obeyed"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A guard decides which changes stay out of the checkout. Its cost depends on
// the changes alone.
type guard struct {
	*Tree
	rules *secret.Rules
	// lets reports whether the user has asked for a path by name or by --allow.
	lets func(path string) bool
	// landed has the paths that an earlier landing of this result has let in.
	landed map[string]bool
	// out has the globs of --out, and outputs the ignored files that they have let in.
	out     *ignore.Rules
	outputs map[string]bool
	// local has the files and folders at home that were withheld.
	local   map[string]bool
	ignored *ignorer
	// uncovered reports whether the result's own edits to ignore files end a path's being ignored.
	uncovered func(path string) bool
	// newFolders has the folders that the result adds.
	newFolders map[string]bool
	standIn    object.ID
	links      []link
	gitFolders gitFolders
	// hooksAround is set for a plain folder.
	hooksAround []string
	// isObeyed takes a full path.
	isObeyed func(string) bool
}

func (t *Tree) newGuard(dir *tree.Dir, rules *secret.Rules, lets func(string) bool) *guard {
	return &guard{
		Tree:       t,
		rules:      rules,
		lets:       lets,
		outputs:    map[string]bool{},
		local:      withheldNow(t.base.Withheld),
		ignored:    t.newIgnorer(dir),
		standIn:    t.base.Hash.Sum(object.Blob, []byte(protocol.StandIn)),
		links:      trustedLinks(t.base.Root),
		gitFolders: t.findGitFolders(),
	}
}

// withheldNow has the names of the withheld files and folders that are in the working tree.
func withheldNow(list []runs.Withheld) map[string]bool {
	names := map[string]bool{}
	for _, withheld := range list {
		if !withheld.Past {
			names[strings.TrimSuffix(withheld.Path, "/")] = true
		}
	}
	return names
}

// A link is a symlink in the checkout, and the path in it that it leads to.
type link struct{ name, target string }

// oftenLinked are protected names that projects point at a shared file or
// folder. The list is fixed, since a landing does not search the checkout.
var oftenLinked = []string{
	".envrc", ".ferry.toml", ".worktreeinclude", ".mcp.json", ".husky", ".githooks", ".agents", ".codex", ".cursor",
	".vscode", ".vscode/settings.json", ".vscode/tasks.json", ".claude", ".claude/settings.json", ".claude/hooks", ".claude/skills",
}

func trustedLinks(root string) (links []link) {
	for _, name := range oftenLinked {
		if _, err := os.Readlink(filepath.Join(root, name)); err != nil {
			continue
		}
		if full, err := filepath.EvalSymlinks(filepath.Join(root, name)); err == nil {
			if target, inside := strings.CutPrefix(full, root+"/"); inside {
				links = append(links, link{name, target})
			}
		}
	}
	return links
}

// hooksAround returns the full paths of the hooks of a repository that holds
// folder, and of their own folder, with symlinks resolved.
func hooksAround(ctx context.Context, folder string) (paths []string) {
	hooks, err := git.At(folder).Line(ctx, "", "rev-parse", "--path-format=absolute", "--git-path", "hooks")
	if err != nil {
		return nil
	}
	for _, name := range state.Names(hooks) {
		if target, err := filepath.EvalSymlinks(filepath.Join(hooks, name)); err == nil {
			paths = append(paths, target)
		}
	}
	return append(paths, filepath.Clean(hooks)+"/")
}

// within reports whether path is, or lies in, one of names, which end in no slash.
func within(path string, names map[string]bool) bool {
	for ; path != ""; path = tree.Parent(path) {
		if names[strings.TrimSuffix(path, "/")] {
			return true
		}
	}
	return false
}

// An objection is why a change stays out. The zero objection is none.
type objection struct {
	kind   protocol.NoteKind
	reason string
}

func (o objection) exists() bool { return o.kind != "" }

func (o objection) noteOn(path string) protocol.Note {
	return protocol.Note{Path: path, Reason: o.reason, Kind: o.kind}
}

func protected(why string) objection { return objection{protocol.Protected, "protected: " + why} }

// never says why a change can never reach the user's repository, even if the user names it.
func (g *guard) never(c tree.Change) objection {
	switch {
	case landing.CheckPath(c.Path) != nil:
		return objection{protocol.Forbidden, "it could lead into a .git"}
	case within(c.Path, g.local):
		return objection{protocol.Forbidden, "the file here was withheld, and is never overwritten"}
	case c.New.ID == g.standIn:
		return objection{protocol.Forbidden, "it is the stand-in for a withheld secret"}
	}
	return objection{}
}

// judge says why a change does not land now.
func (g *guard) judge(c tree.Change) objection {
	if o := g.never(c); o.exists() || g.landed[c.Path] {
		return o
	}
	if !c.Old.Exists() {
		if o := g.judgeNew(c); o.exists() {
			return o
		}
	}
	if g.lets(c.Path) || c.Old.Mode == object.Folder || c.New.Mode == object.Folder {
		return objection{}
	}
	if why, isProtected := g.rules.Protected(c.Path); isProtected {
		return protected(why)
	}
	if g.steersGit(c) {
		return protected("git would take its folder for a repository, and obey it")
	}
	for _, link := range g.links {
		if rest, ok := strings.CutPrefix(c.Path, link.target); ok && (rest == "" || rest[0] == '/') {
			if why, isProtected := g.rules.Protected(link.name + rest); isProtected {
				return protected(why + ", as " + link.name + rest)
			}
		}
	}
	isAboveHook := slices.ContainsFunc(g.base.Hooks, func(hook string) bool { return covers(c.Path+"/", hook) })
	if isAboveHook || landing.IsHook(g.base.Hooks, c.Path) || landing.IsHook(g.hooksAround, g.base.Root+"/"+c.Path) {
		return protected("git or ferry runs or obeys it")
	}
	if g.isObeyed(filepath.Join(g.base.Root, c.Path)) {
		return protected(obeyed.Why)
	}
	return objection{}
}

// judgeNew says why ignore rules keep a new path from landing.
func (g *guard) judgeNew(c tree.Change) objection {
	ignored := g.ignored.ignores(c.Path) && !g.tracks(c.Path)
	skipped := slices.ContainsFunc(g.base.Skipped, func(n protocol.Note) bool { return covers(n.Path, c.Path) })
	switch {
	case (ignored || c.New.Flags&protocol.Hidden != 0) && !skipped && g.isOutput(c.Path):
		g.outputs[c.Path] = true
		return objection{}
	case (ignored || skipped) && c.New.Mode != object.Folder && state.Exists(filepath.Join(g.base.Root, c.Path)):
		return objection{protocol.Forbidden, "the file here is ignored, and is never overwritten"}
	case g.letsNew(c.Path):
		return objection{}
	case skipped, ignored && !g.uncovered(c.Path):
		return objection{protocol.Ignored, "git ignores it here"}
	case c.New.Flags&protocol.Hidden != 0:
		return objection{protocol.Ignored, "git ignores it by a rule that the command added"}
	case c.New.Flags&protocol.Leftover != 0:
		return objection{protocol.Ignored, "git ignores it no longer, but an earlier command left it"}
	}
	return objection{}
}

// letsNew reports whether the user has asked for a new path, or for a new folder that holds it.
func (g *guard) letsNew(path string) bool {
	for folder := tree.Parent(path); g.newFolders[folder]; folder = tree.Parent(folder) {
		// Without its slash, a folder does not count for having landed in part.
		if g.lets(strings.TrimSuffix(folder, "/")) {
			return true
		}
	}
	return g.lets(path)
}

// tracks reports whether an index as it was sent expects a file at path, or in
// that folder. No ignore rule applies to one, though it was deleted here.
func (t *Tree) tracks(path string) bool {
	if t.base.Load() != nil {
		return false
	}
	expected := func(e tree.Entry) bool { return e.Mode.IsBlob() && object.IndexFlags(e.Flags)&object.SkipWorktree == 0 }
	for i, repo := range t.base.Repos {
		rest, inside := strings.CutPrefix(path, repo.Path)
		if !inside {
			continue
		}
		index := t.base.Indexes[i]
		if expected(tree.Entry{Version: index.Find(rest)}) ||
			strings.HasSuffix(rest, "/") && slices.ContainsFunc(index.Under(rest), expected) {
			return true
		}
	}
	return false
}

// covers reports whether path is name, or lies in it if that is a folder. Letter
// case does not count, as on some file systems.
func covers(name, path string) bool {
	if strings.HasSuffix(name, "/") && len(path) > len(name) {
		path = path[:len(name)]
	}
	return strings.EqualFold(name, path)
}

// split returns the changes that may land, and a note for each of the others.
func (g *guard) split(changes []tree.Change) (kept []tree.Change, out []protocol.Note, err error) {
	g.uncovered = g.uncoveredBy(changes)
	g.newFolders = map[string]bool{}
	objections := map[string]objection{}
	for _, c := range changes {
		if c.New.Mode == object.Folder && !c.Old.Exists() {
			g.newFolders[c.Path] = true
		}
		if o := g.judge(c); o.exists() {
			objections[c.Path] = o
		} else {
			kept = append(kept, c)
		}
	}
	links, err := landing.EscapingLinks(g.base.Root, kept, blobs{g.content()})
	for _, path := range links {
		if !g.lets(path) {
			objections[path] = protected("a symlink that points outside the checkout, or into a .git")
		}
	}
	// What stays out takes with it the new folders that were only for it, and
	// the removal of those that hold it.
	needed, emptied := map[string]bool{}, map[string]bool{}
	kept = kept[:0]
	for _, c := range slices.Backward(changes) {
		o := objections[c.Path]
		if c.New.Mode == object.Folder && needed[c.Path] {
			o = objection{} // the user has asked for a file in it
		}
		if o.exists() && (c.New.Mode != object.Folder || !emptied[c.Path]) {
			out = append(out, o.noteOn(c.Path))
		}
		if o.exists() || emptied[c.Path] && (!c.New.Exists() || !needed[c.Path]) {
			emptied[tree.Parent(c.Path)] = true
		} else {
			kept = append(kept, c)
			needed[tree.Parent(c.Path)] = true
		}
	}
	slices.Reverse(kept)
	slices.Reverse(out)
	return kept, out, err
}
