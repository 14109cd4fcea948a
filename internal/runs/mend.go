package runs

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
)

// Mend reads all that the snapshot stores of the checkouts hold, and throws away what is
// damaged, which the next snapshot stores again. It returns how many files that was.
func (h *Home) Mend(ctx context.Context) (damaged int, err error) {
	hashes := map[string]object.Hash{}
	for _, checkout := range h.checkouts() {
		last, err := state.Load[Snapshot](checkout.LastSnapshot())
		if err == nil && state.Exists(filepath.Join(h.storeDir(last.Vault), "blobs")) {
			hashes[last.Vault] = last.Hash
		}
	}
	for key, hash := range hashes {
		snapshotStore, openErr := h.OpenSnapshotStore(ctx, key, hash)
		if openErr != nil {
			return damaged, openErr
		}
		packs, mendErr := snapshotStore.Blobs.Mend(true)
		damaged += packs + snapshotStore.Manifests.Mend()
		err = errors.Join(err, mendErr)
		snapshotStore.Close()
	}
	return damaged, err
}
