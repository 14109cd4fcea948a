package tree

import (
	"errors"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/state"
)

// A ManifestStore keeps manifests in a folder, each in a file named by its Key. Most are stored as a patch to an earlier
// manifest that is stored whole, called their anchor, so a trip that changes little adds little. A file holds its
// anchor's Key, or zeros if it has none, followed by an encoded Patch. It is safe for concurrent use.
type ManifestStore struct {
	dir       string
	files     memo[Key, manifestFile]
	manifests memo[Key, Manifest]
	patches   memo[[2]Key, Patch]
}

type manifestFile struct {
	anchor  Key
	encoded string
}

// A memo computes the value for each key once, unless that fails. It is emptied when it is full, because a session
// keeps its store open for days.
type memo[K comparable, T any] struct {
	mu     sync.Mutex
	values map[K]func() (T, error)
}

const memoSize = 12

func (m *memo[K, T]) get(key K, compute func() (T, error)) (T, error) {
	m.mu.Lock()
	once := m.values[key]
	if once == nil {
		if m.values == nil || len(m.values) == memoSize {
			m.values = map[K]func() (T, error){}
		}
		once = sync.OnceValues(compute)
		m.values[key] = once
	}
	m.mu.Unlock()
	value, err := once()
	if err != nil {
		m.mu.Lock()
		delete(m.values, key)
		m.mu.Unlock()
	}
	return value, err
}

// OpenManifestStore opens the store in dir, and creates the folder if need be.
func OpenManifestStore(dir string) (*ManifestStore, error) {
	return &ManifestStore{dir: dir}, os.MkdirAll(dir, 0o700)
}

func (s *ManifestStore) path(key Key) string { return filepath.Join(s.dir, key.String()) }

func (s *ManifestStore) read(key Key) (manifestFile, error) {
	if key == (Key{}) {
		return manifestFile{encoded: string(Patch(nil).Append(nil))}, nil
	}
	return s.files.get(key, func() (file manifestFile, err error) {
		data, err := state.Read(s.path(key))
		file.encoded = data[copy(file.anchor[:], data):]
		return file, err
	})
}

// entries yields a manifest's entries straight from its files. Each entry is valid only until the next is yielded.
// most is an upper bound of their number.
func (s *ManifestStore) entries(key Key) (all iter.Seq[*Entry], most int, err error) {
	whole, err := s.read(key)
	var patch Patch
	if err == nil && whole.anchor != (Key{}) {
		if patch, err = ParsePatch(whole.encoded, math.MaxInt); err == nil {
			whole, err = s.read(whole.anchor)
		}
	}
	in := decoder{data: whole.encoded}
	count := int(min(in.number(), uint64(len(whole.encoded))))
	return func(yield func(*Entry) bool) {
		var e Entry
		for i := range count + 1 {
			if i < count {
				in.entry(&e)
			}
			replaced := i == count
			for ; len(patch) > 0 && (i == count || patch[0].Path <= e.Path); patch = patch[1:] {
				replaced = replaced || patch[0].Path == e.Path
				if patch[0].Exists() && !yield(&patch[0]) {
					return
				}
			}
			if !replaced && !yield(&e) {
				return
			}
		}
	}, count + len(patch), err
}

// Get returns a manifest, which the caller must not change.
func (s *ManifestStore) Get(key Key) (Manifest, error) {
	return s.manifests.get(key, func() (Manifest, error) {
		all, most, err := s.entries(key)
		if err != nil || most == 0 {
			return nil, err
		}
		m := NewManifest(most)
		for e := range all {
			m = append(m, *e)
		}
		return m, nil
	})
}

// Diff returns the patch that turns the manifest named base into m, whose Key
// is key. The caller must not change it.
func (s *ManifestStore) Diff(base, key Key, m Manifest) (Patch, error) {
	if base == (Key{}) {
		return slices.Clip(Patch(m)), nil
	}
	return s.patches.get([2]Key{base, key}, func() (Patch, error) { return s.diff(base, m) })
}

func (s *ManifestStore) diff(base Key, m Manifest) (patch Patch, err error) {
	all, _, err := s.entries(base)
	if err != nil {
		return nil, err
	}
	for old := range all {
		for len(m) > 0 && m[0].Path != old.Path && m[0].Path < old.Path {
			patch = append(patch, m[0])
			m = m[1:]
		}
		if len(m) == 0 || m[0].Path != old.Path {
			patch = append(patch, Entry{Path: old.Path})
			continue
		}
		if m[0].Version != old.Version {
			patch = append(patch, m[0])
		}
		m = m[1:]
	}
	return append(patch, m...), nil
}

// Put stores m, whose Key is key, as state.WriteAhead does. near names a stored manifest that is probably much like it.
func (s *ManifestStore) Put(key Key, m Manifest, near Key) error {
	if s.Has(key) {
		return nil
	}
	patch, err := s.Diff(near, key, m)
	if err != nil {
		near = Key{}
	}
	return s.PutPatched(key, m, near, patch)
}

// PutPatched is Put for a caller that already has the patch from the manifest named base to m.
func (s *ManifestStore) PutPatched(key Key, m Manifest, base Key, patch Patch) error {
	if s.Has(key) {
		return nil
	}
	neighbour, err := s.read(base)
	if err == nil && neighbour.anchor != (Key{}) {
		var earlier Patch
		earlier, err = ParsePatch(neighbour.encoded, math.MaxInt)
		base = neighbour.anchor
		patch = earlier.then(patch)
	}
	if err != nil || base == (Key{}) || len(patch) >= len(m)/8 {
		base = Key{}
		patch = Patch(m)
	}
	// Another writer may have stored it whole meanwhile, and made it an anchor.
	return state.WriteAhead(s.path(key), patch.Append(base[:]))
}

// Prune removes all manifests but those in keep and their anchors, and calls
// visit with entries that together cover the ones that stay. The caller must be
// the only user of the folder.
func (s *ManifestStore) Prune(keep []Key, visit func(Entry)) error {
	kept := map[string]bool{}
	for len(keep) > 0 {
		key := keep[0]
		keep = keep[1:]
		if key == (Key{}) || kept[key.String()] {
			continue
		}
		// Each file is read through a store of its own, so that they are not all cached in memory at once.
		file, err := (&ManifestStore{dir: s.dir}).read(key)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, state.ErrDamaged) {
			continue
		} else if err != nil {
			return err
		}
		patch, err := ParsePatch(file.encoded, math.MaxInt)
		if err != nil {
			return err
		}
		kept[key.String()] = true
		keep = append(keep, file.anchor)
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
