package object

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A store may keep a large blob as a chain: a whole blob, its root, and the edits that lead from there.
//
//	chains/ID/versions     the id and size of the root, and of what each edit makes, one to a line
//	chains/ID/edit-N       the edit that makes version N
//	chains/ID/pack/, XX/   the pack or the loose object that has the root
//
// A chain has a hard link of its own to every file that it needs. So chains share their bytes, yet none depends
// on another, nor on the store or the git repository that its root came from, whatever is collected there. The
// store lists only a chain's last version. Git does not read chains, so a folder that git reads must have none.
const (
	chainsFolder = "chains"
	versionsFile = "versions"
	// damagedSuffix sets a chain aside that has failed a read.
	damagedSuffix = ".damaged"
	// maxEdits is the length of the longest chain.
	maxEdits = 32
)

type version struct {
	id   ID
	size int64
}

// A chain is a folder as described above. Its first version is the root.
type chain struct {
	dir      string
	versions []version
}

func (c *chain) last() version { return c.versions[len(c.versions)-1] }

func (c *chain) editPath(n int) string { return filepath.Join(c.dir, fmt.Sprint("edit-", n)) }

func (s *Store) chainDir(id ID) string { return filepath.Join(s.dir, chainsFolder, id.String()) }

func (s *Store) chainNames() []string {
	if s.foreign {
		return nil
	}
	names, _ := fs.Glob(s.root.FS(), chainsFolder+"/*")
	for i := range names {
		names[i] = filepath.Base(names[i])
	}
	return names
}

func (s *Store) loadChains() {
	for _, name := range s.chainNames() {
		if id, err := ParseID(name); err == nil {
			s.chains.Store(id, true)
		}
	}
}

// IsChain reports whether the store has id as a chain, where git does not find it.
func (s *Store) IsChain(id ID) bool {
	s.open()
	_, found := s.chains.Load(id)
	return found
}

func (s *Store) readChain(id ID) (*chain, error) {
	c := &chain{dir: s.chainDir(id)}
	text, err := os.ReadFile(filepath.Join(c.dir, versionsFile))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		var v version
		var name string
		_, scanErr := fmt.Sscan(line, &name, &v.size)
		if v.id, err = ParseID(name); err != nil || scanErr != nil {
			return nil, corrupt("a chain's list of versions is damaged")
		}
		c.versions = append(c.versions, v)
	}
	if len(c.versions) == 0 || c.last().id != id {
		return nil, corrupt("a chain leads to another object")
	}
	return c, nil
}

// Earlier lists the versions that the chain of id passes through, newest first. It is empty for any other object.
func (s *Store) Earlier(id ID) (ids []ID) {
	if !s.IsChain(id) {
		return nil
	}
	if c, err := s.readChain(id); err == nil {
		for _, v := range slices.Backward(c.versions[:len(c.versions)-1]) {
			ids = append(ids, v.id)
		}
	}
	return ids
}

// open returns the chain's last version, unchecked. A root that is a delta of git's is expanded in spillDir.
func (c *chain) open(spillDir string) (content io.Reader, release func(), err error) {
	folder, err := os.OpenRoot(c.dir)
	if err != nil {
		return nil, nil, err
	}
	objects := OpenForeign(folder, c.last().id.hash, spillDir)
	root, err := objects.Open(c.versions[0].id)
	if err != nil {
		objects.Close()
		return nil, nil, err
	}
	opened := []io.Closer{root}
	release = func() {
		for _, file := range opened {
			_ = file.Close()
		}
		objects.Close()
	}
	content = io.LimitReader(root.source, root.Size)
	for n := 1; n < len(c.versions); n++ {
		file, err := os.Open(c.editPath(n))
		if err != nil {
			release()
			return nil, nil, err
		}
		opened = append(opened, file)
		content = io.LimitReader(&editReader{base: content, edit: bufio.NewReader(file)}, c.versions[n].size)
	}
	return content, release, nil
}

// read returns a Reader of the chain's last version.
func (c *chain) read(spillDir string) (*Reader, error) {
	content, release, err := c.open(spillDir)
	if err != nil {
		return nil, err
	}
	return NewReader(c.last().id, Blob, c.last().size, content, release), nil
}

// openChain is Open for a chain. One that proves damaged is set aside, so that the store no longer lists it.
func (s *Store) openChain(id ID) (r *Reader, err error) {
	note := func(err error) error {
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrMissing) {
			err = corrupt("a part of its chain is missing: %v", err)
		}
		if IsDamage(err) {
			s.chains.Delete(id)
			_ = os.RemoveAll(s.chainDir(id) + damagedSuffix) // if either fails, the damage is met again
			_ = os.Rename(s.chainDir(id), s.chainDir(id)+damagedSuffix)
		}
		return err
	}
	c, err := s.readChain(id)
	if err == nil {
		r, err = c.read(s.dir)
	}
	if err != nil {
		return nil, fmt.Errorf("object %s: %w", id, note(err))
	}
	r.note = note
	return r, nil
}

// Verify reads all of an object, and fails unless it has the content that its id says.
func Verify(source Source, id ID) error {
	r, err := source.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.CopyTo(io.Discard)
}

// mendChains deletes the chains that were found damaged, and counts them. With thorough it first reads every chain.
func (s *Store) mendChains(thorough bool) (damaged int) {
	for _, name := range s.chainNames() {
		if id, err := ParseID(name); err == nil && thorough && IsDamage(Verify(s, id)) {
			name += damagedSuffix
		}
		if strings.HasSuffix(name, damagedSuffix) {
			damaged++
			_ = os.RemoveAll(filepath.Join(s.dir, chainsFolder, name)) // or else the next time
		}
	}
	return damaged
}

// PruneChains removes every chain that keep refuses. The caller must be the only user of the folder.
func (s *Store) PruneChains(keep func(ID) bool) error {
	for _, name := range s.chainNames() {
		id, err := ParseID(name)
		if err == nil && keep(id) {
			continue
		}
		s.chains.Delete(id)
		// A chain loses its name first, so that a crash leaves no half of it listed.
		trash := filepath.Join(s.dir, chainsFolder, name)
		if !id.IsZero() {
			trash += ".old"
			if err := errors.Join(os.RemoveAll(trash), os.Rename(s.chainDir(id), trash)); err != nil {
				return err
			}
		}
		if err := os.RemoveAll(trash); err != nil {
			return err
		}
	}
	return nil
}
