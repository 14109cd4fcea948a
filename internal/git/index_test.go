package git_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/testbed"
)

func TestEveryKindOfIndexReadsAsGitListsIt(t *testing.T) {
	testbed.EachGit(t, func(t *testing.T, g testbed.Git) {
		t.Setenv("PATH", filepath.Dir(g.Path))
		for _, convert := range []string{"update-index --index-version 4", "update-index --split-index",
			"sparse-checkout set --sparse-index a"} {
			dir := t.TempDir()
			g.Run(t, dir, "init", "-q")
			testbed.Write(t, dir, map[string]string{"a/new\nline": "1", "a/one": "2", "b/c/two": "3"})
			g.Run(t, dir, "add", "-A")
			g.Run(t, dir, "commit", "-qm", "first")
			g.Run(t, dir, strings.Fields(convert)...)
			testbed.Write(t, dir, map[string]string{"a/staged": "4"})
			g.Run(t, dir, "add", "a")

			objects := g.Run(t, dir, "count-objects")
			repo, err := git.Discover(t.Context(), dir)
			if err != nil {
				t.Fatal(err)
			}
			index, err := repo.ReadIndex(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if now := g.Run(t, dir, "count-objects"); now != objects {
				t.Errorf("%s: reading turned %s into %s", convert, objects, now)
			}
			got := ""
			for _, e := range index.Entries {
				tag := "H"
				if e.Flags&object.SkipWorktree != 0 {
					tag = "S"
				}
				got += fmt.Sprintf("%s %o %s 0\t%s\x00", tag, uint32(e.Mode), e.ID, e.Path)
			}
			if want := g.Run(t, dir, "ls-files", "-z", "-t", "--stage"); got != want {
				t.Errorf("%s:\n got %q\nwant %q", convert, got, want)
			}
		}
	})
}
