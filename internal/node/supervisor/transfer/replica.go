//go:build linux

package transfer

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// LooseReplicas is the folder of the replicas of workspaces that have no tree, and so no store.
func LooseReplicas(nodeDir string) string { return filepath.Join(nodeDir, "replicas") }

// ReplicaDir is the place for a replica of the workspace. Clean-up removes one that nobody has locked.
func (s *Trees) ReplicaDir(nodeDir, id string) string {
	if len(s.stores) == 0 {
		return filepath.Join(LooseReplicas(nodeDir), id)
	}
	return filepath.Join(store.Pools(s.stores[0].Dir), "replicas", id)
}

// holdShelf returns a nil lock if the workspace can have no overlay.
func (s *Trees) holdShelf(ctx context.Context) (*state.Lock, error) {
	if !s.warming.overlays {
		return nil, nil
	}
	return s.warming.shelf.Hold(ctx)
}

// Replicate is the Workspace's, with the shelf if the sandbox has overlays.
func (s *Trees) Replicate(ctx context.Context, dir string, options workspace.ReplicaOptions) error {
	lock, err := s.holdShelf(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	if s.warming.overlays {
		options.Shelf = &s.warming.shelf
	}
	return s.Workspace.Replicate(ctx, dir, options)
}

// Adopt copies the replica in dir, and has place put the copy in the workspace. If place is never called, nothing has changed.
func (s *Trees) Adopt(ctx context.Context, dir string, place func(*workspace.Adoption) error) error {
	lock, err := s.holdShelf(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	adoption, err := s.Workspace.Adopt(ctx, dir)
	if err != nil {
		return err
	}
	defer adoption.Close()
	return place(adoption)
}

// Current returns the trees as captures compare with them now. It must not run beside an Exchange.
func (s *Trees) Current() []protocol.Tree { return slices.Clone(s.spec.Trees) }
