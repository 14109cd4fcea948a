//go:build linux

package transfer

import (
	"io"
	"slices"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// fetchEdits asks home for those blobs of needed that can come as edits, and removes from needed those that arrive.
// All three lists have an item for each tree.
func (s *Trees) fetchEdits(bulk *wire.Channel, trees []*workspace.Tree, specs []protocol.Tree, needed [][]object.ID) error {
	edits, bases := make([][]object.Edit, len(trees)), make([]object.Holder, len(trees))
	for i, t := range trees {
		isHere := func(s protocol.Similar) bool { return !slices.Contains(needed[i], s.ID) }
		wanted := slices.DeleteFunc(slices.Clone(specs[i].Similar), isHere)
		if len(wanted) == 0 {
			continue
		}
		versions, err := t.OpenVersions()
		if err != nil {
			return err
		}
		defer versions.Close()
		bases[i] = versions
		edits[i] = chooseEdits(wanted, versions)
	}
	if len(slices.Concat(edits...)) == 0 {
		return nil
	}
	if err := wire.Send(bulk, protocol.Need{Edits: edits}); err != nil {
		return err
	}
	for i := range trees {
		taken, err := protocol.ReceiveEdits(bulk, edits[i], s.stores[i].Blobs, bases[i])
		if err != nil {
			return err
		}
		needed[i] = slices.DeleteFunc(needed[i], func(id object.ID) bool { return taken[id] })
	}
	return nil
}

// chooseEdits takes for each blob the best base that is here.
func chooseEdits(wanted []protocol.Similar, bases object.Holder) (edits []object.Edit) {
	for _, similar := range wanted {
		isChosen := slices.ContainsFunc(edits, func(edit object.Edit) bool { return edit.ID == similar.ID })
		if i := slices.IndexFunc(similar.Bases, func(id object.ID) bool { return bases.Holding(id) != nil }); i >= 0 && !isChosen {
			edits = append(edits, object.Edit{ID: similar.ID, Base: similar.Bases[i], Size: similar.Size})
		}
	}
	return edits
}

// sendEdits sends those of a Look's changes that can go as edits, and returns the blobs that home has taken.
func (w *Watch) sendEdits(m *workspace.Mirror, changes []tree.Change) (taken map[object.ID]bool, err error) {
	err = m.WithVersions(changes, func(versions workspace.Versions) (err error) {
		fresh := tree.NewContent(changes)
		versions.KeepNew(fresh)
		taken, err = protocol.SendEdits(w.bulk, protocol.EditsOf(fresh), versions)
		return err
	})
	return taken, err
}

// stage receives the content of one tree's part of a Write. Large files pass through the tree's Versions, to be the next bases.
func (w *Watch) stage(m *workspace.Mirror, changes []tree.Change) (staged workspace.Staged, err error) {
	err = m.WithVersions(changes, func(versions workspace.Versions) error {
		taken, err := protocol.ReceiveEdits(w.bulk, protocol.EditsOf(changes), versions.Store, versions)
		if err != nil {
			return err
		}
		staged, err = m.Stage(changes, func(out io.Writer, version tree.Version) error {
			if !protocol.IsLarge(version) {
				_, err := io.Copy(out, w.bulk.ReceiveStream())
				return err
			}
			if !taken[version.ID] {
				return versions.AddWhole(version, io.TeeReader(w.bulk.ReceiveStream(), out))
			}
			r, err := versions.Open(version.ID)
			if err != nil {
				return err
			}
			defer r.Close()
			return r.CopyTo(out)
		})
		return err
	})
	return staged, err
}
