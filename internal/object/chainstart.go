package object

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// start makes an empty chain end in the blob id that from has, with room for one more edit.
// It copies the blob only if that cannot be linked, or has drifted far from its root.
func (c *chain) start(id ID, from *Store, spillDir string) error {
	err := c.link(id, from)
	if err == nil && len(c.versions) > maxEdits {
		err = c.shorten(from, spillDir)
	}
	if err == nil {
		return nil
	}
	if err := errors.Join(os.RemoveAll(c.dir), os.MkdirAll(filepath.Join(c.dir, filepath.Dir(LoosePath(id))), 0o700)); err != nil {
		return err
	}
	r, err := from.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	c.versions = []version{{id, r.Size}}
	return writeNew(filepath.Join(c.dir, LoosePath(id)), func(out io.Writer) error { return WriteLoose(out, Blob, r.Size, r) })
}

// link gives an empty chain a hard link to each file that from needs to read the blob id.
func (c *chain) link(id ID, from *Store) error {
	if from == nil {
		return ErrMissing
	}
	if from.IsChain(id) {
		return c.linkChain(id, from)
	}
	r, err := from.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	c.versions = []version{{id, r.Size}}
	if p, _ := from.find(id); p != nil {
		return c.linkFiles(from.root.Name(), "pack/"+p.name+".pack", "pack/"+p.name+".idx")
	}
	return c.linkFiles(from.root.Name(), LoosePath(id))
}

func (c *chain) linkChain(id ID, from *Store) error {
	source, err := from.readChain(id)
	if err != nil {
		return err
	}
	c.versions = source.versions
	return filepath.WalkDir(source.dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == versionsFile {
			return err
		}
		return c.linkFiles(source.dir, strings.TrimPrefix(path, source.dir))
	})
}

func (c *chain) linkFiles(dir string, names ...string) error {
	for _, name := range names {
		target := filepath.Join(c.dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		if err := os.Link(filepath.Join(dir, name), target); err != nil {
			return err
		}
	}
	return nil
}

// shorten replaces all edits by one that leads from the root to the last version, which from has.
func (c *chain) shorten(from *Store, spillDir string) error {
	content, err := from.Open(c.last().id)
	if err != nil {
		return err
	}
	defer content.Close()
	for n := 1; n < len(c.versions); n++ {
		if err := os.Remove(c.editPath(n)); err != nil {
			return err
		}
	}
	root, release, err := (&chain{c.dir, c.versions[:1]}).open(spillDir)
	if err != nil {
		return err
	}
	defer release()
	c.versions = []version{c.versions[0], c.last()}
	return writeNew(c.editPath(1), func(out io.Writer) error { return writeEditOf(out, root, c.versions[0].size, content) })
}
