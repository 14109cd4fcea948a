package object

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func (r repo) index() ([]IndexEntry, error) {
	data, err := os.ReadFile(r.dir + "/.git/index")
	must(r, err)
	return ParseIndex(string(data), r.hash)
}

func TestIndexesAreReadAndWrittenAsByGit(t *testing.T) {
	eachRepo(t, func(r repo) {
		testbed.Write(r, r.dir, map[string]string{"a": "a", "dir/one": "1", "dir/other": "2", "odd \n\xff": ""})
		r.run("add", "-A")
		r.run("commit", "-qm", "first")
		id := r.hash.Sum(Blob, nil)
		long := strings.Repeat("long/", nameLengthMask/5+1) + "name"
		r.git.Feed(r, r.dir, fmt.Sprintf("100644 %[1]s 1\tboth\n100755 %[1]s 3\tboth\n120000 %[1]s 0\t%s\n", id, long), "update-index",
			"--index-info")
		r.run("update-index", "--assume-unchanged", "a")
		for _, version := range []string{"2", "3", "4"} {
			if version == "3" {
				testbed.Write(r, r.dir, map[string]string{"intended": "i"})
				r.run("add", "-N", "intended")
				r.run("update-index", "--skip-worktree", "dir/one")
			}
			r.run("update-index", "--index-version", version)
			want := r.run("ls-files", "--stage", "-v", "--debug")
			entries, err := r.index()
			must(r, err)
			testbed.Write(r, r.dir, map[string]string{".git/index": encodeIndex(entries, r.hash)})
			if got := r.run("ls-files", "--stage", "-v", "--debug"); got != want {
				r.Errorf("version %s: git lists\n%s\nwant\n%s", version, got, want)
			}
		}
		r.run("update-index", "--split-index")
		if _, err := r.index(); !errors.Is(err, ErrIndexNeedsGit) {
			r.Errorf("a split index: %v", err)
		}
	})
}
