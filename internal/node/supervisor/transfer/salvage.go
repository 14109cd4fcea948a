//go:build linux

package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/node/tracked"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/state"
)

// Init updates the copies of tracked trees before it exits. If it is killed, the node reads the trees from the stopped container.

// Remains are those of the run's container.
func (s *Trees) Remains() container.Remains { return container.Remains(s.folder.Scratch()) }

// Salvage updates the copies of the tracked trees from a container that has stopped, if its remains are wanted, and removes it.
// lost says why the copies may lack edits for good. If err is set instead, the container stays, and no capture may be made yet.
func (s *Trees) Salvage(ctx context.Context) (lost, err error) {
	remains := s.Remains()
	if !remains.AreWanted() {
		return nil, nil
	}
	err = remains.Read(ctx, func(copyOut func(string, io.Writer) error) (err error) {
		for i, spec := range s.spec.Trees {
			if spec.Tracked != "" {
				err = errors.Join(err, s.salvageTree(spec.Tracked, s.Workspace.Trees[i].Path(), copyOut))
			}
		}
		return err
	})
	if errors.Is(err, engine.ErrOutOfReach) || isFull(err) {
		return nil, fmt.Errorf("those to a tree of --track are in a container that has stopped, and cannot be read now: %w", err)
	}
	remains.Remove()
	return err, nil
}

func (s *Trees) salvageTree(folder, copied string, copyOut func(string, io.Writer) error) error {
	unpacked := filepath.Join(paths.Resolve(s.folder.Scratch()), "salvaged")
	if err := errors.Join(state.RemoveAll(unpacked), os.Mkdir(unpacked, 0o700)); err != nil {
		return err
	}
	defer state.RemoveAll(unpacked) //nolint:errcheck // it goes with the scratch folder
	reader, writer := io.Pipe()
	unpackErr := make(chan error)
	go func() {
		err := tracked.Unpack(reader, unpacked)
		_, _ = io.Copy(io.Discard, reader) // the copy of the next tree follows this one's end
		unpackErr <- err
	}()
	copyErr := copyOut(folder, writer)
	_ = writer.Close()
	if err := cmp.Or(copyErr, <-unpackErr); err != nil {
		return fmt.Errorf("reading %s: %w", folder, err)
	}
	_, err := tracked.Out(unpacked, copied)
	return err
}

// noteLost tells home that the tracked trees of a result may lack edits.
func (s *Trees) noteLost(result *protocol.Result, why error) {
	for i := range result.Trees {
		if s.spec.Trees[i].Tracked != "" {
			note := protocol.Note{Path: ".", Kind: protocol.NotCaptured, Reason: fmt.Sprintf("its last edits may be missing: %.300s", why)}
			result.Trees[i].Notes = append(result.Trees[i].Notes, note)
		}
	}
}
