package workspace

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// addedToGit lists the files that the command put in an index. One that is
// ignored is work all the same: after `git mv` to an ignored path, the result
// would otherwise show only a deletion.
func (t *Tree) addedToGit() (added tree.Manifest) {
	for _, repo := range t.Repos {
		sent := repo.index.Cursor("")
		for _, e := range t.changedIndex(repo) {
			if e.Mode.IsBlob() && !sent.Find(e.Path).Exists() {
				added = append(added, tree.Entry{Path: repo.Path + e.Path, Version: tree.Version{Mode: e.Mode}})
			}
		}
	}
	added.Sort()
	return added
}

// changedIndex returns the entries of repo's index, or none if that is as ferry wrote it or cannot be read.
func (t *Tree) changedIndex(repo *Repo) []object.IndexEntry {
	var st unix.Stat_t
	if unix.Lstat(t.dir.Join(repo.Path+".git/index"), &st) != nil || tree.StatOf(&st) == repo.indexWritten {
		return nil
	}
	root, err := t.openGit(repo)
	if err != nil {
		return nil
	}
	defer root.Close()
	data := readText(root, "index")
	// Ferry writes no version 4, in which a small index can spell out huge paths.
	if strings.HasPrefix(data, "DIRC\x00\x00\x00\x04") {
		return nil
	}
	entries, _ := object.ParseIndex(data, t.store.Hash)
	return entries
}

// addedWorktrees lists the places, as the command sees them, of the worktrees that it added to repo.
func (c *capture) addedWorktrees(repo *Repo, root *os.Root) (places []string) {
	worktrees, _ := fs.ReadDir(noBlocking{root}, "worktrees")
	for _, worktree := range worktrees {
		place, ok := strings.CutSuffix(strings.TrimSpace(readText(root, "worktrees/"+worktree.Name()+"/gitdir")), "/.git")
		if !ok || len(place) > tree.MaxPath {
			continue
		}
		if !filepath.IsAbs(place) {
			place = filepath.Join(protocol.WorkspaceDir, c.Name, repo.Path, ".git/worktrees", worktree.Name(), place)
		}
		places = append(places, filepath.Clean(place))
	}
	return places
}

// worktreePlaces lists where on the node the added worktrees lie that outlast the sandbox.
func (c *capture) worktreePlaces() (places []string) {
	for _, repo := range c.Repos {
		root, err := c.openGit(repo)
		if err != nil {
			continue
		}
		for _, place := range c.addedWorktrees(repo, root) {
			if name, ok := strings.CutPrefix(place, protocol.WorkspaceDir+"/"); ok {
				places = append(places, filepath.Join(c.workspace.Root(), name))
			}
		}
		_ = root.Close()
	}
	return places
}

// noteWorktrees names each worktree of repo that the command added where the
// scan does not go, and keeps one that outlasts the sandbox.
func (c *capture) noteWorktrees(repo *Repo, root *os.Root) {
	for _, place := range c.addedWorktrees(repo, root) {
		why := fmt.Sprintf("of the worktree that the command added at %s, only commits come home", place)
		name, outlasts := strings.CutPrefix(place, protocol.WorkspaceDir+"/")
		if !outlasts {
			c.notes.add(repo.Path+".git/", why)
			continue
		}
		path, inTree := strings.CutPrefix(name, c.Name+"/")
		folder := c.cache.Find(path + "/")
		scanned := inTree && folder != nil && folder.Listed
		if !scanned && state.Exists(filepath.Join(c.workspace.Root(), name)) {
			c.keep(stray{path: repo.Path + ".git/", why: why, top: c.workspace.Root(), name: name, isCheckout: true})
		}
	}
}
