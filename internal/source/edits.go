package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// gitStores opens the object folders of the user's repositories, each on first use.
type gitStores struct {
	mu     sync.Mutex
	opened map[string]*object.Store
}

// of returns the objects of the repository at path, which runner is in, or nil.
func (g *gitStores) of(path string, runner git.Runner, own *object.Store) *object.Store {
	g.mu.Lock()
	defer g.mu.Unlock()
	if store := g.opened[path]; store != nil {
		return store
	}
	dir, err := runner.Line(context.Background(), "", "rev-parse", "--path-format=absolute", "--git-path", "objects")
	if err != nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	if g.opened == nil {
		g.opened = map[string]*object.Store{}
	}
	g.opened[path] = object.OpenForeign(root, own.Hash(), own.Dir())
	return g.opened[path]
}

func (g *gitStores) close() {
	for _, store := range g.opened {
		store.Close()
	}
	g.opened = nil
}

// Holding implements object.Holder. As with Open, the id must never come from a node unchecked.
func (s *Snapshot) Holding(id object.ID) *object.Store {
	if s.snapshotStore.Blobs.Has(id) {
		return s.snapshotStore.Blobs
	}
	for i := range s.Repos {
		if store := s.gitStores.of(s.Repos[i].Path, s.Git(&s.Repos[i]), s.snapshotStore.Blobs); store != nil && store.Has(id) {
			return store
		}
	}
	return nil
}

// storeAsEdit reports whether it could store a large file as an edit of the last snapshot's version, or else of git's.
func (t *builder) storeAsEdit(f *file) bool {
	blobs := t.snapshotStore.Blobs
	if f.Stat.Size < object.Large || blobs.Has(f.ID) {
		return false
	}
	var bases []object.ID
	if last := t.lastFiles().Find(f.Path); protocol.IsLarge(last) {
		bases = append(bases, last.ID)
	}
	// What git has of a filtered file is no version of it.
	if f.entry != nil && f.Mark&markFiltered == 0 {
		bases = append(bases, f.entry.ID)
	}
	for _, base := range slices.Compact(bases) {
		from := blobs
		if !from.Has(base) && f.repo != nil && !f.repo.foreign {
			from = t.gitStores.of(f.repo.path, f.repo.Runner, blobs)
		}
		content, err := t.dir.Open(f.Path)
		if err != nil {
			return false
		}
		stored := from != nil && blobs.AddEdited(object.Edit{ID: f.ID, Base: base, Size: f.Stat.Size}, content, from) == nil
		content.Close()
		if stored {
			return true
		}
	}
	return false
}

// lastFiles returns the files of the checkout's last snapshot, or none.
func (t *builder) lastFiles() tree.Manifest {
	t.last.once.Do(func() {
		if last, err := state.Load[runs.Snapshot](t.checkoutState.LastSnapshot()); err == nil {
			t.last.files, _ = t.snapshotStore.Manifests.Get(last.Files) // without them, a file is stored whole
		}
	})
	return t.last.files
}

type lastFiles struct {
	once  sync.Once
	files tree.Manifest
}

// similar names the earlier versions of large files that a node may have, whose last snapshot had the files known.
func (s *Snapshot) similar(known tree.Key) (list []protocol.Similar) {
	before := sync.OnceValue(func() tree.Manifest {
		if known == s.Files {
			return nil
		}
		files, _ := s.snapshotStore.Manifests.Get(known) // without them, fewer versions are named
		return files
	})
	var hidden []object.ID
	for i := range s.Repos {
		hidden = append(hidden, hiddenIDs(&s.Repos[i])...)
	}
	for i := range s.Manifest {
		e := &s.Manifest[i]
		if !protocol.IsLarge(e.Version) {
			continue
		}
		bases := s.snapshotStore.Blobs.Earlier(e.ID)
		// The version that it was stored against comes first, since that edit is ready.
		if old := before().Find(e.Path); protocol.IsLarge(old) && old.ID != e.ID {
			bases = slices.Insert(bases, min(1, len(bases)), old.ID)
		}
		bases = slices.DeleteFunc(bases, func(id object.ID) bool { return slices.Contains(hidden, id) })
		if len(bases) > 0 && len(list) < protocol.MaxEdits {
			list = append(list, protocol.Similar{ID: e.ID, Size: e.Size, Bases: bases})
		}
	}
	return list
}

var errNotOffered = errors.New("the node asked for an edit that was not offered")

// sendEdits sends the edits that a node has chosen among Tree.Similar.
func (ship *Shipment) sendEdits(bulk *wire.Channel, edits []object.Edit) error {
	for _, edit := range edits {
		offers := func(s protocol.Similar) bool { return s.ID == edit.ID && slices.Contains(s.Bases, edit.Base) }
		if len(edits) > len(ship.Tree.Similar) || !slices.ContainsFunc(ship.Tree.Similar, offers) {
			return fmt.Errorf("%w: %w", wire.ErrProtocol, errNotOffered)
		}
	}
	_, err := protocol.SendEdits(bulk, edits, ship.snapshot)
	return err
}

// receiveNeed returns the node's list of what it lacks, once it has been sent the edits that it first asks for.
func (all Shipments) receiveNeed(bulk *wire.Channel) (protocol.Need, error) {
	need, err := wire.Receive[protocol.Need](bulk, protocol.MaxList)
	if err != nil || len(need.Edits) != len(all) || len(all) == 0 {
		return need, err
	}
	for i, shipment := range all {
		if err := shipment.sendEdits(bulk, need.Edits[i]); err != nil {
			return need, err
		}
	}
	return wire.Receive[protocol.Need](bulk, protocol.MaxList)
}
