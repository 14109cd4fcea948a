package result

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// Git takes any folder with a HEAD, objects and refs for a repository, whatever
// its name, and a shell prompt that enters it runs what its config says. So a
// new HEAD is protected, and so is what git would obey beside any HEAD.

// ObeyedByGit lists the names in such a folder that can make git run a program.
func ObeyedByGit() []string { return []string{"config", "config.worktree", "commondir", "hooks"} }

// gitFolders remembers, by path, whether a folder has a HEAD here or in the result.
type gitFolders map[string]bool

func (t *Tree) findGitFolders() gitFolders {
	folders := gitFolders{}
	for _, c := range t.Changes {
		if t.isHead(c) {
			folders[tree.Parent(c.Path)] = true
		}
	}
	return folders
}

func (t *Tree) isHead(c tree.Change) bool {
	if !c.New.Mode.IsBlob() || !strings.EqualFold(tree.Base(c.Path), "HEAD") {
		return false
	}
	content, err := t.content().Open(c.New.ID)
	if err != nil {
		return true
	}
	defer content.Close()
	start := make([]byte, 2*object.SHA1.Size())
	n, _ := io.ReadFull(content, start)
	_, notID := object.ParseID(string(start[:n]))
	return c.New.Mode == object.Symlink || notID == nil || strings.HasPrefix(string(start[:n]), "ref:")
}

// steersGit reports whether a change makes a folder a repository, or alters what git obeys in one.
func (g *guard) steersGit(c tree.Change) bool {
	if !c.New.Exists() {
		return false
	}
	for path := c.Path; path != ""; path = tree.Parent(path) {
		if !slices.Contains(ObeyedByGit(), strings.ToLower(tree.Base(path))) {
			continue
		}
		folder := tree.Parent(path)
		if _, known := g.gitFolders[folder]; !known {
			info, err := os.Lstat(filepath.Join(g.base.Root, folder, "HEAD"))
			g.gitFolders[folder] = err == nil && !info.IsDir()
		}
		if g.gitFolders[folder] {
			return true
		}
	}
	return g.isHead(c)
}
