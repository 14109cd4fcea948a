package spec

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
)

// A namedFile is one that an option names. It travels whatever the secret rules say.
type namedFile struct {
	content []byte
	mode    object.Mode
}

// readNamed reads a file that flag names, counted from the folder from. It may
// be a pipe or a terminal, which can stay silent for ever, so the end of ctx gives it up.
func (in inputs) readNamed(ctx context.Context, flag, from, name string, limit int64) (namedFile, error) {
	path, err := settings.ExpandHome(name)
	if err != nil {
		return namedFile{}, err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(paths.Resolve(from), path)
	}
	if target := paths.LinkedWithin(in.call.Root(), filepath.Clean(path)); target != "" {
		return namedFile{}, errLinked(flag, name, target).WithHint("if that is the file you mean, name it itself")
	}
	var file namedFile
	done := make(chan error, 1)
	go func() { done <- file.read(path, limit+1) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		if cause := context.Cause(ctx); !errors.Is(cause, call.ErrInterrupted) {
			return namedFile{}, cause
		}
		return namedFile{}, fault.New(fault.Transfer, "interrupted while reading %s %q; nothing was changed", flag, name).
			WithKind(fault.Interrupted).
			WithHint("if it is a pipe, check what writes to it")
	}
	if err != nil {
		return namedFile{}, fault.New(fault.Usage, "%s: %w", flag, err).WithHint("give a file of this machine's that you can read")
	}
	if int64(len(file.content)) > limit {
		return namedFile{}, fault.New(fault.Usage, "%s: %q is larger than %s", flag, name, source.FormatSize(limit)).
			WithKind(fault.TooLarge).
			WithHint("check that it is the file you meant")
	}
	return file, nil
}

func (f *namedFile) read(path string, limit int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	f.mode = object.File
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
		f.mode = object.Executable
	}
	f.content, err = io.ReadAll(io.LimitReader(file, limit))
	return err
}
