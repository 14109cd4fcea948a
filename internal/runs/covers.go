package runs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// A Cover is what kept a file home until a run's landing took that away.
// Snapshots go on as if it were still there.
type Cover struct {
	// Path is a full one, with no symlink in it. A folder's ends in a slash.
	Path string
	Kind CoverKind
	// Link is the full path of the symlink, for the kind Linked.
	Link string
	Run  string
}

// CoverKind says what kept the file home.
type CoverKind uint8

// The kinds of Cover. Their values are stored.
const (
	// Ignored is an ignore rule.
	Ignored CoverKind = iota + 1
	// Encrypted is the attribute that has git-crypt encrypt the file.
	Encrypted
	// Linked is a symlink that led to the file, and gave it its own name.
	Linked
)

// The covers of all checkouts share one file, since a folder can be sent alone or as part of a larger one.
func (h *Home) coversFile() string { return filepath.Join(h.Dir, "covers", "list") }

// Covers returns all that are on record. They are no cache, and clean-up leaves them.
func (h *Home) Covers() ([]Cover, error) {
	covers, err := state.Load[[]Cover](h.coversFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.Refused, "cannot tell which private files earlier runs have uncovered: %w", err).
			WithKind(fault.Damaged).
			WithHint("check `git status` for files that should be ignored, then delete %s", h.coversFile())
	}
	return covers, nil
}

// ChangeCovers durably replaces the covers by what change makes of them.
func (h *Home) ChangeCovers(ctx context.Context, change func([]Cover) []Cover) error {
	lock, err := state.Acquire(ctx, filepath.Dir(h.coversFile()), state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	covers, err := h.Covers()
	if err != nil {
		return err
	}
	if covers = change(covers); len(covers) > 0 {
		return state.Save(h.coversFile(), &covers, state.Durable)
	}
	if err := os.Remove(h.coversFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
