//go:build linux

package runfolder

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// SendResult sends an outcome whose content lies in f. broughtName is the client's protocol.View.Brought.
func (f Folder) SendResult(bulk *wire.Channel, found Outcome, stores []protocol.StoreRef, broughtName string) error {
	brought := f.loadBrought(broughtName, len(found.Result.Trees))
	found.Result.Basis = cmp.Or(brought.Name, found.Result.Basis)
	found.Result.Trees = slices.Clone(found.Result.Trees)
	// All is opened first: another client may receive the result meanwhile.
	packs := make([]func(io.Writer) error, len(found.Changes))
	content := make([]*object.Store, len(found.Changes))
	for i, result := range found.Result.Trees {
		if hasContent(result) && f.Received().IsZero() {
			objects, err := object.OpenStore(f.Objects(i), stores[i].Hash)
			if err != nil {
				return err
			}
			defer objects.Close()
			content[i] = objects
			if len(objects.Packs()) == 1 {
				packs[i] = packWithout(objects, brought.Trees[i])
			} else if result.PackSize > 0 && f.Received().IsZero() {
				return errors.New("the result on the node is damaged")
			}
			isAtHome := func(edit object.Edit) bool { return brought.Trees[i].Has(edit.ID) }
			found.Result.Trees[i].Edits = slices.DeleteFunc(slices.Clone(result.Edits), isAtHome)
			if packs[i] == nil {
				found.Result.Trees[i].PackSize = 0
			}
		}
	}
	var attachments []io.Reader
	for _, name := range found.Result.Attachments {
		file, err := os.Open(f.Attachment(name))
		if err == nil {
			defer file.Close()
		} else if f.Received().IsZero() {
			return err
		}
		attachments = append(attachments, io.LimitReader(file, protocol.MaxAttachmentSize))
	}
	if !f.Received().IsZero() {
		return wire.Send(bulk, protocol.Result{Gone: true})
	}
	err := wire.Send(bulk, found.Result)
	for i, changes := range found.Changes {
		if err == nil {
			err = bulk.SendBytes(changes)
		}
		if err == nil && packs[i] != nil {
			err = bulk.SendStream(packs[i])
		}
		if err == nil {
			err = sendEdits(bulk, found.Result.Trees[i].Edits, content[i])
		}
	}
	for _, attachment := range attachments {
		if err == nil {
			err = sendFrom(bulk, attachment)
		}
	}
	return err
}

func hasContent(result protocol.TreeResult) bool { return result.PackSize > 0 || len(result.Edits) > 0 }

// sendEdits follows the edits with a pack of the files whose edits home cannot use, if there are any.
func sendEdits(bulk *wire.Channel, edits []object.Edit, content *object.Store) error {
	taken, err := protocol.SendEdits(bulk, edits, content)
	var whole []object.ID
	for _, edit := range edits {
		if !taken[edit.ID] {
			whole = append(whole, edit.ID)
		}
	}
	if err != nil || len(whole) == 0 {
		return err
	}
	return bulk.SendStream(func(w io.Writer) error { return object.WritePack(w, content.Hash(), content, whole) })
}

func sendFrom(to *wire.Channel, from io.Reader) error {
	return to.SendStream(func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	})
}

// ContentIsSound reads the packs that an outcome names, and reports whether they are as they were written.
func (f Folder) ContentIsSound(found Outcome, stores []protocol.StoreRef) bool {
	for i, result := range found.Result.Trees {
		if !hasContent(result) {
			continue
		}
		objects, err := object.OpenStore(f.Objects(i), stores[i].Hash)
		if err != nil {
			return false
		}
		sound := result.PackSize == 0 || len(objects.List()) == 1 && len(objects.Damaged(true)) == 0
		for _, edit := range result.Edits {
			sound = sound && object.Verify(objects, edit.ID) == nil
		}
		objects.Close()
		if !sound {
			return false
		}
	}
	return true
}
