//go:build linux

package conformance

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// A generator writes scripts that do to a checkout what people do.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// path is quoted for the shell. Few names make for many collisions.
func (g generator) path() string {
	folder := g.pick("", "", "", "a/", "a/b/", "build/", "a.txt/", "sp ace/")
	return "'./" + folder + g.pick("a", "a.txt", "b.txt", "a-b", "x.log", "y.bat", "-dash", "new\nline", "bad\xff", "é", "build") + "'"
}

func (g generator) setUp() string {
	script := "git init -q --object-format=" + g.pick("sha1", "sha1", "sha256") + "\n"
	for range 3 {
		script += "git config " + g.pick("core.autocrlf true", "core.autocrlf input", "core.fileMode false", "index.version 4",
			"core.splitIndex true", "core.untrackedCache true", "core.quotePath false", "status.renames false", "gc.auto 0") + "\n"
	}
	return script
}

// step may well fail, as when it deletes what is not there.
func (g generator) step() string {
	path := g.path()
	clear := "mkdir -p \"$(dirname " + path + ")\"; rm -rf " + path + "; "
	write := clear + "printf '" + g.pick("", `1\n`, `2\n`, `1\r\n`, `a\0b`, fmt.Sprintf(`%d\nsame\n`, g.IntN(1000))) + "' >" + path
	const tracked = `"$(git ls-files -z | sed -zn '%dp' | tr -d '\0')"`
	known := "./" + fmt.Sprintf(tracked, 1+g.IntN(4))
	return g.pick(
		write, write, write, write, write+"; git add -f "+path, write+"; git add -N "+path,
		clear+"ln -s "+g.pick("b.txt", "nowhere")+" "+path, clear+"mkdir "+path,
		"test ! -L "+known+" && echo "+g.pick("x", "y")+" >"+known, "rm "+known, "touch -h "+known, "test -f "+known+" && chmod +x "+known,
		"git mv "+known+" "+path, "git rm --cached "+known, "git add -A", "git add -A; git commit -m all", "git add -A; git commit -m all",
		"git commit -m staged", "git commit --amend -m amended", "git reset --soft HEAD~", "git reset", "git status",
		"git checkout -b "+g.pick("one", "two")+" HEAD~", "git checkout "+g.pick("main", "one", "two", "--detach"),
		"git merge --no-edit "+g.pick("main", "one", "two"), "git stash", "git stash pop", "git tag -fam tag v1", "git notes add -fm note",
		"git repack -adq",
		"printf '"+g.pick(`*.log\n`, `build/\n`, `a*\n!a.txt\n`, `/a/**/b*\n`, ``)+"' >"+
			g.pick(".gitignore", "a/.gitignore", ".git/info/exclude"),
		"echo '"+g.pick("*.bat text eol=crlf", "* text=auto", "* -text")+"' >.gitattributes; git add --renormalize .",
	)
}

func (g generator) steps(count int) string {
	var script strings.Builder
	for range count {
		script.WriteString("{ " + g.step() + "; } >/dev/null 2>&1 || true\n")
	}
	return script.String()
}

// FERRY_TEST_SEEDS=FROM-TO tries other seeds.
func TestPromise2GeneratedCheckoutsTravel(t *testing.T) {
	t.Parallel()
	testbed.EachGit(t, func(t *testing.T, git testbed.Git) {
		t.Parallel()
		eachSeed(t, "1-4", func(t *testing.T, seed uint64) {
			w, g := locally(t).withGit(git), generator{rand.New(rand.NewPCG(seed, 0))}
			script, done := g.setUp()+g.steps(30), ""
			for trip := 0; trip < 4 && !t.Failed(); trip++ {
				w.sh(script)
				w.travelsWhole("")
				script, done = g.steps(8), done+script+"# a trip\n"
			}
			if t.Failed() {
				t.Log("the checkout was made by:\n" + done)
			}
		})
	})
}
