//go:build linux

package pod

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
)

// A mirror stands in for the read-only binds under /.ferry. A pod mounts only the folder root there, so the files of
// each bind are linked or copied into root.
type mirror struct {
	root  string
	binds []sandbox.Bind

	mu sync.Mutex
	// seen maps each path in root to the status of the file that it was made from.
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
		target := m.root + strings.TrimPrefix(bind.Target, control.FerryDir)
		err = errors.Join(err, filepath.WalkDir(bind.Source, func(path string, entry fs.DirEntry, err error) error {
			if err == nil {
				err = m.copyIfChanged(path, target+strings.TrimPrefix(path, bind.Source), entry)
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

func (m *mirror) copyIfChanged(source, target string, entry fs.DirEntry) error {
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
