package runs

import (
	"errors"
	"path/filepath"

	"github.com/ferry/ferry/internal/mask"
	"github.com/ferry/ferry/internal/state"
)

// OpenLedger opens the ledger of masked secrets that belongs to the snapshot store with that key.
func (h *Home) OpenLedger(snapshotStore string) (*mask.Ledger, error) {
	return mask.Open(filepath.Join(h.Dir, "masks", snapshotStore), h.ID)
}

// collectLedgers deletes the ledgers of repositories that are gone. A ledger
// outlasts its snapshot store otherwise, since it also tells a secret that a command has moved.
func (h *Home) collectLedgers() (err error) {
	for _, key := range state.Names(filepath.Join(h.Dir, "masks")) {
		if !state.Exists(h.storeDir(key)) {
			err = errors.Join(err, mask.Discard(filepath.Join(h.Dir, "masks", key)))
		}
	}
	return err
}
