package result

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// checkEdits sees that each edit is one of changes, whose old sides are home's own word. So
// its base is a file that the run was sent, and its size has counted towards the limit.
func checkEdits(edits []object.Edit, changes []tree.Change) error {
	allowed := map[object.Edit]bool{}
	for _, change := range changes {
		if edit, ok := protocol.EditOf(change); ok {
			allowed[edit] = true
		}
	}
	for i, edit := range edits {
		if !allowed[edit] || i >= protocol.MaxEdits {
			return errors.New("it has an edit that is none of its changes")
		}
		delete(allowed, edit)
	}
	return nil
}

// receiveEdits stores the large files that come as edits, and then those among them that must come whole after all.
func (t *Tree) receiveEdits(bulk *wire.Channel, edits []object.Edit, changes []tree.Change, limit int64) error {
	if len(edits) == 0 {
		return nil
	}
	if err := checkEdits(edits, changes); err != nil {
		return refuse(err)
	}
	taken, err := protocol.ReceiveEdits(bulk, edits, t.objects, t.base)
	if err != nil || !slices.ContainsFunc(edits, func(edit object.Edit) bool { return !taken[edit.ID] }) {
		return err
	}
	var size int64
	for _, edit := range edits {
		size += edit.Size
	}
	pack := io.LimitReader(bulk.ReceiveStream(), size+limit)
	err = t.objects.Ingest(pack, object.IngestOptions{MaxObjects: int64(len(edits)), MaxBytes: size})
	if errors.Is(err, object.ErrTooLarge) || errors.Is(err, object.ErrCorrupt) || errors.Is(err, io.ErrUnexpectedEOF) {
		return refuse(err)
	}
	return err
}

// Holding lets a landing link a large file's old version, and not copy it.
func (b blobs) Holding(id object.ID) *object.Store { return object.Sources{b.Source}.Holding(id) }

// expandChains writes to the object folder dir each side of changes that is stored in a form which git does not read.
func (t *Tree) expandChains(changes []tree.Change, dir string) error {
	for _, c := range changes {
		for _, id := range []object.ID{c.Old.ID, c.New.ID} {
			if !t.objects.IsChain(id) && !t.snapshotStore.Blobs.IsChain(id) {
				continue
			}
			if err := writeLoose(filepath.Join(dir, object.LoosePath(id)), t.content(), id); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeLoose(path string, from object.Source, id object.ID) error {
	r, err := from.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(object.WriteLoose(file, r.Kind, r.Size, r), file.Close())
}
