package ferry

import (
	"bytes"
	"context"
	"io"

	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/session"
)

// PullOptions say how to pull.
type PullOptions struct {
	// Hold fetches the work and does not land it. The default is the session's Options.Hold.
	Hold *bool
}

// Pull lands what has changed in the session since it and the checkout were last
// alike, merged with the edits made here. The session's processes pause while its
// files are read. The Result is a run like any other, for Diff, Apply and Undo; if
// nothing has changed, it is Unchanged and has no ID. With conflicts, the error has [CodeHeld].
func (s *Session) Pull(ctx context.Context, options PullOptions) (*Result, error) {
	var pull *runs.Run
	err := s.use(ctx, func(live session.Live) (err error) {
		pull, err = live.Pull(ctx, options.Hold)
		return err
	})
	return conclude(pull, err)
}

// Pushed is what a push has done in a session. Paths are as in a Result, and the lists are never nil.
type Pushed struct {
	// Changes lists what the push changed in the session.
	Changes []Change `json:"changes"`
	// Merged lists the files that got the edits of both sides.
	Merged []string `json:"merged"`
	// Conflicts lists the paths that kept the push from being made.
	Conflicts []Note `json:"conflicts"`
	// Withheld lists the secrets that stayed home.
	Withheld []Withheld `json:"withheld"`
	// Masked lists the files that travelled with a placeholder for each secret.
	Masked []Withheld `json:"masked"`
	// Skipped lists what stayed home for another reason than being a secret.
	Skipped []Note `json:"skipped"`
}

// Push takes what has changed here into the session, merged with the edits made
// there, while its processes pause. With conflicts nothing is written, they are
// listed in what is returned, and the error has [CodeHeld].
func (s *Session) Push(ctx context.Context) (*Pushed, error) {
	var trees []session.Pushed
	err := s.use(ctx, func(live session.Live) (err error) {
		trees, err = live.Push(ctx)
		return err
	})
	if trees == nil {
		return nil, err
	}
	pushed := &Pushed{
		Changes: []Change{}, Merged: []string{}, Conflicts: []Note{}, Withheld: []Withheld{}, Masked: []Withheld{}, Skipped: []Note{},
	}
	for _, tree := range trees {
		pushed.Conflicts = append(pushed.Conflicts, notesAt(tree.Record, tree.Conflicts)...)
		pushed.Withheld = append(pushed.Withheld, withheldAt(tree.Record, tree.Withheld)...)
		pushed.Masked = append(pushed.Masked, withheldAt(tree.Record, tree.Masked)...)
		pushed.Skipped = append(pushed.Skipped, notesAt(tree.Record, tree.Skipped)...)
		if err == nil {
			pushed.Changes = append(pushed.Changes, changesAt(tree.Record, tree.Writes)...)
			pushed.Merged = append(pushed.Merged, pathsAt(tree.Record, tree.Merged)...)
		}
	}
	return pushed, err
}

// ReadFile returns a file of the session's, of up to 256 MiB. Paths inside are
// absolute, count from the Workdir, or start with "~/". The error for one that
// does not exist wraps [fs.ErrNotExist].
func (s *Session) ReadFile(ctx context.Context, name string) (content []byte, err error) {
	err = s.use(ctx, func(live session.Live) (err error) {
		content, err = live.ReadFile(ctx, name)
		return err
	})
	return content, err
}

// Download is ReadFile for a file of any size.
func (s *Session) Download(ctx context.Context, name string, to io.Writer) error {
	return s.use(ctx, func(live session.Live) error { return live.Download(ctx, name, to) })
}

// WriteFile writes a file in the session, whole or not at all, with any folders above it.
func (s *Session) WriteFile(ctx context.Context, name string, content []byte) error {
	return s.Upload(ctx, name, bytes.NewReader(content))
}

// Upload is WriteFile from a reader.
func (s *Session) Upload(ctx context.Context, name string, from io.Reader) error {
	return s.use(ctx, func(live session.Live) error { return live.Upload(ctx, name, from) })
}

// CopyIn copies a file or folder into the session, as cp -r does. The session's
// secret rules apply to what is in a folder, and its .git stays here.
func (s *Session) CopyIn(ctx context.Context, local, dest string) error {
	return s.use(ctx, func(live session.Live) error { return live.CopyIn(ctx, local, dest) })
}

// CopyOut copies a file or folder out of the session, as cp -r does. It
// overwrites what is here, with no undo; Pull merges. Of a folder, it leaves out
// any .git, the files that a landing protects, symlinks that lead to those or out
// of the folder, and what would replace a secret.
func (s *Session) CopyOut(ctx context.Context, source, local string) error {
	return s.use(ctx, func(live session.Live) error { return live.CopyOut(ctx, source, local) })
}
