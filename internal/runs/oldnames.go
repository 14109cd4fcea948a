package runs

import (
	"context"

	"github.com/ferry/ferry/internal/object"
)

// These names are still used by package source.
type (
	Vault  = SnapshotStore
	Wishes = KeptOptions
)

// VaultKey is StoreKey.
func (h *Home) VaultKey(path string, hash object.Hash) string { return h.StoreKey(path, hash) }

// OpenVault is OpenSnapshotStore.
func (h *Home) OpenVault(ctx context.Context, key string, hash object.Hash) (*Vault, error) {
	return h.OpenSnapshotStore(ctx, key, hash)
}
