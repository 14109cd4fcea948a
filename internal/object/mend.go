package object

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A pack that is known to be sound is "sealed": both of its files get the same modification time, a whole second
// in the past. Any write changes that time and so breaks the seal, and a read that meets damage breaks it on
// purpose. Only unsealed packs have to be read in full before they are trusted.

var packSuffixes = []string{".pack", ".idx"}

// Seal gives the files the time that IsSealed looks for.
func Seal(paths ...string) error {
	at := time.Now().Add(-2 * time.Second).Truncate(time.Second)
	for _, path := range paths {
		if err := os.Chtimes(path, time.Time{}, at); err != nil {
			return err
		}
	}
	return nil
}

// IsSealed reports whether the files are there, and nothing has written to them since one Seal.
func IsSealed(paths ...string) bool {
	var first time.Time
	for i, path := range paths {
		info, err := os.Lstat(path)
		if err != nil {
			return false
		}
		if i == 0 {
			first = info.ModTime()
		}
		if first.Nanosecond() != 0 || !first.Equal(info.ModTime()) {
			return false
		}
	}
	return true
}

func (s *Store) filesOf(name string) []string {
	path := filepath.Join(s.dir, "pack", name)
	return []string{path + ".pack", path + ".idx"}
}

func (s *Store) unseal(name string) {
	if !s.foreign {
		_ = os.Chtimes(s.filesOf(name)[0], time.Time{}, time.Now()) // if it fails, the damage is met again
	}
}

// noteDamage returns err, and breaks the pack's seal if err suggests that the pack is damaged.
func (s *Store) noteDamage(p *pack, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if IsDamage(err) {
		s.unseal(p.name)
	}
	return err
}

// IsDamage reports whether err says that stored objects are not as they were written.
func IsDamage(err error) bool {
	return errors.Is(err, ErrCorrupt) || errors.Is(err, ErrChanged)
}

// isSound reads both files of a pack, and checks them against their checksums.
func (s *Store) isSound(name string) bool {
	files := s.filesOf(name)
	return s.hasChecksum(files[0]) && s.hasChecksum(files[1])
}

func (s *Store) hasChecksum(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() < int64(s.hash.Size()) {
		return false
	}
	digest := s.hash.digest()
	if copyExactly(digest, file, info.Size()-int64(s.hash.Size())) != nil {
		return false
	}
	trailer, err := io.ReadAll(file)
	return err == nil && bytes.Equal(trailer, digest.Sum(nil))
}

// Damaged returns the names of the packs that fail their checksums. It reads only unsealed packs unless thorough
// is set, and seals those that prove sound.
func (s *Store) Damaged(thorough bool) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, "pack"))
	for _, entry := range entries {
		name, isIndex := strings.CutSuffix(entry.Name(), ".idx")
		if !isIndex {
			continue
		}
		files := s.filesOf(name)
		sealed := IsSealed(files...)
		switch {
		case sealed && !thorough:
		case !s.isSound(name):
			// Another process may just have merged it into a new one.
			if _, err := os.Lstat(files[1]); err == nil {
				names = append(names, name)
			}
		case !sealed:
			_ = Seal(files...) // if it fails, the pack is read again
		}
	}
	return names
}

// Mend replaces each damaged pack with a pack of the objects that can still be read from it, so that the store
// lists only what it really has. It deletes damaged chains, and counts both.
func (s *Store) Mend(thorough bool) (damaged int, err error) {
	names := s.Damaged(thorough)
	for _, name := range names {
		saved, err := s.salvage(name)
		if err != nil {
			return len(names), err
		}
		if saved != name {
			if err := s.remove(name); err != nil {
				return len(names), err
			}
		}
	}
	if len(names) > 0 {
		s.retire(s.open())
		s.loadPacks()
	}
	return len(names) + s.mendChains(thorough), nil
}

// salvage returns the name of the new pack, or "" if nothing could be saved.
func (s *Store) salvage(name string) (string, error) {
	if path := s.filesOf(name)[0]; s.hasChecksum(path) {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		return s.IngestPack(file, IngestOptions{}) // only the index is damaged
	}
	p, err := s.named(name)
	if err != nil {
		return "", nil //nolint:nilerr // with no index, nothing can be found in it
	}
	batch := s.NewBatch()
	defer batch.Discard()
	for row := range p.index.count {
		err := batch.copy(p, NewID(p.index.rawID(row)))
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path != p.file.Name() {
			return "", err // it is the new pack that cannot be written
		}
	}
	return batch.CommitPack()
}

// Clear removes all packs.
func (s *Store) Clear() error {
	s.retire(s.open())
	entries, _ := os.ReadDir(filepath.Join(s.dir, "pack"))
	for _, entry := range entries {
		if err := s.remove(strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name()))); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the named pack, with its objects.
func (s *Store) Remove(name string) error {
	if p, err := s.named(name); err == nil {
		s.retire([]*pack{p})
	}
	return s.remove(name)
}

// remove deletes a pack's files. The index goes first, because readers find a pack by its index.
func (s *Store) remove(name string) error {
	files := s.filesOf(name)
	for _, path := range []string{files[1], files[0]} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
