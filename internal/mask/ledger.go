// Package mask replaces the secrets in a file with placeholders before it
// travels, and puts them back when the file comes home.
//
// Package secret says which bytes are secrets. This package remembers, in a
// Ledger for each repository, which value each placeholder stands for and in
// which file. A value is only ever put back in a file that it was taken from.
// The ledger never leaves home.
package mask

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
)

// A Ledger is what home remembers of one repository's secrets. It only grows,
// and is safe for concurrent use.
type Ledger struct {
	dir string
	// key makes placeholders differ between installations, so that nobody can test a guessed secret against one.
	key []byte

	mu      sync.Mutex
	content content
	changed bool
	// values maps each placeholder to the secret that it stands for.
	values map[string]string
	// restorers are made on first use, by path.
	restorers map[string]*strings.Replacer
}

// content is the part of the ledger that is saved.
type content struct {
	// Root is a checkout of the repository. The ledger is kept while that exists.
	Root string
	// Files has, by path, the secrets that were masked in any version of that file.
	Files map[string][]entry
	// Withheld has the secret values of files that stay home whole, each with the path of its file.
	Withheld map[string]string
	// Noted has the versions whose secrets are in Files or Withheld.
	Noted map[version]bool
}

type entry struct {
	Placeholder, Value, Rule string
	// Private says that the value was found in bytes that no remote has.
	Private bool
}

// A version is a blob at a path: a masked copy, or a withheld file.
type version struct {
	Path string
	ID   object.ID
}

const fileName = "ledger"

// Open reads the ledger in dir, which need not exist yet. seed is a secret that stays the same for this
// installation.
func Open(dir, seed string) (*Ledger, error) {
	key := sha256.Sum256([]byte("placeholders\x00" + seed + "\x00" + filepath.Base(dir)))
	l := &Ledger{
		dir:       dir,
		key:       key[:],
		content:   content{Files: map[string][]entry{}, Withheld: map[string]string{}, Noted: map[version]bool{}},
		values:    map[string]string{},
		restorers: map[string]*strings.Replacer{},
	}
	if err := l.mergeSaved(); err != nil {
		return nil, err
	}
	l.changed = false
	return l, nil
}

// mergeSaved merges in the ledger on disk, to which another process may have added.
func (l *Ledger) mergeSaved() error {
	path := filepath.Join(l.dir, fileName)
	saved, err := state.Load[content](path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fault.New(fault.Transfer, "ferry's list of masked secrets cannot be read (%w); your files are untouched", err).
			WithKind(fault.Damaged).
			WithHint("delete %s; the next run makes it again from your files", path)
	}
	for path, entries := range saved.Files {
		for _, e := range entries {
			l.add(path, e)
		}
	}
	maps.Copy(l.content.Withheld, saved.Withheld)
	maps.Copy(l.content.Noted, saved.Noted)
	return nil
}

func (l *Ledger) add(path string, e entry) {
	if slices.ContainsFunc(l.content.Files[path], func(known entry) bool { return known.Placeholder == e.Placeholder }) {
		return
	}
	l.content.Files[path] = append(l.content.Files[path], e)
	l.values[e.Placeholder] = e.Value
	delete(l.restorers, path)
	l.changed = true
}

// Save makes what was added durable. It must succeed before anything masked is sent.
func (l *Ledger) Save(ctx context.Context, root string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.changed {
		return nil
	}
	lock, err := state.Acquire(ctx, l.dir, state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := l.mergeSaved(); err != nil {
		return err
	}
	l.content.Root = root
	if err := state.Save(filepath.Join(l.dir, fileName), &l.content, state.Durable); err != nil {
		return err
	}
	l.changed = false
	return nil
}

// IsEmpty reports whether no file has ever been masked.
func (l *Ledger) IsEmpty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.content.Files) == 0
}

// Has reports whether some version of the file at path has been masked.
func (l *Ledger) Has(path string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.content.Files[path]) > 0
}

// Note records that the ledger has the secrets of a version of path, so that later snapshots
// need not read it again. id is the copy that Mask made, or the file that Learn was given.
func (l *Ledger) Note(path string, id object.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.content.Noted[version{path, id}] {
		l.content.Noted[version{path, id}] = true
		l.changed = true
	}
}

// Noted reports whether Note was called with these arguments.
func (l *Ledger) Noted(path string, id object.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.content.Noted[version{path, id}]
}

// Discard deletes the ledger in dir if its checkout is gone. The caller knows that no run needs it.
func Discard(dir string) error {
	lock, err := state.TryLock(dir, state.Exclusive)
	if err != nil {
		return nil //nolint:nilerr // it is in use, or gone
	}
	defer lock.Release()
	if saved, err := state.Load[content](filepath.Join(dir, fileName)); err == nil && state.Exists(saved.Root) {
		return nil
	}
	return state.Discard(dir)
}
