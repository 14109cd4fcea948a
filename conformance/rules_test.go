//go:build linux

package conformance

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

const listFiles = `cd "$(git rev-parse --show-toplevel 2>/dev/null || pwd)"
	find . -name .git -prune -o -type f -print | LC_ALL=C sort | xargs`

func TestWithholdTakesTheFormsThatPeopleWrite(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit(`mkdir -p sub/data; for f in a.sql b.txt KEYS.CSV kept sub/data/b.dump; do echo "private $f" >$f; done`)
	w.run(listFiles, "--withhold", "*.{sql,txt}", "--withhold", "keys.csv,b.dump").exits(0).prints("./kept\n")
	w.in("sub").run(listFiles+"; "+fails("git grep -q b.dump HEAD"), "--withhold", "data/b.dump").
		exits(0).prints("./KEYS.CSV ./a.sql ./b.txt ./kept\n")
	w.sh("touch sub/.ferry.toml")
	w.in("sub/data").ferry("plan").exits(0).says("sub/.ferry.toml is not read")
	testbed.Write(t, w.home, map[string]string{".config/ferry/config.toml": "run.withhold = ['" + w.dir + "/a.sql', '~/project/sub']"})
	w.with("FERRY_WITHHOLD=*.{txt,csv}").run(listFiles).exits(0).prints("./kept\n")
	w.untouched(func() {
		w.run("touch ran", "--withhold", `sub\data`).refuses(2, "backslash")
		w.run("touch ran", "--allow", "a,b").refuses(2, "one name or a list")
		w.ferry("mcp", "--withhold", "a[").refuses(2, "never closed")
		w.with("FERRY_CONFIG=typo.toml").run("touch ran").refuses(2, "no such file")
	})
}

func TestAPathAllowsNothingInAnotherTree(t *testing.T) {
	w := locally(t)
	w.sh("mkdir ../lib; echo A=mine >.env; echo A=theirs >../lib/.env")
	w.run("cat .env; ls -A ../lib", "--allow", w.dir+"/.env", "--source", "../lib").exits(0).prints("A=mine\n")
}

func TestWithholdReachesIntoAnotherTreeByItsPath(t *testing.T) {
	w := locally(t)
	w.sh("mkdir ../lib; touch ../lib/a ../lib/b ../lib/kept")
	w.run("ls ../lib", "--source", "../lib", "--withhold", "../lib/a", "--withhold", w.home+"/lib/b").exits(0).prints("kept\n")
}

func TestAnEnvFileOfEndlessReferencesIsRefused(t *testing.T) {
	w := locally(t)
	file := "A=" + strings.Repeat("x", 120_000) + strings.Repeat("\nB=${A}", 40_000)
	testbed.Write(t, w.home, map[string]string{"huge.env": file})
	w.run("true", "--env-file", "../huge.env").refuses(2, "more than 2 MiB")
}

func TestAnUntrustedProjectCannotLoosenARun(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("touch one")
	w.commit(`printf '[run]\nhistory = "full"\nmax_size = "1G"\n' >.ferry.toml`)
	testbed.Write(t, w.home, map[string]string{".config/ferry/config.toml": "[run]\nhistory = 1\nmax_size = '1K'"})
	w.run("git rev-list --count HEAD").exits(0).prints("1\n").says("run.history, run.max_size")
	w.sh("head -c 2000 /dev/zero >large")
	w.run("true").exits(85).says("over the limit")
	w.ferry("trust").exits(0)
	w.run("git rev-list --count HEAD").exits(0).prints(w.sh("git rev-list --count HEAD"))
}

func TestAnOptionalExcludesFileIsRead(t *testing.T) {
	w := locally(t)
	w = w.withPath(filepath.Dir(testbed.NewGit(t).Path))
	w.commit("touch tracked")
	w.sh("touch one two three; mkdir -p ~/.config/git; echo one >~/.config/git/ignore; git config core.excludesFile ':(optional)~/second'")
	for _, want := range []string{"three two", "one three"} {
		w.start("sh", "-c", "git ls-files -o --exclude-standard | xargs").wait().prints(want + "\n")
		w.run("ls | grep -v tracked | xargs").exits(0).prints(want + "\n")
		w.sh("echo two >~/second")
	}
	w.sh("git config core.excludesFile ''; git ls-files -o --exclude-standard | grep -x one")
	w.run("ls one").exits(0)
}

