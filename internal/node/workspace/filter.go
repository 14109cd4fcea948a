package workspace

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A filterPair is one file as it lies on disk and as git stores it.
type filterPair struct{ Raw, Stored object.ID }

// filterTable is all that stands in for the user's clean and smudge filters.
type filterTable struct {
	Hash  object.Hash
	Pairs []filterPair
}

const filterFile = "filters"

// toLend returns the objects that git inside needs beyond committed history,
// and the pairs among them.
func (t *Tree) toLend() (lent map[object.ID]bool, pairs []filterPair) {
	lent = map[object.ID]bool{}
	for _, repo := range t.Repos {
		for _, id := range repo.Extra {
			lent[id] = true
		}
		hidden := map[object.ID]bool{}
		for _, id := range repo.Withheld {
			hidden[id] = true
		}
		for _, masked := range repo.Masked {
			hidden[masked.ID] = true
		}
		for i := range repo.index {
			e := &repo.index[i]
			// The store may have a staged blob from a history that this run is not shown.
			absent := e.Flags&protocol.IndexStaged != 0 ||
				repo.Partial && object.IndexFlags(e.Flags)&object.SkipWorktree == 0 && !repo.Store.Objects.Has(e.ID)
			if absent && e.Mode.IsBlob() && !hidden[e.ID] {
				lent[e.ID] = true
			}
			if e.Flags&protocol.IndexFiltered != 0 {
				if raw := t.files.Find(repo.Path + e.Path); raw.Exists() {
					lent[raw.ID] = true
					lent[e.ID] = true
					pairs = append(pairs, filterPair{raw.ID, e.ID})
				}
			}
		}
	}
	return lent, pairs
}

// lend brings the lent folder up to date: a blob that is still wanted is not
// copied again, and one that is not is gone before the command starts. The same
// goes for the histories.
func (t *Tree) lend() error {
	if err := t.showHistories(); err != nil {
		return err
	}
	lent, pairs := t.toLend()
	if err := t.lent.Prune(func(id object.ID) bool { return lent[id] }); err != nil {
		return err
	}
	batch := t.lent.NewBatch()
	defer batch.Discard()
	for id := range lent {
		if err := batch.Copy(t.store, id); err != nil {
			return err
		}
	}
	table := filepath.Join(t.LentDir(), filterFile)
	if len(pairs) == 0 {
		return errors.Join(batch.Commit(), os.RemoveAll(table))
	}
	err := state.Save(table, &filterTable{t.store.Hash, pairs}, state.Disposable)
	return errors.Join(err, os.Chmod(table, 0o444), batch.Commit())
}

func copyLent(lentDir string, id object.ID, out io.Writer) error {
	lent, err := object.OpenStore(lentDir, id.Hash())
	if err != nil {
		return err
	}
	defer lent.Close()
	r, err := lent.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.CopyTo(out)
}
