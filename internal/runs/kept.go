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

// A disownedRun was undone or dropped. Repository is the key of its first tree's SnapshotStore.
type disownedRun struct{ ID, Repository string }

func (h *Home) disowned() ([]disownedRun, error) {
	list, err := state.Load[[]disownedRun](filepath.Join(h.disownedDir(), "list"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return list, err
}

// LatelyDisowned lists the last runs of a repository that were undone or dropped.
func (h *Home) LatelyDisowned(repository string) (ids []string) {
	const most = 128
	list, _ := h.disowned() // while the list is damaged, Answer lets nothing flow
	for _, run := range list {
		if run.Repository == repository {
			ids = append(ids, run.ID)
		}
	}
	return ids[max(0, len(ids)-most):]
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
	var repository string
	if len(r.Trees) > 0 {
		repository = r.Trees[0].Base.Vault
	}
	list, _ := h.disowned() // a damaged list is replaced
	list = append(list[max(0, len(list)-remembered):], disownedRun{r.ID, repository})
	if r.Session.PulledFrom != "" {
		list = append(list, disownedRun{r.Session.PulledFrom, repository})
	}
	return state.Save(filepath.Join(h.disownedDir(), "list"), &list, state.Durable)
}

// Answer tells a node which of the runs that it asks about are kept, and which are disowned. One that is neither may yet be kept.
func (h *Home) Answer(inquiry protocol.Inquiry) (kept, disowned []string) {
	pending := inquiry.Pending[:min(len(inquiry.Pending), protocol.MaxInquiry)]
	if len(pending)+len(inquiry.Kept) == 0 {
		return nil, nil
	}
	list, err := h.disowned()
	isListed := map[string]bool{}
	for _, run := range list {
		isListed[run.ID] = true
	}
	for _, id := range slices.Concat(pending, inquiry.Kept) {
		if isListed[id] || err != nil {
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
