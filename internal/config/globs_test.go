package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/ignore"
)

var globFiles = []string{
	"a.sql", "b.txt", "c,v", "x,y", "my notes.md", "cafe\u0301.doc", "KEYS.CSV", "app/[id]/k", "app/i/k", "tmp/t",
	"data/b.dump", "data/deep/c.dump", "sub/data/b.dump", "sub/only/o", "sub/e", "e",
}

// globHome has globFiles in its project, a link to that, and one to its data.
func globHome(t *testing.T) (h home, root string) {
	files := map[string]string{"lib/l": ""}
	for _, name := range globFiles {
		files["project/"+name] = ""
	}
	h = newHome(t, files)
	h.check(os.Symlink("project", h.path("link")))
	h.check(os.Symlink("data", h.path("project/dumps")))
	root, err := filepath.EvalSymlinks(h.path("project"))
	h.check(err)
	return h, root
}

func covered(rules *ignore.Rules) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(globFiles), func(path string) bool { return !rules.Covers(path) }), " ")
}

func TestGlobsMeanWhatWasMeant(t *testing.T) {
	const refused = "refused"
	all := strings.Join(globFiles, " ")
	h, root := globHome(t)
	for _, c := range []struct{ in, glob, withholds, letsThrough string }{
		{"", "*.{sql,txt}", "a.sql b.txt", "a.sql b.txt"},
		{"", "{a.sql, {b,z}.txt}", "a.sql b.txt", "a.sql b.txt"},
		{"", "*.{sql}", "a.sql", ""},
		{"", "a.sql,b.txt", "a.sql b.txt", refused},
		{"", "a.sql, *.{txt,no},", "a.sql b.txt", refused},
		{"", "x,y", "x,y", refused},
		{"", "*,v", "c,v", refused},
		{"", `x\,y`, "x,y", "x,y"},
		{"", "*.sql *.txt", "a.sql b.txt", ""},
		{"", "my notes.md", "my notes.md", "my notes.md"},
		{"", " *.sql\t", "a.sql", "a.sql"},
		{"", `"*.sql"`, "a.sql", "a.sql"},
		{"", "keys.csv", "KEYS.CSV", ""},
		{"", "CAFÉ.doc", "cafe\u0301.doc", ""},
		{"", "caf[éè].doc", "cafe\u0301.doc", ""},
		{"", "app/[id]/k", "app/[id]/k app/i/k", "app/[id]/k"},
		{"", "data//./b.dump", "data/b.dump", "data/b.dump"},
		{"", "data/**.dump", "data/b.dump data/deep/c.dump", "data/b.dump"},
		{"", `data\*.dump`, "data/b.dump", ""},
		{"", "dumps/b.dump", "data/b.dump", ""},
		{"", "/tmp/*", "tmp/t", "tmp/t"},
		{"", "/tmp/**", "tmp/t", "tmp/t"},
		{"", "ROOT/data/b.dump", "data/b.dump", "data/b.dump"},
		{"", "HOME/link/data/*.dump", "data/b.dump", "data/b.dump"},
		{"", "~/project/e", "e", "e"},
		{"", "~/*/e", "e", refused},
		{"", "~/lib/l", "", refused},
		{"", "../project/e", "e", "e"},
		{"", ".", all, refused},
		{"", "ROOT/", all, refused},
		{"sub/", "./e", "sub/e", "sub/e"},
		{"sub/", "./e/", "", ""},
		{"sub/", "../e", "e", "e"},
		{"sub/", "../../e", "", refused},
		{"sub/", "/e", "e", "e"},
		{"sub/", "data/b.dump", "data/b.dump sub/data/b.dump", refused},
		{"sub/", "only/o", "sub/only/o", "sub/only/o"},
		{"sub/", "data/deep/", "data/deep/c.dump", "data/deep/c.dump"},
		{"sub/", ".", "sub/data/b.dump sub/only/o sub/e", "sub/data/b.dump sub/only/o sub/e"},
	} {
		folder := Folder{Root: root, Subfolder: c.in}
		typed := []string{strings.NewReplacer("ROOT", root, "HOME", h.dir).Replace(c.glob)}
		withhold, err := folder.Withhold(typed)
		if got := covered(ignore.Withholding(withhold)); err != nil || got != c.withholds {
			t.Errorf("--withhold %q in %q: %q withholds %q (%v), want %q", c.glob, c.in, withhold, got, err, c.withholds)
		}
		allow, err := folder.LetThrough("--allow", typed)
		if got := covered(ignore.Globs(allow)); c.letsThrough == refused {
			h.refused(err, "--allow: ")
		} else if err != nil || got != c.letsThrough {
			t.Errorf("--allow %q in %q: %q lets %q through (%v), want %q", c.glob, c.in, allow, got, err, c.letsThrough)
		}
	}
}

