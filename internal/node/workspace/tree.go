package workspace

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// A Tree is one of a workspace's trees, with the snapshot that it was given.
type Tree struct {
	Name  string
	Keys  protocol.Keys
	Repos []*Repo

	workspace *Workspace
	store     *store.Store
	files     tree.Manifest
	excludes  []byte
	dir       *tree.Dir
	cache     *tree.Item
	lent      *object.Store
	started   int64

	mu      sync.Mutex
	pending map[object.ID][]pendingFile
	// leftovers says that an earlier run left things that were in no result.
	leftovers bool
}

// A Repo is a git repository in a Tree.
type Repo struct {
	protocol.Repo
	Store *store.History

	index, meta tree.Manifest
}

// AddTree adds the tree that spec describes. It touches no file of the tree.
func (w *Workspace) AddTree(spec protocol.Tree, from *store.Store) (*Tree, error) {
	if tree.CheckPath(spec.Name) != nil || strings.Contains(spec.Name, "/") {
		return nil, fmt.Errorf("%q is no name for a tree", spec.Name)
	}
	t := &Tree{
		Name: spec.Name, Keys: protocol.Keys{Files: spec.Files.Key, Indexes: map[string]tree.Key{}},
		workspace: w, store: from, excludes: spec.Excludes, cache: new(tree.Item),
	}
	w.Trees = append(w.Trees, t)
	for _, spec := range spec.Repos {
		meta, err := tree.ParsePatch(string(spec.Meta), math.MaxInt)
		if err != nil {
			return nil, err
		}
		repo := &Repo{Repo: spec, meta: tree.Manifest(meta)}
		if repo.Store, err = from.History(spec.History); err != nil {
			return nil, err
		}
		t.Repos, t.Keys.Indexes[spec.Path] = append(t.Repos, repo), spec.Index.Key
		for _, e := range meta {
			t.Keys.Meta = append(t.Keys.Meta, e.ID)
		}
	}
	var group errgroup.Group
	for _, repo := range t.Repos {
		group.Go(func() (err error) {
			repo.index, err = repo.Index.Resolve(from.Shelf)
			return err
		})
	}
	group.Go(func() (err error) {
		t.files, err = spec.Files.Resolve(from.Shelf)
		return err
	})
	group.Go(func() (err error) {
		if w.ledger.Idle {
			t.cache = tree.LoadCache(t.cachePath())
		}
		t.lent, err = object.OpenStore(t.LentDir(), from.Hash)
		return err
	})
	return t, group.Wait()
}

func (t *Tree) path() string { return filepath.Join(t.workspace.Root(), t.Name) }

// LentDir is the folder that the sandbox must show at protocol.LentDir.
func (t *Tree) LentDir() string { return filepath.Join(t.workspace.Dir, "lent", t.Name) }

func (t *Tree) cachePath() string { return filepath.Join(t.workspace.Dir, "stat-"+t.Name) }

func (t *Tree) saveCache() error { return tree.SaveCache(t.cachePath(), t.cache, time.Time{}) }

func (t *Tree) close() {
	if t.dir != nil {
		t.dir.Close()
	}
	if t.lent != nil {
		t.lent.Close()
	}
}

func changeTime(path string) (int64, error) {
	var st unix.Stat_t
	err := unix.Stat(path, &st)
	return st.Ctim.Nano(), err
}
