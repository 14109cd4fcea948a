package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

// soundFiles are those of an idle workspace that nothing has touched.
var soundFiles = map[string]string{
	"lent/tree/pack/a.pack": "", "lent/tree/filters": "", "history/0/key/pack/a.pack": "",
	"apart/tree/file": "", "layers/one/file": "", "setup": "", "outgrown": "", "reserve": "", "owed-tree": "",
}

// checkIdle makes an idle workspace, lets damage happen to it, and checks it as a new run does.
func checkIdle(t *testing.T, damage func(dir string) error) (dir string) {
	t.Helper()
	w := &Workspace{Dir: t.TempDir(), ledger: Ledger{Idle: true}}
	testbed.Write(t, w.Dir, soundFiles)
	// The node's umask is fixed, and the tester's is not.
	err := filepath.WalkDir(w.Dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chmod(path, 0o755) })
	if err := errors.Join(err, damage(w.Dir)); err != nil {
		t.Fatal(err)
	}
	w.startChecks()
	if err := w.awaitChecks(); err != nil {
		t.Fatal(err)
	}
	return w.Dir
}

func TestASoundIdleWorkspaceKeepsItsOwnFiles(t *testing.T) {
	dir := checkIdle(t, func(string) error { return nil })
	for name := range soundFiles {
		if !state.Exists(filepath.Join(dir, name)) {
			t.Errorf("%s is gone", name)
		}
	}
}

func TestWhatReplacedAnIdleWorkspacesOwnFilesIsRemoved(t *testing.T) {
	outside := t.TempDir()
	testbed.Write(t, outside, map[string]string{"pack": ""})
	shown := []string{"lent", "lent/tree", "lent/tree/pack", "history", "history/0", "history/0/key", "history/0/key/pack"}
	folders := append([]string{"apart", "layers", stagedFolder}, shown...)
	for name, c := range map[string]struct {
		places []string
		put    func(path string) error
	}{
		"a file":          {folders, func(path string) error { return os.WriteFile(path, nil, 0o644) }},
		"a symlink":       {folders, func(path string) error { return os.Symlink(outside, path) }},
		"a locked folder": {shown, func(path string) error { return os.Mkdir(path, 0) }},
		"a folder": {
			[]string{"lent/tree/filters", "setup", "outgrown", "reserve", "owed-tree"},
			func(path string) error { return os.MkdirAll(path+"/inner", 0o755) },
		},
	} {
		for _, place := range c.places {
			dir := checkIdle(t, func(dir string) error {
				path := filepath.Join(dir, place)
				return errors.Join(os.RemoveAll(path), c.put(path))
			})
			if _, err := os.Lstat(filepath.Join(dir, place)); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s at %s stays", name, place)
			}
		}
	}
	if !state.Exists(outside + "/pack") {
		t.Error("a symlink was followed")
	}
}
