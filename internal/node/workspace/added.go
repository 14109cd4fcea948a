package workspace

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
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
