//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// collect captures every tree, with the content in into. live says that the
// sandbox's processes are only paused.
func (r *run) collect(into Folder, live bool) (found outcome, err error) {
	found.Result.Workspace = r.workspace.ID()
	if r.door != nil {
		found.Result.Reports.Network = r.door.report()
	}
	for i, t := range r.workspace.Trees {
		if err := os.RemoveAll(into.objects(i)); err != nil {
			return found, err
		}
		objects, err := object.OpenStore(into.objects(i), r.stores[i].Hash)
		if err != nil {
			return found, err
		}
		captured, err := t.Capture(context.Background(), objects, workspace.CaptureOptions{MaxBytes: r.spec.MaxResult, Live: live})
		if err == nil && captured.PackSize > 0 && into == r.folder {
			err = objects.Sync()
		}
		if objects.Close(); err != nil {
			return found, err
		}
		r.outdateSetup(captured.Changes)
		r.noteOutgrown(captured.Changes)
		captured.Against = t.Keys.Files
		found.Result.Trees = append(found.Result.Trees, captured.TreeResult)
		found.Changes = append(found.Changes, captured.Changes.Append(nil))
		found.Incomplete = found.Incomplete || captured.Incomplete
	}
	return found, nil
}

// sendResult sends an outcome whose content lies in f.
func (f Folder) sendResult(bulk *wire.Channel, found outcome, stores []protocol.StoreRef) error {
	// All is opened first: another client may receive the result meanwhile.
	packs := make([]*io.SectionReader, len(found.Changes))
	for i, result := range found.Result.Trees {
		if result.PackSize > 0 && f.Received().IsZero() {
			objects, err := object.OpenStore(f.objects(i), stores[i].Hash)
			if err != nil {
				return err
			}
			defer objects.Close()
			if stored := objects.Packs(); len(stored) == 1 {
				packs[i] = stored[0]
			} else if f.Received().IsZero() {
				return errors.New("the result on the node is damaged")
			}
		}
	}
	var attachments []io.Reader
	for _, name := range found.Result.Attachments {
		file, err := os.Open(f.attachment(name))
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
			err = sendFrom(bulk, packs[i])
		}
	}
	for _, attachment := range attachments {
		if err == nil {
			err = sendFrom(bulk, attachment)
		}
	}
	return err
}

func sendFrom(to *wire.Channel, from io.Reader) error {
	return to.SendStream(func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	})
}
