package result

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// storedForms lists the changes in repository i that came back as git stores
// them, not as its filter would write them. The raw bytes of a filtered file are
// in no repository, and its stored form is.
func (t *Tree) storedForms(ctx context.Context, i int, changes []tree.Change) (paths []string) {
	repo := &t.base.Repos[i]
	var suspects []tree.Change
	var names []string
	for _, c := range changes {
		if !strings.HasPrefix(c.Path, repo.Path) || !c.New.Mode.IsFile() || c.New.Size == 0 {
			continue
		}
		if c.Old.Flags&protocol.Filtered != 0 || looksStored(t.objects, c.New) && !looksStored(t.content(), c.Old) {
			suspects = append(suspects, c)
			names = append(names, c.New.ID.String())
		}
	}
	known, _ := t.base.Git(repo).Describe(ctx, names)
	var committed map[object.ID]bool
	for j, blob := range known {
		if blob.ID.IsZero() {
			continue
		}
		if committed == nil {
			committed = map[object.ID]bool{}
			t.walk(t.Refs, committed, true)
		}
		path := suspects[j].Path[len(repo.Path):]
		// The command's own commits hold raw bytes, and an earlier landing may have imported them.
		if committed[blob.ID] && t.base.Load() == nil && t.base.Indexes[i].Find(path).ID != blob.ID {
			continue
		}
		paths = append(paths, path)
	}
	if len(paths) > 0 {
		filters, err := t.base.Git(repo).Attributes(ctx, paths, "filter")
		for j := range slices.Backward(paths) {
			if paths[j] = repo.Path + paths[j]; err == nil && filters[j][0] == "" {
				paths = slices.Delete(paths, j, j+1)
			}
		}
	}
	return paths
}

// looksStored knows the stored forms of Git LFS and git-crypt. It is for paths
// that were not sent, which nothing marks as filtered.
func looksStored(source object.Source, version tree.Version) bool {
	const lfs, crypt = "version https://git-lfs", "\x00GITCRYPT\x00"
	if !version.Mode.IsFile() || version.Size < int64(len(lfs)) {
		return false
	}
	r, err := source.Open(version.ID)
	if err != nil {
		return false
	}
	defer r.Close()
	start, _ := io.ReadAll(io.LimitReader(r, int64(len(lfs))))
	return string(start) == lfs || strings.HasPrefix(string(start), crypt)
}
