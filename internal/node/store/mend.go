package store

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// IsDamage reports whether err comes of a store that is not as it was written.
// The next Offer leaves out what was at fault, so the trip is worth making again.
func IsDamage(err error) bool {
	return object.IsDamage(err) || errors.Is(err, object.ErrMissing) || errors.Is(err, ErrIncomplete) || errors.Is(err, state.ErrDamaged)
}

// checkHistories empties each history that is damaged, and returns the receipts
// of the others. With thorough it reads every pack.
func (s *Store) checkHistories(thorough bool) (receipts map[string][]object.ID, damaged int) {
	receipts = map[string][]object.ID{}
	for _, key := range state.Names(filepath.Join(s.Dir, "history")) {
		history := s.histories[key]
		if history == nil {
			opened, err := s.openHistory(key)
			if err != nil {
				continue
			}
			defer opened.Objects.Close()
			history = opened
		}
		held, emptied, err := history.check(thorough)
		if emptied {
			damaged++
		}
		if err == nil {
			receipts[key] = held.Receipts
			s.offered[key] = held.Generation
			history.offered = held.Generation
		}
	}
	return receipts, damaged
}

// MendAll reads all that the stores of a node hold, and throws away what is
// damaged, which home then sends again. It returns how many parts that was.
func MendAll(ctx context.Context, nodeDir string) (damaged int, err error) {
	for _, repository := range state.Names(Root(nodeDir)) {
		for _, rules := range state.Names(filepath.Join(Root(nodeDir), repository)) {
			ref := protocol.StoreRef{Repository: repository, Rules: rules}
			last, loadErr := state.Load[latest](filepath.Join(Path(nodeDir, ref), "latest"))
			if loadErr != nil || !state.IsKey(rules) {
				continue // it is being filled or removed
			}
			ref.Hash = last.Hash
			s, openErr := Open(ctx, nodeDir, ref)
			if openErr != nil {
				return damaged, openErr
			}
			packs, mendErr := s.Blobs.Mend(true)
			_, histories := s.checkHistories(true)
			damaged += packs + histories + s.Manifests.Mend()
			err = errors.Join(err, mendErr)
			s.Close()
		}
	}
	return damaged, err
}
