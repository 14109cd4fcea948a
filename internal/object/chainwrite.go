package object

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/ferry/ferry/internal/disk"
)

// An Edit names a large blob, and an earlier version of it.
type Edit struct {
	ID, Base ID
	Size     int64
}

// A Holder is a Source that can tell which Store has an object, so that its files can be linked.
type Holder interface {
	// Holding returns nil if none has.
	Holding(ID) *Store
}

// Holding returns the store itself if it has id.
func (s *Store) Holding(id ID) *Store {
	if s.Has(id) {
		return s
	}
	return nil
}

// Holding returns the first store among the sources that has id.
func (sources Sources) Holding(id ID) *Store {
	for _, source := range sources {
		if holder, ok := source.(Holder); ok {
			if store := holder.Holding(id); store != nil {
				return store
			}
		}
	}
	return nil
}

// editing lets one edit be made at a time, which bounds the memory that they take.
var editing sync.Mutex

// AddEdited stores content, durably, as an edit of a version that bases has. After an error, such as ErrUnlike or
// ErrMissing, the store is as it was, and the content can be stored whole.
func (s *Store) AddEdited(edit Edit, content io.Reader, bases Holder) error {
	return s.extend(edit, bases, func(c *chain, out io.Writer) error {
		// The base is not checked. Whatever bytes it has, the edit makes the content out of them.
		base, release, err := c.open(s.dir)
		if err != nil {
			return err
		}
		defer release()
		return writeEditOf(out, base, c.last().size, NewReader(edit.ID, Blob, edit.Size, content, nil))
	}, false)
}

func writeEditOf(out io.Writer, base io.Reader, baseSize int64, content *Reader) error {
	editing.Lock()
	defer editing.Unlock()
	return writeEdit(out, base, baseSize, content, content.Size)
}

// ReceiveEdit stores, durably, what WriteEdit has written. That is not trusted: it can read only edit.Base, and
// counts only if it makes the very blob that edit names. After an error the store is as it was.
func (s *Store) ReceiveEdit(edit Edit, steps io.Reader, bases Holder) error {
	return s.extend(edit, bases, func(_ *chain, out io.Writer) error {
		n, err := io.Copy(out, io.LimitReader(steps, maxEditSize(edit.Size)+1))
		if err == nil && n > maxEditSize(edit.Size) {
			return ErrTooLarge
		}
		return err
	}, true)
}

// WriteEdit writes the steps that lead from edit.Base to edit.ID, both of which objects must have.
func WriteEdit(out io.Writer, edit Edit, objects Holder) error {
	store := objects.Holding(edit.ID)
	if store == nil {
		return ErrMissing
	}
	c, err := store.readChain(edit.ID)
	if err == nil && len(c.versions) > 1 && c.versions[len(c.versions)-2].id == edit.Base {
		file, err := os.Open(c.editPath(len(c.versions) - 1))
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(out, file)
		return err
	}
	base, err := openBase(edit.Base, c, store, objects)
	if err != nil {
		return err
	}
	defer base.Close()
	content, err := store.Open(edit.ID)
	if err != nil {
		return err
	}
	defer content.Close()
	return writeEditOf(out, base.source, base.Size, content)
}

// openBase reads id from c, which is nil or a chain of store, or else from objects.
func openBase(id ID, c *chain, store *Store, objects Holder) (*Reader, error) {
	for n := 0; c != nil && n < len(c.versions); n++ {
		if c.versions[n].id == id {
			return (&chain{c.dir, c.versions[:n+1]}).read(store.dir)
		}
	}
	if holding := objects.Holding(id); holding != nil {
		return holding.Open(id)
	}
	return nil, ErrMissing
}

// Borrow gives the store a large blob that from has, durably, by hard links. It reports whether the store has the blob now.
func (s *Store) Borrow(id ID, from Holder) bool {
	return s.Has(id) || s.withDraft(func(c *chain) error {
		if err := c.link(id, from.Holding(id)); err != nil {
			return err
		}
		_, release, err := c.open(s.dir)
		if err == nil {
			release()
		}
		return err
	}) == nil
}

// Link is Copy for a store that may have chains. It borrows a large blob if it can, at once and whatever becomes of the batch.
func (b *Batch) Link(source Source, id ID) error {
	if b.store.Has(id) {
		return nil
	}
	r, err := source.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	if r.Kind == Blob && r.Size >= Large && b.store.Borrow(id, Sources{source}) {
		return nil
	}
	return b.add(id, r.Kind, r.Size, r)
}

// extend adds a chain that ends in edit.Base and the steps that write makes.
func (s *Store) extend(edit Edit, bases Holder, write func(*chain, io.Writer) error, verify bool) error {
	from := bases.Holding(edit.Base)
	if from == nil {
		return fmt.Errorf("object %s: %w", edit.Base, ErrMissing)
	}
	return s.withDraft(func(c *chain) error {
		if err := c.start(edit.Base, from, s.dir); err != nil {
			return err
		}
		if err := writeNew(c.editPath(len(c.versions)), func(out io.Writer) error { return write(c, out) }); err != nil {
			return err
		}
		c.versions = append(c.versions, version{edit.ID, edit.Size})
		if !verify {
			return nil
		}
		r, err := c.read(s.dir)
		if err != nil {
			return err
		}
		defer r.Close()
		return r.CopyTo(io.Discard)
	})
}

// withDraft installs the chain that fill makes in an empty folder.
func (s *Store) withDraft(fill func(*chain) error) error {
	dir, err := os.MkdirTemp(s.dir, tempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := &chain{dir: dir}
	if err := fill(c); err != nil {
		return err
	}
	var list []byte
	for _, v := range c.versions {
		list = fmt.Appendln(list, v.id, v.size)
	}
	if err := os.WriteFile(filepath.Join(dir, versionsFile), list, 0o444); err != nil {
		return err
	}
	chains := filepath.Join(s.dir, chainsFolder)
	if err := errors.Join(os.MkdirAll(chains, 0o755), syncTree(dir)); err != nil {
		return err
	}
	// If another process has been faster, its chain has the same content.
	if err := os.Rename(dir, s.chainDir(c.last().id)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := syncPaths(chains, s.dir, filepath.Dir(s.dir)); err != nil {
		return err
	}
	s.chains.Store(c.last().id, true)
	return nil
}

func writeNew(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// syncTree flushes linked files too, since git does not flush all of its own.
func syncTree(dir string) error {
	var paths []string
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	if err != nil {
		return err
	}
	return syncPaths(paths...)
}

func syncPaths(paths ...string) error {
	var files []*os.File
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, file)
	}
	return disk.Sync(disk.Ordered, files...)
}
