package ignore_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferry/ferry/internal/testbed"
)

// An oracle asks real git, in a repository that it reuses.
type oracle struct {
	git          testbed.Git
	gitDir, work string
}

func newOracle(t *testing.T, git testbed.Git) oracle {
	if runtime.GOOS != "linux" {
		t.Skip("needs a file system that takes any bytes in a name and tells letter cases apart")
	}
	o := oracle{git, t.TempDir(), filepath.Join(t.TempDir(), "work")}
	git.Run(t, o.gitDir, "init", "-q", "--bare")
	return o
}

// compare fails unless Pattern gives git's answer for every path.
// files maps a folder to the content of its ignore file.
func (o oracle) compare(t testbed.Failer, files map[string]string, paths []string, foldCase bool) {
	t.Helper()
	if err := errors.Join(os.RemoveAll(o.work), os.Mkdir(o.work, 0o755)); err != nil {
		t.Fatalf("%v", err)
	}
	rules := folded(foldCase)
	for _, dir := range slices.Sorted(maps.Keys(files)) {
		testbed.Write(t, o.work, map[string]string{dir + ".gitignore": files[dir]})
		rules = rules.With(dir, []byte(files[dir]))
	}
	// Git learns from the disk what is a folder.
	for _, path := range paths {
		if err := os.MkdirAll(filepath.Join(o.work, path[:strings.LastIndex(path, "/")+1]), 0o755); err != nil {
			t.Fatalf("%v", err)
		}
	}
	var input strings.Builder
	for _, path := range paths {
		input.WriteString("./" + strings.TrimSuffix(path, "/") + "\x00")
	}
	cmd := o.git.Command(o.work, "--git-dir", o.gitDir, "--work-tree", ".", "-c", fmt.Sprint("core.ignoreCase=", foldCase),
		"check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
	cmd.Stdin = strings.NewReader(input.String())
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {
		t.Fatalf("git check-ignore: %v", err)
	}
	fields := strings.Split(string(out), "\x00")
	for i, path := range paths {
		if info, err := os.Stat(filepath.Join(o.work, path)); err == nil && info.IsDir() {
			path = strings.TrimSuffix(path, "/") + "/"
		}
		want := fields[4*i+2]
		if strings.HasPrefix(want, "!") {
			want = ""
		}
		if got, _ := rules.Pattern(path); got != want {
			t.Fatalf("%q with %q, foldCase %v: ignored by %q, git says %q", path, files, foldCase, got, want)
		}
	}
}

func TestCasesAgreeWithGit(t *testing.T) {
	testbed.EachGit(t, func(t *testing.T, git testbed.Git) {
		o := newOracle(t, git)
		for _, c := range cases {
			o.compare(t, map[string]string{"": c.content}, slices.Concat(c.ignored, c.kept), c.foldCase)
		}
	})
}

func TestClassesAgreeWithGitOnEveryByte(t *testing.T) {
	var paths []string
	for c := 1; c < 256; c++ {
		if c != '/' {
			paths = append(paths, string([]byte{'x', byte(c)}))
		}
	}
	testbed.EachGit(t, func(t *testing.T, git testbed.Git) {
		o := newOracle(t, git)
		for class := range strings.FieldsSeq("alnum alpha blank cntrl digit graph lower print punct space upper xdigit") {
			for _, foldCase := range []bool{false, true} {
				o.compare(t, map[string]string{"": "x[[:" + class + ":]]"}, paths, foldCase)
			}
		}
	})
}

func joined(most int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, most), func(s []string) string { return strings.Join(s, "") })
}

func TestRandomRulesAgreeWithGit(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	// The one form on which versions of git disagree.
	starsAfterLiteral := regexp.MustCompile(`^[^*?[\\]*[^*?[\\/]\*\*`)
	piece := rapid.OneOf(
		joined(1, "a", "b", "A", ".c", "*", "*", "/", "/", "**", "**/", "/**", "?"),
		joined(1, "a", "b", "*", "/", "!", "#", " ", `\`, `\ `, `\/`, `\A`, "[", "]", "-", "\xff", "\r", "\x00"),
		rapid.Map(joined(4, "a", "b", "A", "Z", "-", "-", "]", "[", "!", "^", `\`, "/", ":", "[:", ":]", "[:upper:]", "\xff"),
			func(s string) string { return "[" + s + "]" }),
	)
	line := rapid.Custom(func(t *rapid.T) string {
		return joined(1, "", "", "!").Draw(t, "sign") + strings.Join(rapid.SliceOfN(piece, 1, 4).Draw(t, "pieces"), "")
	}).Filter(func(s string) bool { return !strings.Contains(s, "/") || !starsAfterLiteral.MatchString(s) })
	content := rapid.Map(rapid.SliceOfN(line, 1, 8), func(s []string) string { return strings.Join(s, "\n") })
	name := rapid.OneOf(joined(1, "a", "b"), joined(2, "a", "b", "A", "B", ".c", " ", "-", "]", "[", "!", "#", `\`, "*", "\xff"))
	path := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(name, 1, 4).Draw(t, "names"), "/") + joined(1, "", "", "/").Draw(t, "end")
	})
	testbed.EachGit(t, func(t *testing.T, git testbed.Git) {
		o := newOracle(t, git)
		rapid.Check(t, func(t *rapid.T) {
			files := rapid.MapOfN(rapid.SampledFrom([]string{"", "a/", "a/b/", "b/"}), content, 1, 3).Draw(t, "files")
			o.compare(t, files, rapid.SliceOfN(path, 30, 60).Draw(t, "paths"), rapid.Bool().Draw(t, "foldCase"))
		})
	})
}
