package result

import (
	"io"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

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

// isHead reports whether a change writes a HEAD that git would accept.
func (t *Tree) isHead(c tree.Change) bool {
	if !c.New.Mode.IsBlob() || !landing.IsNamedHead(c.Path) {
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
	return c.New.Exists() && (landing.IsObeyedBesideHead(c.Path, g.hasHead) || g.isHead(c))
}

func (g *guard) hasHead(folder string) bool {
	if _, known := g.gitFolders[folder]; !known {
		g.gitFolders[folder] = landing.HasHead(filepath.Join(g.base.Root, folder))
	}
	return g.gitFolders[folder]
}
