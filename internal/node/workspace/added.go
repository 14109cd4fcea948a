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
		path := repo.Path + ".git/index"
		var st unix.Stat_t
		if unix.Lstat(t.dir.Join(path), &st) != nil || tree.StatOf(&st) == repo.indexWritten {
			continue
		}
		root, err := t.openGit(repo)
		if err != nil {
			continue
		}
		data := readText(root, "index")
		_ = root.Close()
		// Ferry writes no version 4, in which a small index can spell out huge paths.
		if strings.HasPrefix(data, "DIRC\x00\x00\x00\x04") {
			continue
		}
		entries, _ := object.ParseIndex(data, t.store.Hash)
		sent := repo.index.Cursor("")
		for _, e := range entries {
			if e.Mode.IsBlob() && !sent.Find(e.Path).Exists() {
				added = append(added, tree.Entry{Path: repo.Path + e.Path, Version: tree.Version{Mode: e.Mode}})
			}
		}
	}
	added.Sort()
	return added
}

// noteWorktrees names each worktree of repo that the command added where the
// scan does not go. One that outlasts the sandbox keeps the workspace.
func (c *capture) noteWorktrees(repo *Repo, root *os.Root) {
	worktrees, _ := fs.ReadDir(noBlocking{root}, "worktrees")
	for _, worktree := range worktrees {
		place, ok := strings.CutSuffix(strings.TrimSpace(readText(root, "worktrees/"+worktree.Name()+"/gitdir")), "/.git")
		if !ok || len(place) > tree.MaxPath {
			continue
		}
		if !filepath.IsAbs(place) {
			place = filepath.Join(protocol.WorkspaceDir, c.Name, repo.Path, ".git/worktrees", worktree.Name(), place)
		}
		onNode := filepath.Clean(place)
		if rest, ok := strings.CutPrefix(onNode, protocol.WorkspaceDir+"/"); ok {
			onNode = filepath.Join(c.workspace.Root(), rest)
		}
		reason := fmt.Sprintf("of the worktree that the command added at %s, only commits come home", place)
		if strings.HasPrefix(onNode, c.workspace.Root()+"/") {
			path, inTree := strings.CutPrefix(onNode, c.Path()+"/")
			if folder := c.cache.Find(path + "/"); inTree && folder != nil && folder.Taken || !state.Exists(onNode) {
				continue
			}
			reason, c.incomplete = reason+"; its files are on the node at "+onNode, true
		}
		c.notes.add(repo.Path+".git/", reason)
	}
}
