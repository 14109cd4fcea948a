package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A History holds the committed objects that any run of one repository was sent,
// so that none is sent twice. No sandbox is shown all of it: see Show.
type History struct {
	Objects *object.Store

	dir string
	// blobs has the receipts, the masked copies, and what was sent on request.
	blobs *object.Store
	// offered is the Generation of the receipts that home was told of.
	offered string
	// asked has the objects that home was asked for. One that is still missing is missing at home too.
	asked map[object.ID]bool
}

// contents is the file of that name in a history's folder.
type contents struct {
	// Generation changes whenever objects are thrown away.
	Generation string
	// Receipts name the extents that have arrived whole, latest first.
	Receipts []object.ID
	// Packs are those that the receipts rely on.
	Packs []string
	// Views are those that were shown last, latest first.
	Views []view
}

const maxReceipts, maxViews = 8, 8

// ErrIncomplete is the error for a history that lacks what its receipts
// promised. It has been emptied, so the next trip brings all of it.
var ErrIncomplete = errors.New("the node's copy of the history is incomplete")

// History opens a history, and creates it if need be.
func (s *Store) History(key string) (*History, error) {
	if history := s.histories[key]; history != nil {
		return history, nil
	}
	history, err := s.openHistory(key)
	if err != nil {
		return nil, err
	}
	history.offered = s.offered[key]
	s.histories[key] = history
	return history, nil
}

func (s *Store) openHistory(key string) (*History, error) {
	if !state.IsKey(key) {
		return nil, fmt.Errorf("%q names no history", key)
	}
	dir := filepath.Join(s.Dir, "history", key)
	objects, err := object.OpenStore(filepath.Join(dir, "objects"), s.Hash)
	if err != nil {
		return nil, err
	}
	return &History{Objects: objects, dir: dir, blobs: s.Blobs}, nil
}

func (h *History) contentsPath() string { return filepath.Join(h.dir, "contents") }

// locked calls use while no other process changes the history. Whatever use
// does to the contents is kept only if it calls save.
func (h *History) locked(use func(*contents) error) error {
	lock, err := state.Acquire(context.Background(), h.dir, state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	c, _ := state.Load[contents](h.contentsPath()) // without them, all is sent again
	h.Objects.Refresh()
	return use(&c)
}

func (h *History) save(c *contents) error { return state.Save(h.contentsPath(), c, state.Disposable) }

// empty throws all objects away. Workspaces keep their own links to the packs.
func (h *History) empty(c *contents) error {
	*c = contents{Generation: rand.Text()}
	if err := h.save(c); err != nil {
		return err
	}
	return h.Objects.Clear()
}

// check empties the history if a pack is damaged or gone, and returns what it holds then.
func (h *History) check(thorough bool) (held contents, damaged bool, err error) {
	err = h.locked(func(c *contents) error {
		present := map[string]bool{}
		for _, pack := range h.Objects.List() {
			present[pack.Name] = true
		}
		damaged = slices.ContainsFunc(c.Packs, func(name string) bool { return !present[name] }) || len(h.Objects.Damaged(thorough)) > 0
		defer func() { held = *c }()
		if damaged {
			return h.empty(c)
		}
		return nil
	})
	return held, damaged, err
}

// Receive reads the pack that completes the history of repo.
func (h *History) Receive(pack io.Reader, repo *protocol.Repo, options object.IngestOptions) error {
	name, err := h.Objects.IngestPack(pack, options)
	if err != nil {
		return err
	}
	// A receipt must not outlive a pack in a crash.
	if err := h.Objects.Sync(); err != nil {
		return err
	}
	return h.locked(func(c *contents) error {
		// Another run may have split the pack already, or emptied the history.
		stands := name == "" || slices.ContainsFunc(h.Objects.List(), func(pack object.PackInfo) bool { return pack.Name == name })
		if c.Generation != h.offered && (!repo.Whole || !stands) {
			return ErrIncomplete
		}
		h.offered = c.Generation
		c.Receipts = putFirst(c.Receipts, repo.Receipt, maxReceipts, func(id object.ID) bool { return id == repo.Receipt })
		if !stands {
			return h.save(c)
		}
		arrived := newView(repo)
		if name != "" {
			arrived.Packs = []string{name}
			c.replace(nil, arrived.Packs)
		}
		if repo.Whole {
			c.remember(arrived)
		}
		return h.save(c)
	})
}

// putFirst returns list with item in front, without those that are the same, and no longer than limit.
func putFirst[T any](list []T, item T, limit int, same func(T) bool) []T {
	list = slices.Insert(slices.DeleteFunc(list, same), 0, item)
	return list[:min(len(list), limit)]
}

// replace notes that the packs in next hold just what those in old did. A view must have all of old, or none.
func (c *contents) replace(old, next []string) {
	isOld := func(name string) bool { return slices.Contains(old, name) }
	swap := func(names []string) []string {
		return slices.Compact(slices.Sorted(slices.Values(append(slices.DeleteFunc(slices.Clone(names), isOld), next...))))
	}
	c.Packs = swap(c.Packs)
	for i := range c.Views {
		if slices.ContainsFunc(c.Views[i].Packs, isOld) {
			c.Views[i].Packs = swap(c.Views[i].Packs)
		}
	}
}

// compact merges small packs once there are many. It merges only those that the
// same views have, so that each view is still a list of whole packs.
func (h *History) compact() error {
	const many, small, tooMany, large = 16, 2 << 20, 128, 64 << 20
	smallOnes := func() []object.PackInfo {
		packs, limit := h.Objects.List(), int64(small)
		if len(packs) > tooMany {
			limit = large
		}
		return slices.DeleteFunc(packs, func(pack object.PackInfo) bool { return pack.Size >= limit })
	}
	if len(smallOnes()) <= many {
		return nil
	}
	return h.locked(func(c *contents) error {
		groups := map[string][]string{}
		for _, pack := range smallOnes() {
			var views strings.Builder
			for _, v := range c.Views {
				fmt.Fprint(&views, slices.Contains(v.Packs, pack.Name))
			}
			groups[views.String()] = append(groups[views.String()], pack.Name)
		}
		for _, names := range groups {
			if len(names) < 2 {
				continue
			}
			merged, err := h.Objects.Merge(names)
			if err != nil {
				return err
			}
			c.replace(names, []string{merged})
			if err := h.save(c); err != nil {
				return err
			}
		}
		return nil
	})
}

// prune cuts the history down to its latest view if it holds an object that has
// since been withheld or masked. It returns the store's blobs that the history
// needs, and whether the store had such an object.
func (h *History) prune() (blobs []object.ID, recalled bool, err error) {
	err = h.locked(func(c *contents) error {
		if len(c.Views) == 0 {
			return nil
		}
		latest := c.Views[0]
		blobs = slices.Concat(c.Receipts, latest.Copies)
		for _, v := range c.Views {
			blobs = append(blobs, v.Receipt)
		}
		if !slices.ContainsFunc(latest.Hidden, h.Objects.Has) {
			return nil
		}
		recalled = true
		*c = contents{Generation: rand.Text(), Receipts: []object.ID{latest.Receipt}, Packs: latest.Packs, Views: []view{latest}}
		if err := h.save(c); err != nil {
			return err
		}
		for _, pack := range h.Objects.List() {
			if slices.Contains(latest.Packs, pack.Name) {
				continue
			}
			if err := h.Objects.Remove(pack.Name); err != nil {
				return err
			}
		}
		return nil
	})
	return blobs, recalled, err
}
