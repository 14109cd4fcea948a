package object

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// ErrMissing is the error for an object that a store does not have.
var ErrMissing = errors.New("no such object")

// A Store is a git object folder. It is safe for concurrent use, and several
// processes may add to one folder: a pack appears whole or not at all.
type Store struct {
	dir     string
	hash    Hash
	root    *os.Root
	foreign bool
	pool    bodyPool
	bases   baseCache

	// listing opens the packs on first use, because many stores are opened and never read.
	listing        sync.Once
	mu             sync.RWMutex
	packs, retired []*pack
	// chains has the ID of each chain as a key.
	chains sync.Map
}

// OpenStore opens one of ferry's own object folders, creating it if need be.
// Those hold packs and chains, but no loose objects.
func OpenStore(dir string, hash Hash) (*Store, error) {
	if err := os.MkdirAll(filepath.Join(dir, "pack"), 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Store{dir: dir, hash: hash, root: root, pool: bodyPool{dir: dir}}, nil
}

// OpenForeign takes over root, an object folder that anyone may have written,
// for reading. Nothing outside it is read, whatever symlinks or alternates it
// holds. Large deltas are expanded in spillDir.
func OpenForeign(root *os.Root, hash Hash, spillDir string) *Store {
	return &Store{hash: hash, root: root, foreign: true, pool: bodyPool{dir: spillDir}}
}

// Dir is the store's folder, as git takes it for an alternate.
func (s *Store) Dir() string { return s.dir }

// Hash is the store's hash function.
func (s *Store) Hash() Hash { return s.hash }

// Close releases the store. No Reader of it may be in use.
func (s *Store) Close() {
	s.retired = append(s.retired, s.packs...)
	s.packs = nil
	s.CloseRetired()
	_ = s.root.Close()
}

// CloseRetired releases the packs that Compact and Prune have replaced, for a
// store that stays open long. No Reader of it may be in use.
func (s *Store) CloseRetired() {
	for _, p := range s.retired {
		_ = syscall.Munmap(p.mapped)
		_ = p.file.Close()
	}
	s.retired = nil
}

// OpenRegular opens a file that must be a regular one, without blocking if it
// turns out to be a FIFO.
func OpenRegular(root *os.Root, name string) (*os.File, int64, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%q is not a regular file", name)
	}
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// open returns the packs, in a list that never changes.
func (s *Store) open() []*pack {
	s.listing.Do(func() {
		s.loadPacks()
		s.loadChains()
	})
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.packs
}

// loadPacks opens the packs that the store has not opened yet. What cannot be
// read is passed over, so its objects count as missing. A pack that vanishes has
// been merged into a new one, which a second listing shows.
func (s *Store) loadPacks() {
	for range 5 {
		folder, err := s.root.OpenFile("pack", os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			return
		}
		names, _ := folder.Readdirnames(-1)
		_ = folder.Close()
		vanished := false
		for _, name := range names {
			if name, ok := strings.CutSuffix(name, ".idx"); ok {
				vanished = errors.Is(s.loadPack(name), fs.ErrNotExist) || vanished
			}
		}
		if !vanished {
			return
		}
	}
}

func (s *Store) loadPack(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.packs, func(p *pack) bool { return p.name == name }) {
		return nil
	}
	indexFile, size, err := OpenRegular(s.root, "pack/"+name+".idx")
	if err != nil {
		return err
	}
	p := &pack{name: name, hash: s.hash, pool: &s.pool, bases: &s.bases}
	p.mapped, err = syscall.Mmap(int(indexFile.Fd()), 0, int(size), syscall.PROT_READ, syscall.MAP_SHARED)
	_ = indexFile.Close()
	if err != nil {
		return err
	}
	if p.index, err = parsePackIndex(p.mapped, s.hash); err == nil {
		p.file, p.size, err = OpenRegular(s.root, "pack/"+name+".pack")
	}
	if err != nil {
		_ = syscall.Munmap(p.mapped)
		return err
	}
	s.packs = append(s.packs, p)
	return nil
}

func (s *Store) find(id ID) (*pack, int64) {
	for _, p := range s.open() {
		if offset, ok := p.index.find(id); ok {
			return p, offset
		}
	}
	return nil, 0
}

// PackOf returns the file name of a pack that lists id, or "".
func (s *Store) PackOf(id ID) string {
	if p, _ := s.find(id); p != nil {
		return p.name + ".pack"
	}
	return ""
}

// Has reports whether the store lists id. Only reading it proves it sound.
func (s *Store) Has(id ID) bool {
	if p, _ := s.find(id); p != nil || s.IsChain(id) {
		return true
	}
	if !s.foreign || id.IsZero() {
		return false
	}
	_, err := s.root.Lstat(LoosePath(id))
	return err == nil
}

// Open starts reading an object.
func (s *Store) Open(id ID) (r *Reader, err error) {
	note := func(err error) error { return err }
	if p, offset := s.find(id); p != nil {
		note = func(err error) error { return s.noteDamage(p, err) }
		r, err = p.open(offset)
	} else if s.IsChain(id) {
		return s.openChain(id)
	} else if !s.Has(id) {
		err = ErrMissing
	} else {
		var file *os.File
		if file, _, err = OpenRegular(s.root, LoosePath(id)); err == nil {
			r, err = openLoose(file)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("object %s: %w", id, note(err))
	}
	r = NewReader(id, r.Kind, r.Size, r.source, r.release)
	r.note = note
	return r, nil
}
