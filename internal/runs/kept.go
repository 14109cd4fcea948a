package runs

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// What a run has built flows to new workspaces only if the user has kept its result. This file tells nodes which runs those are.

func (h *Home) disownedDir() string { return filepath.Join(h.Dir, "disowned") }

func (h *Home) disowned() ([]string, error) {
	ids, err := state.Load[[]string](filepath.Join(h.disownedDir(), "list"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return ids, err
}

// Disown says for good that a run's result is not kept, because it is being undone or dropped. Nor
// then is the result of the session or the run that it was pulled from.
func (h *Home) Disown(ctx context.Context, r *Run) error {
	const remembered = 4096
	lock, err := state.Acquire(ctx, h.disownedDir(), state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	ids, _ := h.disowned() // a damaged list is replaced
	ids = append(ids[max(0, len(ids)-remembered):], r.ID)
	if r.Session.PulledFrom != "" {
		ids = append(ids, r.Session.PulledFrom)
	}
	return state.Save(filepath.Join(h.disownedDir(), "list"), &ids, state.Durable)
}

// Answer tells a node which of the runs that it asks about are kept, and which are disowned. One that is neither may yet be kept.
func (h *Home) Answer(inquiry protocol.Inquiry) (kept, disowned []string) {
	pending := inquiry.Pending[:min(len(inquiry.Pending), protocol.MaxInquiry)]
	if len(pending)+len(inquiry.Kept) == 0 {
		return nil, nil
	}
	ids, err := h.disowned()
	slices.Sort(ids)
	for _, id := range slices.Concat(pending, inquiry.Kept) {
		if _, found := slices.BinarySearch(ids, id); found || err != nil {
			disowned = append(disowned, id)
		}
	}
	for _, id := range pending {
		if !slices.Contains(disowned, id) && h.isKept(id) {
			kept = append(kept, id)
		}
	}
	return kept, disowned
}

// isKept reports whether a run changed nothing, has landed, or is on a branch. One that went on
// from another's result has run that result's code, so it does not count as changing nothing.
func (h *Home) isKept(id string) bool {
	r := h.run(id)
	if !state.IsKey(id) || r.load() != nil {
		return false
	}
	return r.State == Landed && r.Intent != Undone || r.State == Unchanged && r.From == ""
}
