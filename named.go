package ferry

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/source"
)

// readNamed reads a file that flag names, from the folder from, and that will
// travel whatever the secret rules say. It may be a pipe, as a shell's <(…) is.
func (k *call) readNamed(flag, from, name string, limit int64) (data []byte, mode object.Mode, err error) {
	path, err := config.ExpandHome(name)
	if err != nil {
		return nil, 0, err
	}
	if !filepath.IsAbs(path) {
		if real, err := filepath.EvalSymlinks(from); err == nil {
			from = real
		}
		path = filepath.Join(from, path)
	}
	if target := linkedWithin(k.root(), filepath.Clean(path)); target != "" {
		return nil, 0, fault.New(fault.Refused, "%s: %q leads by a symlink to %q, and an earlier command could have made that link; nothing was sent", flag, name, target).
			WithHint("if that is the file you mean, name it itself")
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, limit+1))
	}
	if err != nil {
		return nil, 0, fault.New(fault.Usage, "%s: %w", flag, err).WithHint("give a file of this machine's that you can read")
	}
	if int64(len(data)) > limit {
		return nil, 0, fault.New(fault.Usage, "%s: %q is larger than %s", flag, name, source.FormatSize(limit)).WithHint("check that it is the file you meant")
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
		return data, object.Executable, nil
	}
	return data, object.File, nil
}

// linkedWithin returns where in the checkout a path of it leads by a symlink, or
// "". A landing makes such links unasked, but none that leaves the checkout.
func linkedWithin(root, path string) (target string) {
	real := resolve(path)
	if root == "" || !holds(root, real) || fromWithin(root, path) == real {
		return ""
	}
	target, _ = filepath.Rel(root, real)
	return target
}

// fromWithin follows a path's symlinks only until it has entered root.
func fromWithin(root, path string) string {
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	parent = fromWithin(root, parent)
	if path = filepath.Join(parent, filepath.Base(path)); holds(root, parent) {
		return path
	}
	return resolve(path)
}

// readUntilSignal is readNamed for a file that may be a pipe or a terminal, which can stay silent for ever.
func (s *settings) readUntilSignal(ctx context.Context, k *call, flag, from, name string, limit int64) ([]byte, object.Mode, error) {
	var data []byte
	var mode object.Mode
	read := make(chan error, 1)
	go func() {
		var err error
		data, mode, err = k.readNamed(flag, from, name, limit)
		read <- err
	}()
	select {
	case err := <-read:
		return data, mode, err
	case <-ctx.Done():
		return nil, 0, context.Cause(ctx)
	case <-s.Signals:
		return nil, 0, fault.New(fault.Transfer, "interrupted while reading %s %q; nothing was changed", flag, name).WithHint("if it is a pipe, check what writes to it")
	}
}
