//go:build linux

package lent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// A record is what the last search has learnt of a Folder. It is stored in Memory.Dir under the Folder's key.
//
// Runs may write one side by side, and any of them may win. That is safe, since a record is believed
// only as far as the statuses in it still hold.
type record struct {
	Folder   Folder
	Listings []listing
	// Swept is when the status of every file was last checked.
	Swept time.Time
	// Repositories are the findings that follow from those in Listings.
	Repositories []Finding
}

func (r *record) findings() (findings []Finding) {
	for _, l := range r.Listings {
		for _, f := range l.Files {
			if f.Finding != nil {
				findings = append(findings, *f.Finding)
			}
		}
	}
	return append(findings, r.Repositories...)
}

// key differs whenever a verdict could.
func (f Folder) key() string {
	return state.Key(f.Path, f.As, fmt.Sprintf("%d %d %q %q %q", secret.Version, f.Kind, f.Withhold, f.Allow, f.Skip))
}

// MemoryDir returns the Memory.Dir of the node whose folder is nodeDir.
func MemoryDir(nodeDir string) string { return filepath.Join(nodeDir, "searched") }

// load returns nil if there is no usable record of folder.
func (m Memory) load(folder Folder) *record {
	if m.Dir == "" {
		return nil
	}
	last, err := state.Load[record](filepath.Join(m.Dir, folder.key()))
	if err != nil {
		return nil
	}
	return &last
}

// save ignores a failure, which only makes the next search take longer.
func (m Memory) save(r *record) {
	if m.Dir != "" && os.MkdirAll(m.Dir, 0o700) == nil {
		_ = state.Save(filepath.Join(m.Dir, r.Folder.key()), r, state.Disposable)
	}
}

// Forget removes the records in a Memory.Dir that have not been written for maxAge.
// The record of a folder that is in use is written at every sweep.
func Forget(dir string, maxAge time.Duration) error {
	var errs []error
	for _, name := range state.Names(dir) {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err != nil || time.Since(info.ModTime()) <= maxAge {
			continue
		}
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
