package source

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// A coverSet is what keeps files home at one moment, under one set of rules. No Cover in it has a Run.
type coverSet map[runs.Cover]bool

// holds reports whether the set keeps at home everything that cover does.
func (s coverSet) holds(cover runs.Cover) bool {
	cover.Run = ""
	for cover.Kind == runs.Ignored && cover.Path != "" && !s[cover] {
		cover.Path = tree.Parent(cover.Path)
	}
	return s[cover]
}

// coverViews has a coverSet for each way in which a folder can travel.
type coverViews struct {
	// alone is for the folder as a tree of its own, and within for it as part of a repository.
	alone, within coverSet
}

// surveyCovers finds what keeps the files under root home now.
func surveyCovers(ctx context.Context, root string) (views coverViews, err error) {
	checkout, err := Find(ctx, root)
	if err != nil {
		return views, err
	}
	if views.alone, err = walkCovers(ctx, root, root); err != nil || checkout.Subfolder == "" {
		return views, err
	}
	views.within, err = walkCovers(ctx, checkout.Root, root)
	return views, err
}

// A coverWalk reads ignore files as a snapshot does, and enters no folder that they cover.
type coverWalk struct {
	dir *tree.Dir
	// only is the folder of dir to look into.
	only  string
	found coverSet
}

func walkCovers(ctx context.Context, top, root string) (coverSet, error) {
	dir, err := tree.OpenDir(top)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	w := coverWalk{dir: dir, found: coverSet{}}
	w.only, _ = paths.Below(top, root+"/")
	excludes := plainFolding(top).Header()
	if len(dir.ReadRules(".gitignore")) == 0 {
		excludes = append(excludes, protocol.GuessedExcludes...)
	}
	return w.found, w.walk(ctx, "", ignore.Globs(nil).With("", excludes))
}

func (w *coverWalk) walk(ctx context.Context, folder string, rules *ignore.Rules) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, _ := os.ReadDir(w.dir.Join(folder)) // what cannot be listed does not travel either
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".git" }) {
		// A repository that git cannot use travels as plain files.
		if found, _ := git.Discover(ctx, w.dir.Join(folder)); found != nil && found.Root == w.dir.Join(folder) {
			var err error
			if rules, err = w.enterRepo(ctx, found, folder); err != nil {
				return err
			}
		}
	}
	rules = rules.With(folder, w.dir.ReadRules(folder+".gitignore"))
	for _, entry := range entries {
		path := folder + nameAsPath(entry)
		leadsToOnly := entry.IsDir() && strings.HasPrefix(w.only, path)
		if entry.Name() == ".git" || !strings.HasPrefix(path, w.only) && !leadsToOnly {
			continue
		}
		if entry.Type() == fs.ModeSymlink {
			w.noteLink(path)
		}
		if rules.Ignores(path) {
			w.found[runs.Cover{Path: w.full(path), Kind: runs.Ignored}] = true
		} else if entry.IsDir() {
			if err := w.walk(ctx, path, rules); err != nil {
				return err
			}
		}
	}
	return nil
}

// enterRepo notes what git-crypt covers in a repository, and returns the ignore rules that it starts with.
func (w *coverWalk) enterRepo(ctx context.Context, found *git.Repo, folder string) (*ignore.Rules, error) {
	config, err := found.Config(ctx)
	if err != nil {
		return nil, err
	}
	if unlocked(config) {
		paths, err := decrypted(ctx, found.Runner)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			w.found[runs.Cover{Path: w.full(folder + path), Kind: runs.Encrypted}] = true
		}
	}
	r := repo{Repo: found, config: config}
	return ignore.Globs(nil).With(folder, r.readExcludes(ctx)), nil
}

// noteLink counts every symlink as a cover, since only a later run's rules decide whether its name is a secret's.
func (w *coverWalk) noteLink(path string) {
	target, err := filepath.EvalSymlinks(w.dir.Join(path))
	if _, inTree := paths.Below(w.dir.Path, target); err == nil && inTree {
		w.found[runs.Cover{Path: target, Kind: runs.Linked, Link: w.full(path)}] = true
	}
}

// full keeps the slash that ends a folder's path.
func (w *coverWalk) full(path string) string { return strings.TrimSuffix(w.dir.Path, "/") + "/" + path }

func nameAsPath(entry fs.DirEntry) string {
	if entry.IsDir() {
		return entry.Name() + "/"
	}
	return entry.Name()
}

// mayUncover reports whether changes to the tree of base could take a cover away.
// It goes by names alone, since a false alarm costs only a survey.
func mayUncover(ctx context.Context, base *runs.Snapshot, changes []tree.Change) bool {
	names := map[string]bool{}
	for _, c := range changes {
		if c.Old.Mode == object.Symlink {
			return true
		}
		names[strings.ToLower(filepath.Base(c.Path))] = true
	}
	if names[".gitignore"] || names[".gitattributes"] {
		return true
	}
	tops := []string{""}
	for _, nested := range base.Repos {
		if nested.Path != "" {
			tops = append(tops, nested.Path)
		}
	}
	for _, top := range tops {
		if !slices.ContainsFunc(changes, func(c tree.Change) bool { return strings.HasPrefix(c.Path, top) }) {
			continue
		}
		for _, file := range namedRuleFiles(ctx, filepath.Join(base.Root, top)) {
			real, _ := filepath.EvalSymlinks(file) // one that is not there has only its own name
			if names[strings.ToLower(filepath.Base(file))] || names[strings.ToLower(filepath.Base(real))] {
				return true
			}
		}
	}
	return false
}

// namedRuleFiles lists the other files from which git, started in top, may take ignore rules or attributes.
func namedRuleFiles(ctx context.Context, top string) []string {
	r := git.Repo{Runner: git.At(top), Root: top}
	config, _ := r.Config(ctx) // a git that cannot read its config obeys none of it
	files := []string{top + "/.git/info/exclude", top + "/.git/info/attributes", defaultUserFile("ignore"), defaultUserFile("attributes")}
	for _, s := range config {
		section, _, name := splitKey(s.Key)
		includes := strings.HasPrefix(section, "include") && name == "path"
		if includes || s.Key == "core.excludesfile" || s.Key == "core.attributesfile" {
			s.Value = strings.TrimPrefix(s.Value, ":(optional)")
			files = append(files, r.Path(ctx, git.Config{s}, s.Key))
		}
	}
	return files
}
