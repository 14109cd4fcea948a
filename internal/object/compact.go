package object

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/disk"
)

// manyPacks is the number of packs above which opening a store becomes noticeably slow.
const manyPacks = 16

// Compact merges small packs once the store has opened many. Readers in other
// processes are not disturbed: the merged pack is in place before its parts go.
func (s *Store) Compact() error {
	if len(s.packs) <= manyPacks {
		return nil
	}
	packs := slices.SortedFunc(slices.Values(s.open()), func(a, b *pack) int { return cmp.Compare(a.size, b.size) })
	// Leave out packs that dwarf all smaller ones together, so that a byte is
	// rewritten only a logarithmic number of times.
	var smaller int64
	end := manyPacks / 2
	for i, p := range packs {
		if p.size <= 2*smaller {
			end = max(end, i+1)
		}
		smaller += p.size
	}
	batch := s.NewBatch()
	defer batch.Discard()
	for _, p := range slices.Backward(packs[:end]) {
		if err := batch.merge(p); err != nil {
			return err
		}
	}
	// If the largest pack already holds every object, merging would produce that same pack under the same name.
	// Keep it, and delete only the others.
	if len(batch.rows) == packs[end-1].index.count {
		batch.Discard()
		end--
	}
	return s.replace(packs[:end], batch)
}

// merge adds a pack's objects. Git allows no object twice in a pack, so one
// that repeats any is copied object by object.
func (b *Batch) merge(p *pack) error {
	// The merged pack gets a new checksum, which would hide any damage.
	if !b.store.isSound(p.name) {
		return b.store.noteDamage(p, corrupt("%s is damaged", p.name))
	}
	ids := make([]ID, p.index.count)
	for row := range ids {
		ids[row] = NewID(p.index.rawID(row))
	}
	if !slices.ContainsFunc(ids, func(id ID) bool { return b.added[id] }) {
		return b.concatenate(p)
	}
	for _, id := range ids {
		if b.added[id] {
			continue
		}
		if err := b.copy(b.store, id); err != nil {
			return err
		}
	}
	return nil
}

// concatenate appends a pack's entries as they are. Deltas stay valid, since
// they name their base by id or by distance.
func (b *Batch) concatenate(p *pack) error {
	if err := b.begin(); err != nil {
		return err
	}
	rows := make([]indexRow, p.index.count)
	for row := range rows {
		rows[row] = indexRow{id: NewID(p.index.rawID(row)), offset: p.index.offset(row) - packHeaderSize + b.size}
		b.added[rows[row].id] = true
	}
	slices.SortFunc(rows, func(a, b indexRow) int { return cmp.Compare(a.offset, b.offset) })
	b.rows = append(b.rows, rows...)
	size := p.size - packHeaderSize - int64(p.hash.Size())
	return copyExactly((*batchOutput)(b), io.NewSectionReader(p.file, packHeaderSize, size), size)
}

// Prune removes every object that keep refuses. The caller must be the only
// user of the folder.
func (s *Store) Prune(keep func(ID) bool) error {
	if err := s.PruneChains(keep); err != nil {
		return err
	}
	batch := s.NewBatch()
	defer batch.Discard()
	var rewritten []*pack
	for _, p := range s.open() {
		var kept []ID
		for row := range p.index.count {
			if id := NewID(p.index.rawID(row)); keep(id) {
				kept = append(kept, id)
			}
		}
		if len(kept) == p.index.count {
			continue
		}
		rewritten = append(rewritten, p)
		for _, id := range kept {
			if err := batch.copy(s, id); err != nil {
				return err
			}
		}
	}
	if len(rewritten) == 0 {
		return nil
	}
	return s.replace(rewritten, batch)
}

// replace commits batch and deletes the old packs that it replaces. It also deletes temporary files more than a
// day old, which killed processes have left.
func (s *Store) replace(old []*pack, batch *Batch) error {
	if err := errors.Join(batch.Commit(), s.Sync()); err != nil {
		return err
	}
	s.retire(old)
	for _, p := range old {
		if err := s.remove(p.name); err != nil {
			return err
		}
	}
	files, _ := os.ReadDir(s.dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && strings.HasPrefix(file.Name(), tempPrefix) && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.RemoveAll(filepath.Join(s.dir, file.Name()))
		}
	}
	return nil
}

// retire hides packs from new look-ups, but keeps their files open for readers that are still using them.
func (s *Store) retire(old []*pack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packs = slices.DeleteFunc(slices.Clone(s.packs), func(p *pack) bool { return slices.Contains(old, p) })
	s.retired = append(s.retired, old...)
}

// Sync syncs the packs' names, so that nothing written later survives a crash without the packs.
func (s *Store) Sync() error {
	folder, err := s.root.Open("pack")
	if err != nil {
		return err
	}
	return errors.Join(disk.Sync(disk.Ordered, folder), folder.Close())
}

// Folders are those to sync in the place of Sync, for a store that may be new.
func (s *Store) Folders() []string { return []string{s.dir, filepath.Join(s.dir, "pack")} }

// Packs returns the content of each of the store's packs.
func (s *Store) Packs() []*io.SectionReader {
	var packs []*io.SectionReader
	for _, p := range s.open() {
		packs = append(packs, io.NewSectionReader(p.file, 0, p.size))
	}
	return packs
}
