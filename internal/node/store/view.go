package store

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A view is the part of a history that one run may read: all that its extent
// leads to, less the hidden objects. Packs are split until each lies wholly in
// the view or wholly outside it, so showing a view takes only hard links.
type view struct {
	Receipt object.ID
	// Hidden lists the withheld and the masked objects, in order.
	Hidden []object.ID
	// Copies are those of the masked objects, and the twins. Clean-up keeps them.
	Copies []object.ID
	Packs  []string
}

func newView(repo *protocol.Repo) view {
	v := view{Receipt: repo.Receipt, Hidden: slices.Clone(repo.Withheld), Copies: slices.Clone(repo.Twins)}
	for _, masked := range repo.Masked {
		v.Hidden = append(v.Hidden, masked.ID)
		v.Copies = append(v.Copies, masked.As)
	}
	slices.SortFunc(v.Hidden, object.ID.Compare)
	return v
}

func (v view) same(other view) bool {
	return v.Receipt == other.Receipt && slices.Equal(v.Hidden, other.Hidden)
}

func (v view) hides(id object.ID) bool {
	_, found := slices.BinarySearchFunc(v.Hidden, id, object.ID.Compare)
	return found
}

func (c *contents) remember(v view) { c.Views = putFirst(c.Views, v, maxViews, v.same) }

// Recalled lists the masked objects of repo whose real content an earlier run was sent.
func (h *History) Recalled(repo *protocol.Repo) (ids []object.ID) {
	for _, masked := range repo.Masked {
		if h.Objects.Has(masked.ID) || h.blobs.Has(masked.ID) {
			ids = append(ids, masked.ID)
		}
	}
	return ids
}

// Missing lists what the node lacks to Show the history of repo: mostly nothing,
// and otherwise such objects as were hidden when the commits arrived.
func (h *History) Missing(repo *protocol.Repo) (missing []object.ID, err error) {
	if !h.blobs.Has(repo.Receipt) {
		missing = append(missing, repo.Receipt)
	}
	err = h.locked(func(c *contents) error {
		if len(missing) > 0 || slices.ContainsFunc(c.Views, newView(repo).same) {
			return nil
		}
		_, missing, err = h.build(c, repo, nil)
		return err
	})
	h.asked = map[object.ID]bool{}
	for _, id := range missing {
		h.asked[id] = true
	}
	return missing, err
}

// Show makes the packs in the object folder dir hold the history of repo, and
// nothing else. Home must have answered what Missing returned.
func (h *History) Show(repo *protocol.Repo, dir string) error {
	return h.locked(func(c *contents) error {
		v, err := h.complete(c, repo)
		if err != nil {
			return err
		}
		return h.share(v, dir, repo.Partial)
	})
}

// Complete returns the error that Show would have for want of objects.
func (h *History) Complete(repo *protocol.Repo) error {
	return h.locked(func(c *contents) error {
		_, err := h.complete(c, repo)
		return err
	})
}

// complete returns the view of repo, and notes it as the latest.
func (h *History) complete(c *contents, repo *protocol.Repo) (view, error) {
	v := newView(repo)
	if i := slices.IndexFunc(c.Views, v.same); i >= 0 {
		v.Packs = c.Views[i].Packs
		if i > 0 || !slices.Equal(v.Copies, c.Views[i].Copies) {
			c.remember(v)
			_ = h.save(c) // the order is only for clean-up and for speed
		}
		return v, nil
	}
	if c.Generation != h.offered {
		return v, ErrIncomplete
	}
	v, missing, err := h.build(c, repo, h.asked)
	if err == nil && len(missing) > 0 {
		err = errors.Join(ErrIncomplete, h.empty(c))
	}
	return v, err
}

// build makes the view of repo, unless objects are missing that are not among excused.
func (h *History) build(c *contents, repo *protocol.Repo, excused map[object.ID]bool) (v view, missing []object.ID, err error) {
	v = newView(repo)
	w, err := h.newWalk(repo)
	if err != nil {
		return v, nil, err
	}
	base := h.baseFor(c, v, w)
	inBase := h.Objects.Within(base)
	if err := w.all(inBase); err != nil {
		return v, nil, err
	}
	for _, id := range w.missing {
		// A partial clone lacks much itself, but has what it once hid.
		wasHidden := slices.ContainsFunc(c.Views, func(earlier view) bool { return earlier.hides(id) })
		if !excused[id] && (!repo.Partial || wasHidden || slices.Contains(v.Copies, id)) {
			missing = append(missing, id)
		}
	}
	if len(missing) > 0 {
		return v, missing, nil
	}
	if err := h.adopt(w.found); err != nil {
		return v, nil, err
	}
	for _, pack := range h.Objects.List() {
		if slices.Contains(base, pack.Name) {
			v.Packs = append(v.Packs, pack.Name)
			continue
		}
		in, out, err := h.Objects.Split(pack.Name, func(id object.ID) bool { return w.found[id] || inBase(id) })
		if err != nil {
			return v, nil, errors.Join(err, h.save(c))
		}
		c.replace([]string{pack.Name}, slices.Concat(in, out))
		v.Packs = append(v.Packs, in...)
	}
	c.remember(v)
	return v, nil, h.save(c)
}

// baseFor returns the packs of an earlier view that lies wholly within v, or
// none. After an ordinary commit there is one, so only the new objects are walked.
func (h *History) baseFor(c *contents, v view, w *walk) []string {
	if w.partial {
		return nil // its commits gain objects
	}
	for _, earlier := range c.Views {
		extent, err := h.extent(earlier.Receipt)
		if err != nil || !maps.Equal(setOf(extent.Boundary), w.boundary) {
			continue
		}
		holdsHidden := slices.ContainsFunc(v.Hidden, h.Objects.Within(earlier.Packs))
		lacksShown := slices.ContainsFunc(earlier.Hidden, func(id object.ID) bool { return !v.hides(id) })
		if !holdsHidden && !lacksShown && w.reachesAll(extent.Tips) {
			return earlier.Packs
		}
	}
	return nil
}

// adopt copies into the history those objects of a view that only the store's blobs have.
func (h *History) adopt(inView map[object.ID]bool) error {
	batch := h.Objects.NewBatch()
	defer batch.Discard()
	for id, shown := range inView {
		if !shown {
			continue
		}
		if err := batch.Copy(h.blobs, id); err != nil {
			return err
		}
	}
	return batch.Commit()
}

func (h *History) share(v view, dir string, partial bool) error {
	folder := filepath.Join(dir, "pack")
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, name := range v.Packs {
		if err := h.Objects.Share(name, dir); err != nil {
			return err
		}
		wanted[name+".pack"] = true
		wanted[name+".idx"] = true
		// This tells git that objects which the pack names may be absent.
		if partial {
			wanted[name+".promisor"] = true
			if err := os.WriteFile(filepath.Join(folder, name+".promisor"), nil, 0o644); err != nil {
				return err
			}
		}
	}
	for _, name := range state.Names(folder) {
		if wanted[name] {
			continue
		}
		if err := state.RemoveAll(filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	return nil
}
