package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A command can leave work in a .git that is in no file and in no new commit.

// maxStagedOnly bounds the bytes that one capture takes out of an index.
const maxStagedOnly = 64 << 20

// noteGitOnly names such work in repo. result has the content that comes home anyway.
func (c *capture) noteGitOnly(repo *Repo, result *object.Store) {
	if !c.hasGitFolder(repo) {
		return
	}
	root, err := c.openGit(repo)
	if err != nil {
		return // the search for commits has named it
	}
	defer root.Close()
	c.noteBareRefs(repo, root)
	c.keepStagedOnly(repo, root, result)
}

// noteBareRefs names each branch and tag that the command made at a commit which was sent.
// Ferry sends the refs packed, but for the current branch.
func (c *capture) noteBareRefs(repo *Repo, root *os.Root) {
	sent, release := c.sentHistory(repo)
	defer release()
	packed := map[string]bool{}
	for name := range strings.FieldsSeq(readText(root, "packed-refs")) {
		packed[name] = true
	}
	for _, ref := range readRefs(root) {
		kind, name, _ := strings.Cut(ref.Name, "/")
		word := map[string]string{"heads": "branch", "tags": "tag"}[kind]
		wasSent := repo.meta.Find("refs/"+ref.Name).Exists() || packed["refs/"+ref.Name]
		if word == "" || wasSent || ref.ID.Hash() != c.store.Hash || !sent.Has(ref.ID) {
			continue
		}
		why := fmt.Sprintf("the %s %.100s has no new commit, so it is not made here; it stands at %.10s", word, name, ref.ID)
		c.notes.add(repo.Path+".git/", why)
	}
}

// keepStagedOnly keeps what the command has staged for a path whose file is gone or as
// it was sent, as after `git apply --cached`. A later version in the file supersedes a staged one.
func (c *capture) keepStagedOnly(repo *Repo, root *os.Root, result *object.Store) {
	entries := c.changedIndex(repo)
	if len(entries) == 0 {
		return
	}
	objects, err := root.OpenRoot("objects")
	if err != nil {
		return // nothing new can be staged
	}
	own := object.OpenForeign(objects, c.store.Hash, result.Dir())
	defer own.Close()
	room := int64(maxStagedOnly)
	sent := repo.index.Cursor("")
	for _, e := range entries {
		path := repo.Path + e.Path
		if !e.Mode.IsFile() || e.Flags&(object.StageMask|object.IntentToAdd) != 0 || sent.Find(e.Path).ID == e.ID {
			continue
		}
		if c.fileSupersedes(path, e) || result.Has(e.ID) || c.carry.after.Has(e.ID) || !own.Has(e.ID) {
			continue
		}
		const why = "the command staged a version that is in no file or commit"
		_, content, err := object.ReadAll(own, e.ID, room)
		if err == nil {
			room -= int64(len(content))
			err = c.keepBytes(path, why, content)
		}
		if err != nil {
			c.notes.add(path, fmt.Sprintf("%s; it is on the node, in %s", why, c.dir.Join(repo.Path+".git")))
			c.incomplete = true
		}
	}
}

// fileSupersedes reports whether the file at path has changed, or is the one that was staged.
// Git may have converted its line endings, so the size that git recorded counts too.
func (c *capture) fileSupersedes(path string, staged object.IndexEntry) bool {
	file := c.cache.Find(path)
	if file == nil {
		return false
	}
	return file.ID != c.files.Find(path).ID || file.ID == staged.ID || uint32(file.Stat.Size) == staged.Stat.Size && file.Stat.Size > 0
}

// stagedFolder is in the workspace's own folder, and in the archive.
const stagedFolder = ".staged"

// keepBytes keeps content as .staged/TREE/PATH. It passes through the workspace's own folder,
// where it stays if it does not fit in the archive.
func (c *capture) keepBytes(path, why string, content []byte) error {
	if err := tree.CheckPath(path); err != nil {
		return err
	}
	s := stray{path: path, why: why, top: c.workspace.Dir, name: stagedFolder + "/" + c.Name + "/" + path}
	place := filepath.Join(s.top, s.name)
	if err := os.MkdirAll(filepath.Dir(place), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(place, content, 0o600); err != nil {
		return err
	}
	c.keep(s)
	if c.incomplete {
		return nil
	}
	return state.RemoveAll(filepath.Join(s.top, stagedFolder))
}
