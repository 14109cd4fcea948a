package object

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// PackInfo describes one of a store's packs.
type PackInfo struct {
	// Name is the name of the pack's two files, without ".pack" or ".idx".
	Name string
	Size int64
}

// List describes the packs that the store has open.
func (s *Store) List() (list []PackInfo) {
	for _, p := range s.open() {
		list = append(list, PackInfo{p.name, p.size})
	}
	return list
}

// Refresh catches up with packs that other processes have added, replaced or removed.
func (s *Store) Refresh() {
	before := s.open()
	s.loadPacks()
	var stale []*pack
	for _, p := range before {
		opened, _ := p.file.Stat()
		current, _ := s.root.Stat("pack/" + p.name + ".pack")
		if opened == nil || current == nil || !os.SameFile(opened, current) {
			stale = append(stale, p)
		}
	}
	if len(stale) > 0 {
		s.retire(stale)
		s.loadPacks()
	}
}

func (s *Store) named(name string) (*pack, error) {
	for _, p := range s.open() {
		if p.name == name {
			return p, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
}

// Within returns a function that reports whether one of the named packs lists an object.
func (s *Store) Within(names []string) func(ID) bool {
	packs := slices.DeleteFunc(slices.Clone(s.open()), func(p *pack) bool { return !slices.Contains(names, p.name) })
	return func(id ID) bool {
		return slices.ContainsFunc(packs, func(p *pack) bool {
			_, found := p.index.find(id)
			return found
		})
	}
}

// Merge replaces the named packs with one that has all their objects, and returns its name.
func (s *Store) Merge(names []string) (string, error) {
	batch := s.NewBatch()
	defer batch.Discard()
	var parts []*pack
	for _, name := range names {
		p, err := s.named(name)
		if err != nil {
			return "", err
		}
		if err := batch.merge(p); err != nil {
			return "", err
		}
		parts = append(parts, p)
	}
	merged, err := batch.CommitPack()
	if err != nil {
		return "", err
	}
	return merged, s.replace(slices.DeleteFunc(parts, func(p *pack) bool { return p.name == merged }), batch)
}
