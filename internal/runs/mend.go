package runs

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
)

// Mend reads all that the vaults of the checkouts hold, and throws away what is
// damaged, which the next snapshot stores again. It returns how many files that was.
func (h *Home) Mend(ctx context.Context) (damaged int, err error) {
	hashes := map[string]object.Hash{}
	for _, checkout := range h.checkouts() {
		last, err := state.Load[Snapshot](checkout.LastSnapshot())
		if err == nil && state.Exists(filepath.Join(h.vaultDir(last.Vault), "blobs")) {
			hashes[last.Vault] = last.Hash
		}
	}
	for key, hash := range hashes {
		vault, openErr := h.OpenVault(ctx, key, hash)
		if openErr != nil {
			return damaged, openErr
		}
		packs, mendErr := vault.Blobs.Mend(true)
		damaged += packs + vault.Manifests.Mend()
		err = errors.Join(err, mendErr)
		vault.Close()
	}
	return damaged, err
}
