package source

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/testbed"
)

// A scene is a repository, and a state folder that remembers it.
type scene struct {
	*testing.T
	git  testbed.Git
	dir  string
	home *runs.Home
}

func newScene(t *testing.T, files map[string]string) *scene {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	s := &scene{T: t, git: testbed.SystemGit(t), dir: t.TempDir()}
	testbed.Write(t, s.dir, files)
	s.run("init", "-qb", "main")
	s.run("add", "-A")
	s.run("commit", "-qm", "first")
	var err error
	if s.home, err = runs.Open(t.Context(), t.TempDir()); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *scene) run(args ...string) { s.git.Run(s, s.dir, args...) }

func (s *scene) take(include ...string) *Snapshot {
	s.Helper()
	checkout, err := Find(s.Context(), s.dir)
	if err != nil {
		s.Fatal(err)
	}
	snapshotStore, err := s.home.OpenSnapshotStore(s.Context(), s.home.StoreKey(checkout.Identity(), checkout.Hash()), checkout.Hash())
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(snapshotStore.Close)
	snapshot, err := Take(s.Context(), checkout, s.home, snapshotStore,
		Options{Rules: secret.New(nil, nil), Include: include, MaxSize: 1 << 30})
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(snapshot.Close)
	snapshot.SaveCache()
	return snapshot
}

func TestTheOutermostIgnoredFoldersAreListed(t *testing.T) {
	s := newScene(t, map[string]string{
		".gitignore": "node_modules/\nout/\n", "a/node_modules/x/node_modules/y/f": "", "a/kept": "",
		".venv/.gitignore": "*\n", ".venv/bin/python": "", "out/wanted": "", "out/other/f": "",
	})
	for _, visit := range []string{"first", "second"} {
		if diff := cmp.Diff([]string{".venv/", "a/node_modules/", "out/other/"}, s.take("out/wanted").Ignored); diff != "" {
			t.Errorf("the %s snapshot: %s", visit, diff)
		}
	}
}

const token = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0yZ1c2D"

// write waits until the stat cache will keep the files.
func (s *scene) write(files map[string]string) {
	testbed.Write(s, s.dir, files)
	time.Sleep(30 * time.Millisecond)
}

func (s *scene) masks(want ...string) {
	s.Helper()
	var got []string
	for _, masked := range s.take().Masked {
		got = append(got, masked.Path)
	}
	if !slices.Equal(got, want) {
		s.Errorf("masked %q, want %q", got, want)
	}
}

func TestPromise3APasswordIsExcusedOnlyWhileARemoteHasIt(t *testing.T) {
	const line = "url: postgres://app:hunter2-go@db/app\n"
	for _, undo := range [][]string{{"reset", "-q", "HEAD~"},
		{"-c", "alias.untrack=!git rm -qf --cached conf.yml && git commit -qm gone", "untrack"}} {
		s := newScene(t, map[string]string{"conf.yml": "none\n"})
		s.write(map[string]string{"conf.yml": line})
		s.run("commit", "-qam", "password")
		s.run("update-ref", "refs/remotes/origin/main", "HEAD")
		s.write(map[string]string{"conf.yml": line + "more\n"})
		s.masks()
		s.masks()
		s.run(undo...)
		s.masks("conf.yml")
	}
}

func TestPromise3ATokenThatAFilterKeepsOutOfGitIsMasked(t *testing.T) {
	s := newScene(t, map[string]string{".gitattributes": "conf* filter=redact\n"})
	s.run("config", "filter.redact.clean", "sed s/=.*/=/")
	s.write(map[string]string{"conf": "key=" + token + "\n", "conf2": "key=harmless\n"})
	s.run("add", "-A")
	s.run("commit", "-qm", "redacted")
	s.masks("conf")
	s.masks("conf")
}

func TestPromise2AFileIsComparedAgainWhenItsFilterChanges(t *testing.T) {
	s := newScene(t, map[string]string{".gitattributes": "name filter=case\n", "name": "ABC\n"})
	s.write(map[string]string{"name": "abc\n"})
	for _, filter := range []string{"cat", "tr a-z A-Z", "tr b B"} {
		s.run("config", "filter.case.clean", filter)
		if clean := s.take().Indexes[0].Find("name").Flags&protocol.IndexClean != 0; clean != (filter == "tr a-z A-Z") {
			t.Errorf("under the filter %q, clean is %v", filter, clean)
		}
	}
}

func TestPromise3TheSidesOfAConflictAreMasked(t *testing.T) {
	s := newScene(t, map[string]string{"conf": "base\n"})
	s.run("checkout", "-qb", "side")
	s.write(map[string]string{"conf": token + "\n"})
	s.run("commit", "-qam", "side")
	s.run("checkout", "-q", "main")
	s.write(map[string]string{"conf": "main\n"})
	s.run("commit", "-qam", "main")
	s.run("-c", "alias.conflict=!git merge side || true", "conflict")
	s.write(map[string]string{"conf": "settled\n"})
	s.masks("conf")
	s.run("merge", "--quit")
	s.masks("conf")
	for _, e := range s.take().Indexes[0] {
		if e.ID == object.SHA1.Sum(object.Blob, []byte(token+"\n")) {
			t.Errorf("the index has the token's blob at %q", e.Path)
		}
	}
}
