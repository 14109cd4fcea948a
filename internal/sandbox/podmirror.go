//go:build linux

package sandbox

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// A mirror stands in for read-only binds under /.ferry. A pod has one such
// mount, of root, and each file is linked or copied into that.
type mirror struct {
	root  string
	binds []Bind

	mu sync.Mutex
	// seen has, by its path in root, what each file was made from.
	seen map[string]fs.FileInfo
}

// update adds the files that are new or have changed. It removes none, so a
// pack that the store has merged into another stays readable.
func (m *mirror) update() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seen == nil {
		m.seen = map[string]fs.FileInfo{}
	}
	for _, bind := range m.binds {
		target := m.root + strings.TrimPrefix(bind.Target, ferryDir)
		err = errors.Join(err, filepath.WalkDir(bind.Source, func(path string, entry fs.DirEntry, err error) error {
			if err == nil {
				err = m.reflect(path, target+strings.TrimPrefix(path, bind.Source), entry)
			}
			// Other runs may be writing to the same store.
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		}))
	}
	return err
}

func (m *mirror) reflect(source, target string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	last := m.seen[target]
	switch {
	case last != nil && os.SameFile(last, info) && last.Size() == info.Size() && last.ModTime().Equal(info.ModTime()):
	case info.IsDir():
		err = os.MkdirAll(target, 0o755)
	case info.Mode().IsRegular():
		err = Duplicate(source, target)
	}
	if err == nil {
		m.seen[target] = info
	}
	return err
}

// Duplicate puts the file source at target in one step: as a hard link, or on
// another volume as a copy.
func Duplicate(source, target string) error {
	temp := target + "." + rand.Text()
	defer os.Remove(temp)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if os.Link(source, temp) != nil {
		if err := copyTo(temp, source); err != nil {
			return err
		}
	}
	return os.Rename(temp, target)
}

func copyTo(target, source string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
