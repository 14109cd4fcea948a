package store

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
)

// maxParsed bounds a receipt, commit, tag or tree, which are read whole.
const maxParsed = 256 << 20

func (h *History) extent(receipt object.ID) (protocol.Extent, error) {
	_, content, err := object.ReadAll(h.blobs, receipt, maxParsed)
	return protocol.ParseReceipt(content), err
}

func setOf(ids []object.ID) map[object.ID]bool {
	set := make(map[object.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// A walk finds the objects that an extent leads to, as `git rev-list --objects` does.
type walk struct {
	history  *History
	tips     []object.ID
	boundary map[object.ID]bool
	withheld map[object.ID]bool
	// copies has the copy of each masked object, which names the same tree and parents.
	copies  map[object.ID]object.ID
	partial bool

	// found has true for each object that the view holds, and false for one that is hidden or missing.
	found   map[object.ID]bool
	missing []object.ID

	// ancestors are the commits and tags that reachesAll has met, and queue those whose parents it has not.
	ancestors map[object.ID]bool
	queue     []object.ID
}

func (h *History) newWalk(repo *protocol.Repo) (*walk, error) {
	extent, err := h.extent(repo.Receipt)
	if err != nil {
		return nil, err
	}
	w := &walk{
		history: h, tips: extent.Tips, boundary: setOf(extent.Boundary), withheld: setOf(repo.Withheld), partial: repo.Partial,
		copies: map[object.ID]object.ID{}, found: map[object.ID]bool{}, ancestors: setOf(extent.Tips), queue: slices.Clone(extent.Tips),
	}
	for _, masked := range repo.Masked {
		w.copies[masked.ID] = masked.As
	}
	return w, nil
}

// Contains reports whether the history that repo was sent leads to each of refs. What cannot be read leads nowhere.
func (h *History) Contains(repo *protocol.Repo, refs []protocol.Ref) bool {
	var ids []object.ID
	for _, ref := range refs {
		ids = append(ids, ref.ID)
	}
	w, err := h.newWalk(repo)
	return err == nil && w.reachesAll(ids)
}

// stored returns the id under which the node has the content of id.
func (w *walk) stored(id object.ID) object.ID {
	if masked, ok := w.copies[id]; ok {
		return masked
	}
	return id
}

func (w *walk) read(id object.ID) (object.Kind, []byte, error) {
	return object.ReadAll(object.Sources{w.history.Objects, w.history.blobs}, w.stored(id), maxParsed)
}

// header returns a commit's tree and the parents that travel, or a tag's target as its parent.
func (w *walk) header(id object.ID, kind object.Kind, content []byte) (tree, parents []object.ID, err error) {
	links, err := object.Links(kind, content, id.Hash())
	switch {
	case err != nil || kind != object.Commit:
		return nil, links, err
	case w.boundary[id]:
		return links[:1], nil, nil
	}
	return links[:1], links[1:], nil
}

// reachesAll reports whether the extent leads to each of ids, which are commits
// or tags. It goes no further back than it must.
func (w *walk) reachesAll(ids []object.ID) bool {
	for _, id := range ids {
		for !w.ancestors[id] {
			if len(w.queue) == 0 {
				return false
			}
			next := w.queue[0]
			w.queue = w.queue[1:]
			kind, content, err := w.read(next)
			if err != nil {
				continue // the walk of all objects meets it again
			}
			_, parents, _ := w.header(next, kind, content)
			for _, parent := range parents {
				if !w.ancestors[parent] {
					w.ancestors[parent] = true
					w.queue = append(w.queue, parent)
				}
			}
		}
	}
	return true
}

// all fills found and missing. It goes no further at an object that known accepts.
func (w *walk) all(known func(object.ID) bool) error {
	var stack []object.ID
	meet := func(id object.ID, isBlob bool) {
		if _, met := w.found[id]; met || w.withheld[id] || known(id) {
			return
		}
		stored := w.stored(id)
		present := w.history.Objects.Has(stored) || w.history.blobs.Has(stored)
		w.found[id] = present && stored == id
		switch {
		case !present && (!isBlob || stored == id):
			w.missing = append(w.missing, stored)
		case !isBlob:
			stack = append(stack, id)
		}
	}
	for _, tip := range w.tips {
		meet(tip, false)
	}
	for len(stack) > 0 {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		kind, content, err := w.read(id)
		if err != nil {
			return err
		}
		if kind == object.Tree {
			err = object.TreeLinks(content, id.Hash(), func(mode object.Mode, _ []byte, entry object.ID) {
				meet(entry, mode != object.Folder)
			})
		} else {
			var tree, parents []object.ID
			tree, parents, err = w.header(id, kind, content)
			// The tree is taken first, so that trees are read in the order of their deltas.
			for _, link := range slices.Concat(parents, tree) {
				meet(link, false)
			}
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", kind, id, err)
		}
	}
	return nil
}