func TestGlobsWithNoSafeReadingAreRefused(t *testing.T) {
	h, root := globHome(t)
	for _, glob := range []string{
		"", " ", "!", "/", "a\nb", `data\b.sql`, `.\data`, `C:\x`, `a\`, "a[", "[[:word:]]", "*.{sql,txt", "a{1..3}", `"a`, `["a","b"]`,
		"*.(sql|txt)", "a;b", "^data", `.*\.sql$`, ":(glob)a", "$HOME/a", "${DIR}/a", "~other/a", strings.Repeat("{a,b}", 40),
	} {
		_, err := Folder{Root: root}.Withhold([]string{glob})
		h.refused(err, "--withhold: ")
	}
}

func TestEveryNameCanBeWrittenAsAGlob(t *testing.T) {
	h, root := globHome(t)
	for _, name := range []string{
		"a,b", "{a,b}", "a|b;c", "$HOME/${x}$", "~a/b", `"a"`, "^a", `a\b`, "a ", "a[", "{1..3}", "a\nb", "a\t", "!a",
	} {
		allow, err := Folder{Root: root}.LetThrough("--allow", []string{ignore.Literal(name)})
		h.check(err)
		if !ignore.Globs(allow).Covers(name) {
			t.Errorf("%q is read as %q", name, allow)
		}
	}
}

func TestAnExceptionToWithholdMatchesOnlyAsWritten(t *testing.T) {
	rules := ignore.Withholding([]string{"*.sql", "!schema.sql"})
	if rules.Covers("schema.sql") || !rules.Covers("SCHEMA.SQL") {
		t.Error("the exception must hold for schema.sql, and for no other spelling")
	}
}

func TestGlobsOfConfigsAndVariables(t *testing.T) {
	h, root := globHome(t)
	h.check(os.MkdirAll(filepath.Dir(h.path(userFile)), 0o755))
	h.check(os.WriteFile(h.path(userFile), []byte("[run]\nwithhold = ['~/project/e']\nallow = ['~/project/sub/e', '~/lib/e']"), 0o644))
	h.check(os.WriteFile(h.path(projectFile), []byte("run.withhold = ['"+root+"/tmp']"), 0o644))
	t.Setenv("FERRY_WITHHOLD", `*.{sql,txt}, only/o,x\,y`)
	c, err := LoadIn(Folder{Root: root, Subfolder: "sub/"}, h.path("state"), nil)
	h.check(err)
	h.equal(covered(ignore.Withholding(c.Run.Withhold)), "a.sql b.txt x,y tmp/t sub/only/o e")
	h.equal(c.Run.Allow, []string{"./sub/e"})
	h.equal(Reroot([]string{"../LIB/l"}, root, filepath.Dir(root)+"/lib"), []string{"/l"})
}

func TestAProjectsGlobsCannotCostWithoutBound(t *testing.T) {
	many := strings.Repeat("'"+strings.Repeat("{a,b}", 9)+"',", 4000)
	h := newHome(t, map[string]string{projectFile: "run.withhold = [" + many + "]"})
	_, err := h.load()
	h.refused(err, "more than 50000 globs")

	deep := strings.Repeat("/d", 40)
	if globs := Reroot([]string{strings.Repeat("**/*/", 40) + "key"}, "/top", "/top"+deep); !ignore.Withholding(globs).Covers("key") {
		t.Errorf("%q do not withhold the key", globs)
	}
}
