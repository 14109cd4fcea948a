package config

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// Layout holds what a sandbox shows beside the checkout. Paths are absolute,
// but for a mount's that starts with "~/", which is the node's to expand.
type Layout struct {
	Sources []Source
	Mounts  []Mount
	Files   []File
	Sync    []Sync

	// written has each key's entries as the files have them.
	written [4][]string
}

// Source is the value of --source.
type Source struct{ Path, Name string }

// Mount is the value of --mount.
type Mount struct {
	Path, Name string
	Writable   bool
}

// File is the value of --file.
type File struct {
	Path    string
	Content []byte
	Dest    string
}

// Sync is the value of --sync.
type Sync struct{ Dir, Dest string }

// cutPlace splits PATH[:PLACE] at its last colon, unless all of it is a path that exists.
func cutPlace(text string) (path, place string, err error) {
	colon := strings.LastIndexByte(text, ':')
	if _, missing := os.Lstat(text); colon < 0 || missing == nil {
		path = text
	} else if path, place = text[:colon], text[colon+1:]; place == "" {
		err = fault.New(fault.Usage, "%q has an empty name after its colon", text).WithHint("add the name, or leave the colon out")
	}
	if path == "" {
		err = fault.New(fault.Usage, "%q names no path", text).WithHint("start it with the path")
	}
	return path, place, err
}

// ParseSource reads PATH[:NAME].
func ParseSource(text string) (s Source, err error) {
	s.Path, s.Name, err = cutPlace(text)
	return s, err
}

// ParseMount reads PATH[:NAME][:rw].
func ParseMount(text string) (m Mount, err error) {
	if text, m.Writable = strings.CutSuffix(text, ":rw"); !m.Writable {
		text = strings.TrimSuffix(text, ":ro")
	}
	m.Path, m.Name, err = cutPlace(text)
	return m, err
}

// ParseFile reads SRC:DEST.
func ParseFile(text string) (f File, err error) {
	if f.Path, f.Dest, err = cutPlace(text); err == nil && f.Dest == "" {
		err = fault.New(fault.Usage, "%q names no destination", text).WithHint("write SRC:DEST, such as %s:%s", text, filepath.Base(text))
	}
	return f, err
}

// ParseSync reads DIR[:DEST].
func ParseSync(text string) (s Sync, err error) {
	s.Dir, s.Dest, err = cutPlace(text)
	return s, err
}

var layoutKeys = [...]string{"source", "mount", "file", "sync"}

func (l *Layout) keys(origin string) (keys []key) {
	for i, add := range []func(string) error{
		addParsed(&l.Sources, ParseSource, func(s *Source) (err error) { s.Path, err = homePath(s.Path, origin); return err }),
		addParsed(&l.Mounts, ParseMount, func(m *Mount) (err error) {
			if !strings.HasPrefix(m.Path, "~/") {
				m.Path, err = homePath(m.Path, origin)
			}
			return err
		}),
		addParsed(&l.Files, ParseFile, func(f *File) (err error) { f.Path, err = homePath(f.Path, origin); return err }),
		addParsed(&l.Sync, ParseSync, func(s *Sync) (err error) { s.Dir, err = homePath(s.Dir, origin); return err }),
	} {
		keys = append(keys, key{name: layoutKeys[i], set: addList(&l.written[i], add)})
	}
	return keys
}

func addParsed[T any](to *[]T, parse func(string) (T, error), anchor func(*T) error) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			err = anchor(&value)
		}
		*to = append(*to, value)
		return err
	}
}

// narrowed keeps the user's: all that a project adds lets more out, or more in.
func (l Layout) narrowed(merged Layout, w *widenings) Layout {
	for i, name := range layoutKeys {
		w.list(name, l.written[i], merged.written[i])
	}
	return l
}
