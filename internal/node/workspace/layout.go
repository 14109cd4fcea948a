package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// MakeApart creates the folder of a tree that has a Dest, so that it can be mounted there.
func (t *Tree) MakeApart() error {
	if !state.Exists(t.Path()) {
		t.cache = new(tree.Item)
	}
	if err := os.MkdirAll(filepath.Dir(t.Path()), 0o755); err != nil {
		return err
	}
	return t.workspace.ensureFolder(t.Path())
}

// MakeMountPoint makes a folder or an empty file for target, if that lies in
// the workspace or the home. What an earlier command left in the way is removed.
func (w *Workspace) MakeMountPoint(target string, folder bool) error {
	at := w.Home()
	rest, ours := strings.CutPrefix(target, "~/")
	if !ours {
		at = w.Root()
		if rest, ours = strings.CutPrefix(target, protocol.WorkspaceDir+"/"); !ours {
			return nil
		}
	}
	if err := tree.CheckPath(rest); err != nil {
		return err
	}
	names := strings.Split(rest, "/")
	for i, name := range names {
		at = filepath.Join(at, name)
		if folder || i < len(names)-1 {
			if err := w.ensureFolder(at); err != nil {
				return err
			}
		}
	}
	if folder {
		return nil
	}
	if err := state.RemoveAll(at); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.WriteFile(at, nil, 0o644); err != nil {
		return err
	}
	return w.chown(at)
}