func TestNoProjectConfigLetsAProjectHideNothing(t *testing.T) {
	w := locally(t)
	const hiding = `echo 'run.withhold = ["evil"]' >.ferry.toml; echo notes >.gitignore; echo notes >.worktreeinclude
		echo 1 >evil; echo 2 >notes`
	w.commit(hiding + "; echo 'evil filter=git-crypt text eol=crlf' >.gitattributes")
	w.sh("rm evil; git checkout -q evil")
	w.run("ls").exits(0).prints("notes\n")
	w.run("ls", "--no-project-config").exits(0).prints("evil\n")
	w.run("ls", "--from", "last").exits(0).prints("evil\n")
	w.ferry("session", "up", "scan", "--no-project-config").exits(0)
	w.ferry("session", "push", "scan").exits(0)
	w.ferry("session", "exec", "scan", "--", "ls").exits(0).prints("evil\n")
	w.ferry("session", "down", "scan").exits(0)
	w.sh("git config filter.git-crypt.clean cat")
	w.run("ls", "--no-project-config").exits(0).prints("").says("git-crypt")

	w.sh("echo broken >.ferry.toml; mkdir ../unpacked; cd ../unpacked; " + hiding)
	w = w.with("FERRY_NO_PROJECT_CONFIG=1")
	w.in("../unpacked").run("ls").exits(0).prints("evil\nnotes\n")
	w.run("ls ../unpacked", "--source", "../unpacked").exits(0).prints("evil\nnotes\n")
}

func TestFromObeysTheConfigOfTheRunsOwnProject(t *testing.T) {
	w := locally(t)
	w.commit(`printf '[run]\nhold = true\nwithhold = ["private"]\n' >.ferry.toml; echo 1 >private`)
	w.run("echo one >f", "--name", "first").exits(0)
	w.sh(`mkdir ../other; cd ../other; git init -q; echo 'run.env = ["OTHER=1"]' >.ferry.toml; ferry trust`)
	other := w.in("../other")
	other.run(`cat f; echo "other=$OTHER"; test ! -e private; echo two >f`, "--from", "first").exits(0).prints("one\nother=\n")
	w.lacks("f")
	w.sh(`echo 'run.withhold = ["private", "f"]' >.ferry.toml`)
	other.run("true", "--from", "first").refuses(85, "other secret rules")
}

func TestHugeLimitsMeanNoLimit(t *testing.T) {
	w := locally(t)
	for _, size := range []string{"2000000T", "9223372036854775807"} {
		w.run("echo "+size+" >f", "--max-size", size, "--timeout", "106751d23h47m16s").exits(0)
		w.has("f", size+"\n")
	}
}

func TestNoSecretTravelsInGitsConfig(t *testing.T) {
	w := locally(t)
	token := "ghp_" + strings.Join([]string{"Zq8vN2rT7kLp", "W4xB9mC3dF6h", "J1sY5uA0eG7i"}, "")
	const unknown = "k3Jd9x2LmQ7vT1zR8bN4"
	w.commit("true")
	w.with("T="+token, "U="+unknown).sh(`
		git remote add a "$T@example.com:o/r.git"
		git remote add b "ssh://$U@example.com/o/r.git"
		git remote add c "https://example.com/$T/r.git"
		git remote add d "https://example.com/token/$U.git"
		git remote add e "git@example.com:o/r.git?key=$U"
		git remote add f "git@example.com:o/some-long-name-v2.git"
		git config "url.https://$T@example.com/.insteadOf" https://example.com/
		git config submodule.s.url "https://example.com/$U/s"
		git config "remote.https://example.com/$U/r.fetch" +refs/a:refs/b
		git config branch.main.remote "https://example.com/$U/r"
		git config pretty.mine "%h $T"
		git config user.email "$T@example.com"
		git init -q inner
		git -C inner remote add origin "https://me:$U@example.com/$T/inner.git"`)
	w.run("git config --get-regexp 'url$' | cut -d' ' -f2; " + fails("grep -rl -e "+token+" -e "+unknown+" .git inner/.git")).
		exits(0).prints(`example.com:o/r.git
ssh://example.com/o/r.git
https://example.com/withheld/r.git
https://example.com/token/withheld.git
git@example.com:o/r.git
git@example.com:o/some-long-name-v2.git
https://example.com/withheld/s
`)
}

func TestNoSecretTravelsInASubmodulesAddress(t *testing.T) {
	w := locally(t)
	const password = "k3Jd9x2LmQ7vT1zR8bN4"
	w.sh("git init -q ../lib; git -C ../lib commit -qm one --allow-empty")
	w.commit("git submodule -q add ../lib; git submodule -q set-url lib https://me:" + password + "@example.com/lib.git")
	w.run("git -C lib remote get-url origin; git status --short; ! { git log -p; cat .gitmodules .git/config; } | grep " + password).
		exits(0).prints("https://example.com/lib.git\n")
}
