package landing

import (
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/tree"
)

// A layout maps paths to content. A folder's path ends in "/", a symlink's
// content starts with "-> ", and an executable's with "+x ".
type layout map[string]string

// gone removes a path in layout.with.
const gone = "<gone>"

// with returns l after edits, with every folder listed.
func (l layout) with(edits layout) layout {
	out := layout{}
	maps.Copy(out, l)
	maps.Copy(out, edits)
	maps.DeleteFunc(out, func(_, content string) bool { return content == gone })
	for path := range maps.Clone(out) {
		for parent := tree.Parent(path); parent != ""; parent = tree.Parent(parent) {
			out[parent] = ""
		}
	}
	return out
}

func parseContent(path, content string) (object.Mode, string) {
	if isFolderPath(path) {
		return object.Folder, ""
	} else if target, ok := strings.CutPrefix(content, "-> "); ok {
		return object.Symlink, target
	} else if script, ok := strings.CutPrefix(content, "+x "); ok {
		return object.Executable, script
	}
	return object.File, content
}

type memoryBlobs map[object.ID]string

func (m memoryBlobs) Open(id object.ID) (io.ReadCloser, error) {
	content, ok := m[id]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(strings.NewReader(content)), nil
}

func (m memoryBlobs) manifest(l layout, hash object.Hash) (manifest tree.Manifest) {
	for path, content := range l.with(nil) {
		mode, data := parseContent(path, content)
		v := tree.Version{Mode: mode}
		if mode.IsBlob() {
			v.ID, v.Size = hash.Sum(object.Blob, []byte(data)), int64(len(data))
			m[v.ID] = data
		}
		manifest = append(manifest, tree.Entry{Path: path, Version: v})
	}
	manifest.Sort()
	return manifest
}

func difference(sent, returned layout) ([]tree.Change, memoryBlobs) {
	blobs := memoryBlobs{}
	return tree.Diff(blobs.manifest(sent, object.SHA1), blobs.manifest(returned, object.SHA1)), blobs
}

// A scene is a checkout and a result that waits to land in it.
type scene struct {
	t           testbed.Failer
	root, state string
	Request
}

func sceneIn(t testbed.Failer, dir string, sent, returned layout) *scene {
	s := &scene{t: t, root: filepath.Join(dir, "checkout"), state: filepath.Join(dir, "state")}
	s.Run, s.Dir = "r1", filepath.Join(dir, "state", "r1")
	s.Changes, s.Blobs = difference(sent, returned)
	return s
}

// newScene lays out here, after sent has come back as returned.
func newScene(t testbed.Failer, dir string, sent, returned, here layout) *scene {
	s := sceneIn(t, dir, sent, returned)
	s.check(os.RemoveAll(dir))
	s.check(os.MkdirAll(s.root, 0o755))
	s.write(here)
	return s
}

// memoryDir is a temporary folder where a sync is cheap, if there is one.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "landing")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *scene) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

func (s *scene) path(name string) string { return filepath.Join(s.root, name) }

// write edits files in place, as many editors do.
func (s *scene) write(edits layout) {
	s.t.Helper()
	for path, content := range edits {
		if content == gone {
			s.check(os.RemoveAll(s.path(path)))
		}
	}
	for path, content := range (layout{}).with(edits) {
		s.check(os.MkdirAll(s.path(tree.Parent(path)), 0o755))
		switch mode, data := parseContent(path, content); mode {
		case object.Folder:
			s.check(os.MkdirAll(s.path(path), 0o755))
		case object.Symlink:
			s.check(os.Symlink(data, s.path(path)))
		default:
			s.check(os.WriteFile(s.path(path), []byte(data), fs.FileMode(mode&0o777)))
		}
	}
}

func (s *scene) read() layout {
	s.t.Helper()
	found := layout{}
	s.check(filepath.Walk(s.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == s.root {
			return err
		}
		name := path[len(s.root)+1:]
		var data []byte
		switch mode := info.Mode(); {
		case mode.IsDir():
			found[name+"/"] = ""
		case mode&fs.ModeSymlink != 0:
			found[name], err = os.Readlink(path)
			found[name] = "-> " + found[name]
		case !mode.IsRegular():
			found[name] = "special"
		default:
			data, err = os.ReadFile(path)
			if found[name] = string(data); mode&0o100 != 0 {
				found[name] = "+x " + found[name]
			}
		}
		return err
	}))
	return found
}

func (s *scene) expect(when string, want layout) {
	s.t.Helper()
	if got, want := s.read(), want.with(nil); !maps.Equal(got, want) {
		s.t.Fatalf("%s: the checkout differs (-want +got):\n%s", when, cmp.Diff(want, got))
	}
}

func (s *scene) stat(name string) state {
	s.t.Helper()
	found, err := lstat(anywhere(s.path(name)))
	s.check(err)
	return found
}

// An action is something done with the checkout locked.
type action func(*scene, *Checkout) (Outcome, error)

func apply(s *scene, c *Checkout) (Outcome, error) { return c.Apply(context.Background(), s.Request) }

func undo(s *scene, c *Checkout) (Outcome, error) {
	return c.Undo(context.Background(), s.Run, s.Dir, s.Blobs, s.Resolve)
}

// try acts on one goroutine, so that operations come in the same order each time.
func (s *scene) try(act action, intercept func(op, name string) error) (Outcome, error) {
	c, err := lockWith(context.Background(), s.root, s.state, files{workers: 1, intercept: intercept})
	if err != nil {
		return Outcome{}, err
	}
	defer func() { s.check(c.Close()) }()
	return act(s, c)
}

func (s *scene) do(act action) Outcome {
	s.t.Helper()
	c, err := Lock(context.Background(), s.root, s.state)
	s.check(err)
	defer func() { s.check(c.Close()) }()
	outcome, err := act(s, c)
	s.check(err)
	if Interrupted(s.state) {
		s.t.Fatalf("a journal was left")
	}
	return outcome
}

func (s *scene) lands(act action) Outcome {
	s.t.Helper()
	outcome := s.do(act)
	if len(outcome.Conflicts) > 0 {
		s.t.Fatalf("held: %q", outcome.Conflicts)
	}
	return outcome
}

func (s *scene) isHeld(act action) []Conflict {
	s.t.Helper()
	before := s.read()
	outcome := s.do(act)
	if len(outcome.Conflicts) == 0 || len(outcome.Written)+len(outcome.Merged)+len(outcome.Marked) > 0 {
		s.t.Fatalf("not held: %+v", outcome)
	}
	s.expect("held", before)
	return outcome.Conflicts
}

func (s *scene) recover() (recovery *Recovery) {
	s.t.Helper()
	s.do(func(_ *scene, c *Checkout) (Outcome, error) {
		recovery = c.Recovered()
		return Outcome{}, nil
	})
	return recovery
}

func (s *scene) landed() []string {
	s.t.Helper()
	paths, err := Landed(s.Dir)
	s.check(err)
	return paths
}

// lines makes a text of one line for each word.
func lines(words string) string { return strings.ReplaceAll(words, " ", "\n") + "\n" }
