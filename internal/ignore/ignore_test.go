package ignore_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/tree"
)

type paths = []string

var cases = []struct {
	name, content string
	foldCase      bool
	ignored, kept paths
}{
	{"a name at any depth", "out", false, paths{"out", "a/out/", "a/out/x"}, paths{"outer", "Out"}},
	{"an extension", "*.o\n*.tar.gz", false, paths{".o", "a/b.o", "x.tar.gz"}, paths{"a.oo", "x.gz", "o"}},
	{"folders only", "out/", false, paths{"out/", "a/out/x"}, paths{"b/out"}},
	{"anchored", "/a\nb/c", false, paths{"a", "b/c"}, paths{"x/a", "x/b/c"}},
	{"a star stays in one name", "a/*.c\nb?c/d", false, paths{"a/x.c", "bxc/d"}, paths{"a/b/x.c", "b/c/d"}},
	{"the last match wins", "*.log\n!keep*\nkeep2.log", false, paths{"a.log", "keep2.log"}, paths{"keep.log"}},
	{"no way back into a folder", "a/\n!a/x\nb/*\n!b/x", false, paths{"a/x", "b/y"}, paths{"b/x", "b/"}},
	{"leading stars", "**/a/b", false, paths{"a/b", "x/a/a/b"}, paths{"xa/b", "a/x/b"}},
	{"middle stars", "a/**/b\nc/***/**/d", false, paths{"a/b", "a/x/y/b", "c/d"}, paths{"a/xb", "ab"}},
	{"trailing stars", "a/**\nb/**/", false, paths{"a/x", "a/y/z", "b/c/"}, paths{"a/", "b/x"}},
	{"stars before an escaped slash", `a/**\/b`, false, paths{"a/x/b", "a/x/y/b"}, paths{"a/b"}},
	{"stars inside a name", "a/**b", false, paths{"a/xb"}, paths{"a/x/b"}},
	{"BOM and CRLF", "\ufeffa\r\n\r\nb \r\nc\r", false, paths{"a", "b", "c"}, paths{"a\r", "b "}},
	{"trailing spaces", "a  \nb\\  \nc\t\nd\\\\ ", false, paths{"a", "b ", "c\t", `d\`}, paths{"a ", "b", "b  ", "c"}},
	{"comments and escapes", "#a\n\\#b\n\\!c\n\\*\n #d", false, paths{"#b", "!c", "*", " #d"}, paths{"#a", "c"}},
	{"brackets", "[a-c]1\n[!a]2\n[]]3\n[a-]4\n[\\]-a]5", false, paths{"b1", "b2", "]3", "-4", "^5"}, paths{"d1", "a2", "b4"}},
	{"classes", "[[:digit:]x]1\n[[:a]2", false, paths{"01", "x1", "[2", ":2"}, paths{"a1"}},
	{"a slash in brackets", "a[/x]b", false, paths{"axb"}, paths{"a/b", "c/axb"}},
	{"malformed patterns", "[a\nb\\\n[[:nope:]]\n/\n!\nc//d", false, nil, paths{"[a", "a", "b", `b\`, "n", "c/d"}},
	{"bytes, not characters", "\xff*\nx?\ny??", false, paths{"\xffa", "x\xfe", "yé"}, paths{"xé"}},
	{"NUL ends a line", "a\x00b", false, paths{"a"}, paths{"ab"}},
	{"folded case", "*.O\n/Dir/x\n[A-C]1\né", true, paths{"a.o", "dIR/X", "b1", "B1"}, paths{"É"}},
	{"what git does not fold", "[A]1\n\\B2", true, nil, paths{"A1", "a1", "B2", "b2"}},
}

func TestCovers(t *testing.T) {
	for _, c := range cases {
		rules := folded(c.foldCase).With("", []byte(c.content))
		for want, list := range map[bool]paths{true: c.ignored, false: c.kept} {
			for _, path := range list {
				if got := rules.Covers(path); got != want {
					t.Errorf("%s: Covers(%q) = %v", c.name, path, got)
				}
			}
		}
	}
}

func TestLaterFilesWinInTheirOwnFolder(t *testing.T) {
	root := ignore.Globs(paths{"*.log", "out/"})
	rules := root.With("a/", []byte("*\n!*.log"))
	for path, want := range map[string]bool{"a/x.log": false, "b/x.log": true, "a/x": true, "a/": false, "ab": false, "out/x": false} {
		if got := rules.Ignores(path); got != want {
			t.Errorf("Ignores(%q) = %v", path, got)
		}
	}
	if !root.Ignores("a/x.log") {
		t.Error("With changed the rules it was called on")
	}
}

func TestGlobs(t *testing.T) {
	none := ignore.Globs(paths{""})
	if none != nil || none.Ignores("a") || none.Covers("a") || none.MayMatchBelow("a/") {
		t.Error("no patterns must give nil rules that match nothing")
	}
	rules := ignore.Globs(paths{"#draft#", "./db/*", "!./db/schema", "x**/y"})
	for path, want := range map[string]bool{"a/#draft#": true, "db/dump": true, "a/db/dump": false, "db/schema": false, "xa/y": true,
		"x/a/y": false} {
		if got := rules.Covers(path); got != want {
			t.Errorf("Covers(%q) = %v", path, got)
		}
	}
}

func TestBelow(t *testing.T) {
	for _, c := range []struct {
		dir, pattern, folder string
		may                  bool
	}{
		{"", "*.db", "node_modules/", true},
		{"", "**/x.db", "node_modules/", true},
		{"", "/build/x", "node_modules/", false},
		{"", "/build/x", "build/", true},
		{"", "/build/x", "", true},
		{"", "/build/x", "build/y/", false},
		{"", "/build", "build/y/", true},
		{"", "b*/**/x", "build/y/z/", true},
		{"", "!build/x", "build/", false},
		{"a/b/", "/x", "a/", true},
		{"a/b/", "x", "c/", false},
		{"a/", "b/x", "a/c/", false},
	} {
		rules := (*ignore.Rules)(nil).With(c.dir, []byte(c.pattern))
		if may := rules.MayMatchBelow(c.folder); may != c.may {
			t.Errorf("%+v: MayMatchBelow %v", c, may)
		}
	}
}

func TestLiteralMatchesNothingElse(t *testing.T) {
	names := paths{"a", "x/a", "a ", "a  ", "*", "?", "[a]", `\a`, `a\`, "!a", "#a", "**/a", "b\nc", "d\r", "\xff", "e /"}
	for _, name := range names {
		rules := (*ignore.Rules)(nil).With("", []byte(ignore.Literal(name)+"\n"))
		for _, other := range names {
			if got := rules.Ignores(other); got != (other == name) {
				t.Errorf("%q on %q: %v", ignore.Literal(name), other, got)
			}
		}
	}
}

// A backtracking matcher would never finish these.
func TestHostilePatternsEnd(t *testing.T) {
	rules := ignore.Globs(paths{
		strings.Repeat("*a", 100) + "*b*",
		strings.Repeat("**/a/", 100) + "b/**",
		"[" + strings.Repeat("[:", 1<<20) + "x]b",
	})
	if rules.Covers(strings.Repeat("a", 255)) || rules.Covers(strings.Repeat("a/", 500)) {
		t.Error("matched a path with no b")
	}
}

func FuzzRules(f *testing.F) {
	for _, c := range cases {
		for _, path := range append(c.kept[:1:1], c.ignored...) {
			f.Add(c.content, path, c.foldCase)
		}
	}
	f.Fuzz(func(t *testing.T, content, path string, foldCase bool) {
		rules := folded(foldCase).With("", []byte(content))
		covered := rules.Covers(path)
		if tree.CheckPath(path) != nil {
			return
		}
		parent := tree.Parent(path)
		if want := rules.Covers(parent) || rules.Ignores(path); covered != want {
			t.Errorf("Covers is %v, but the path and its parents say %v", covered, want)
		}
		if covered && !rules.MayMatchBelow(parent) {
			t.Error("MayMatchBelow would skip a covered path")
		}
		if moved := folded(foldCase).With("sub/", []byte(content)); moved.Covers("sub/"+path) != covered {
			t.Error("the same file decides otherwise in a subfolder")
		}
		if !folded(foldCase).With("", []byte(ignore.Literal(path))).Ignores(path) {
			t.Errorf("%q misses its own path", ignore.Literal(path))
		}
	})
}

func BenchmarkIgnores(b *testing.B) {
	var content strings.Builder
	for i := range 12 {
		for _, form := range []string{"name%d", "dir%d/", "*.e%d", "*.x%d.gz", "/out%d", "a/b%d/*.o", "**/gen%d", "log%d*", "*.p%d[cod]"} {
			fmt.Fprintf(&content, form+"\n", i)
		}
	}
	rules := (*ignore.Rules)(nil).With("", []byte(content.String()))
	for b.Loop() {
		rules.Ignores("src/cmd/compile/internal/ssa/rewrite.go")
	}
}
