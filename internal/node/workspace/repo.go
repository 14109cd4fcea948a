package workspace

import (
	"errors"
	"io"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// writeRepo writes a .git folder anew. Clear has removed the last one.
func (t *Tree) writeRepo(repo *Repo) error {
	out := gitFolder{tree: t, path: repo.Path + ".git/", made: map[string]bool{}}
	for _, folder := range []string{"hooks/", "objects/pack/", "refs/heads/", "refs/tags/"} {
		out.mkdirAll(folder)
	}
	for _, e := range repo.meta {
		out.write(e.Path, e.Mode, t.copyOf(e.ID))
	}
	lent := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(protocol.LentDir(t.Name)) + `"`
	out.write("objects/info/alternates", object.File, literal([]byte(t.HistoryDir(repo)+"\n"+lent+"\n")))
	for _, id := range repo.Withheld {
		out.write("objects/"+object.LoosePath(id), object.File, func(w io.Writer) error {
			return object.WriteLoose(w, object.Blob, int64(len(protocol.StandIn)), strings.NewReader(protocol.StandIn))
		})
	}
	repo.indexWritten = out.write("index", object.File, literal(t.encodeIndex(repo)))
	if repo.Partial {
		return errors.Join(out.err, repo.Store.MarkPartial())
	}
	return out.err
}

func literal(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

// gitFolder writes files until the first error.
type gitFolder struct {
	tree *Tree
	path string
	made map[string]bool
	err  error
}

func (g *gitFolder) mkdirAll(folder string) {
	if g.made[folder] {
		return
	}
	if g.made[folder] = true; folder != "" {
		g.mkdirAll(tree.Parent(folder))
	}
	if g.err == nil {
		g.err = g.tree.workspace.mkdir(g.tree.dir.Join(g.path + folder))
	}
}

func (g *gitFolder) write(path string, mode object.Mode, content func(io.Writer) error) (stat tree.Stat) {
	if g.err == nil {
		g.err = tree.CheckPath(path)
	}
	if g.mkdirAll(tree.Parent(path)); g.err == nil {
		stat, g.err = g.tree.create(g.path+path, mode, content)
	}
	return stat
}

// encodeIndex gives each entry that is clean at home the status of its file
// here, so that git inside reads no file to find that out again. The others
// keep only their size, and git compares them as it would at home.
func (t *Tree) encodeIndex(repo *Repo) []byte {
	out := object.NewIndexWriter(t.store.Hash, len(repo.index))
	inside, rest := t.workspace.Identity.Inside, repo.index
	add := func(item *tree.Item) {
		e := &rest[0]
		entry := object.IndexEntry{Path: protocol.PathInIndex(e), Mode: e.Mode, ID: e.ID, Flags: object.IndexFlags(e.Flags)}
		if entry.Stat.Size = uint32(e.Size); item != nil && e.Flags&protocol.IndexClean != 0 {
			const second = 1e9
			entry.Stat = object.IndexStat{
				CtimeSec: uint32(item.Stat.Ctime / second), CtimeNsec: uint32(item.Stat.Ctime % second),
				MtimeSec: uint32(item.Stat.Mtime / second), MtimeNsec: uint32(item.Stat.Mtime % second),
				Ino: uint32(item.Stat.Ino), UID: uint32(inside.UID), GID: uint32(inside.GID), Size: uint32(item.Stat.Size),
			}
		}
		out.Add(entry)
		rest = rest[1:]
	}
	if folder := t.cache.Find(repo.Path); folder != nil {
		for item := range folder.All() {
			path := item.Path[len(repo.Path):]
			for len(rest) > 0 && rest[0].Path < path {
				add(nil)
			}
			if len(rest) > 0 && rest[0].Path == path {
				add(item)
			}
		}
	}
	for len(rest) > 0 {
		add(nil)
	}
	return out.Bytes()
}
