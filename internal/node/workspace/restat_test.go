package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

func TestGitTakesTheFilesOfARestampedCopyForUnchanged(t *testing.T) {
	names := []string{"a", "dir/a-name-that-needs-padding", "dir/b", "z"}
	for name, prepare := range map[string]string{
		"version 2":        "true",
		"an extended flag": "git update-index --skip-worktree a",
		"compressed names": "git update-index --index-version 4",
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			sh := func(script string) string {
				cmd := exec.Command("sh", "-ec", script)
				cmd.Dir = dir
				cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
				out, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v: %s", script, err, out)
				}
				return string(out)
			}
			stamp := func(path string) indexStamp {
				var status unix.Stat_t
				if err := unix.Lstat(filepath.Join(dir, path), &status); err != nil {
					t.Fatal(err)
				}
				return stampOf(tree.StatOf(&status))
			}
			sh(`git init -q old; cd old; mkdir dir; for f in a dir/a-name-that-needs-padding dir/b z; do echo $f >$f; done
				git add .; ` + prepare + `; cp -pR . ../new`)
			// The second file is left out of copies, and so must stay as stale as it is.
			copies := map[indexStamp]indexStamp{}
			for _, name := range names[2:] {
				copies[stamp("old/"+name)] = stamp("new/" + name)
			}
			copies[stamp("old/a")] = stamp("new/a")
			path := filepath.Join(dir, "new/.git/index")
			index, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for cut := range index {
				if restamp(append([]byte(nil), index[:cut]...), object.SHA1, copies) {
					t.Fatalf("an index that is cut after %d bytes was taken for a sound one", cut)
				}
			}
			if !restamp(index, object.SHA1, copies) || os.WriteFile(path, index, 0o644) != nil {
				t.Fatal("the index was not changed")
			}
			if stale := sh("cd new; git diff-files --name-only; git fsck 2>/dev/null"); stale != names[1]+"\n" {
				t.Errorf("git finds %q changed", stale)
			}
		})
	}
}
