package git_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/testbed"
)

func mergeTexts(t *testing.T, dir string, out io.Writer, ours, base, theirs string) (bool, error) {
	testbed.Write(t, dir, map[string]string{"-o": ours, "b": base, "t": theirs})
	return git.At(dir).MergeFile(t.Context(), out, git.MergeSide{Path: "-o", Label: "O"},
		git.MergeSide{Path: "b", Label: "B"}, git.MergeSide{Path: "t", Label: "T"})
}

func TestPromise4MergeFileIgnoresConfig(t *testing.T) {
	testbed.EachGit(t, func(t *testing.T, g testbed.Git) {
		dir := t.TempDir()
		g.Run(t, dir, "init", "-q")
		g.Run(t, dir, "config", "merge.conflictStyle", "diff3")
		testbed.Write(t, dir, map[string]string{"global": "[merge]\nconflictStyle = zdiff3\n"})
		t.Setenv("PATH", filepath.Dir(g.Path)+string(os.PathListSeparator)+os.Getenv("PATH"))
		t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(dir, "global"))
		t.Setenv("GIT_CONFIG_PARAMETERS", "'merge.conflictStyle=diff3'")
		for _, c := range []struct {
			ours, theirs, want string
			clean              bool
		}{
			{"one\n2\n3\n", "1\n2\nthree", "one\n2\nthree", true},
			{"one\n2\n3\n", "uno\n2\n3\n", "<<<<<<< O\none\n=======\nuno\n>>>>>>> T\n2\n3\n", false},
		} {
			var out strings.Builder
			clean, err := mergeTexts(t, dir, &out, c.ours, "1\n2\n3\n", c.theirs)
			if err != nil || clean != c.clean || out.String() != c.want {
				t.Errorf("got %q, %v, %v; want %q, %v", &out, clean, err, c.want, c.clean)
			}
		}
	})
}

func TestPromise4MergeFileReportsFailures(t *testing.T) {
	testbed.SystemGit(t)
	if _, err := mergeTexts(t, t.TempDir(), io.Discard, "a\x00", "b", "c"); err == nil {
		t.Error("binary input was merged")
	}
	reader, full := io.Pipe()
	noSpace := errors.New("no space")
	_ = reader.CloseWithError(noSpace)
	if _, err := mergeTexts(t, t.TempDir(), full, "a\n", "b\n", "c\n"); !errors.Is(err, noSpace) {
		t.Errorf("a failed write of a conflict gave %v", err)
	}
}
