package tree

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/ferry/ferry/internal/state"
)

// A Shelf keeps manifests by Key in a folder. Most are kept as a patch to an
// earlier, whole one, their anchor, so a trip that changes little adds little.
// It is safe for concurrent use.
type Shelf struct {
	dir    string
	loaded sync.Map // Key → shelved
}

type shelved struct {
	anchor   Key // zero for a whole manifest
	manifest Manifest
}

// OpenShelf creates dir if need be.
func OpenShelf(dir string) (*Shelf, error) { return &Shelf{dir: dir}, os.MkdirAll(dir, 0o700) }

func (s *Shelf) path(key Key) string { return filepath.Join(s.dir, key.String()) }

// Has reports whether Get can be expected to succeed.
func (s *Shelf) Has(key Key) bool { return key == Key{} || state.Exists(s.path(key)) }

// Get returns a manifest, which the caller must not change.
func (s *Shelf) Get(key Key) (Manifest, error) {
	found, err := s.load(key)
	return found.manifest, err
}

func (s *Shelf) load(key Key) (shelved, error) {
	if key == (Key{}) {
		return shelved{}, nil
	}
	if found, ok := s.loaded.Load(key); ok {
		return found.(shelved), nil
	}
	data, err := state.Read(s.path(key))
	if err != nil {
		return shelved{}, err
	}
	var found shelved
	patch, err := ParsePatch(data[copy(found.anchor[:], data):], math.MaxInt)
	if err != nil {
		return shelved{}, err
	}
	found.manifest = Manifest(patch)
	if found.anchor != (Key{}) {
		anchor, err := s.Get(found.anchor)
		if err != nil {
			return shelved{}, err
		}
		found.manifest = anchor.Apply(patch)
	}
	s.loaded.Store(key, found)
	return found, nil
}

// Put durably stores m, whose Key is key. near names a manifest on the shelf
// that is probably much like it.
func (s *Shelf) Put(key Key, m Manifest, near Key) error {
	if s.Has(key) {
		return nil
	}
	anchor, patch := Key{}, Patch(m)
	if neighbour, err := s.load(near); err == nil {
		if neighbour.anchor != (Key{}) {
			near = neighbour.anchor
		}
		if whole, err := s.Get(near); err == nil {
			if changes := Diff(whole, m); len(changes) < len(m)/8 {
				anchor, patch = near, PatchOf(changes)
			}
		}
	}
	return state.Write(s.path(key), patch.Append(anchor[:]), state.Durable)
}

// Prune removes all manifests but those in keep and their anchors, and calls
// visit with entries that together cover the ones that stay. The caller must be
// the only user of the folder.
func (s *Shelf) Prune(keep []Key, visit func(Entry)) error {
	kept := map[string]bool{}
	for len(keep) > 0 {
		key := keep[0]
		if keep = keep[1:]; key == (Key{}) || kept[key.String()] {
			continue
		}
		data, err := state.Read(s.path(key))
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		var anchor Key
		patch, err := ParsePatch(data[copy(anchor[:], data):], math.MaxInt)
		if err != nil {
			return err
		}
		kept[key.String()], keep = true, append(keep, anchor)
		for _, entry := range patch {
			visit(entry)
		}
	}
	for _, name := range state.Names(s.dir) {
		if !kept[name] {
			if err := os.Remove(filepath.Join(s.dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
