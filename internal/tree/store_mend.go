package tree

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"

	"github.com/ferry/ferry/internal/state"
)

// Has reports whether a manifest can be read. If its file is damaged, or needs
// one that is damaged or gone, it removes the file, so that Put stores it anew.
func (s *ManifestStore) Has(key Key) bool {
	if key == (Key{}) {
		return true
	}
	if !state.Exists(s.path(key)) {
		return false
	}
	file, err := s.read(key)
	usable := err == nil
	if usable && file.anchor != (Key{}) {
		// An anchor that was lost may since have been stored again as a patch, and then cannot serve as an anchor.
		var anchor manifestFile
		anchor, err = s.read(file.anchor)
		usable = err == nil && anchor.anchor == Key{} && state.Exists(s.path(file.anchor))
		if errors.Is(err, state.ErrDamaged) {
			s.discard(file.anchor)
		}
	}
	if !usable && (err == nil || errors.Is(err, state.ErrDamaged) || errors.Is(err, fs.ErrNotExist)) {
		s.discard(key)
	}
	return usable
}

func (s *ManifestStore) discard(key Key) {
	_ = os.Remove(s.path(key)) // if it stays, it is found again
	s.files.mu.Lock()
	defer s.files.mu.Unlock()
	delete(s.files.values, key)
}

// Mend removes every manifest that cannot be read, and returns how many those were.
func (s *ManifestStore) Mend() (removed int) {
	for _, name := range state.Names(s.dir) {
		if key, ok := parseKey(name); ok && !s.Has(key) {
			removed++
		}
	}
	return removed
}

func parseKey(name string) (key Key, ok bool) {
	raw, err := hex.DecodeString(name)
	copy(key[:], raw)
	return key, err == nil && len(raw) == len(key)
}
