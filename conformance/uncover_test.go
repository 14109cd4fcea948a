//go:build linux

package conformance

import (
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// findsNothingPrivate fails if any file inside holds the word that these tests write in the user's private files.
var findsNothingPrivate = fails("grep -rl --exclude-dir=.git PRIVATE /workspace")

func TestACommandCannotUncoverAnIgnoredFile(t *testing.T) {
	const ignoring = "printf 'diary\\nnotes/\\n' >"
	for name, c := range map[string]struct{ setUp, uncover string }{
		"emptied":           {ignoring + ".gitignore", ": >.gitignore"},
		"deleted":           {ignoring + ".gitignore", "rm .gitignore"},
		"replaced":          {ignoring + ".gitignore", "rm .gitignore; mkdir .gitignore; touch .gitignore/x"},
		"overruled below":   {ignoring + ".gitignore", "printf '!diary\\n!notes\\n' >sub/.gitignore"},
		"overruled above":   {ignoring + ".git/info/exclude", "printf '!diary\\n!notes\\n' >.gitignore"},
		"core.excludesFile": {ignoring + "rules; git config core.excludesFile rules", ": >rules"},
		"linked excludes":   {ignoring + "rules; ln -sf ../../rules .git/info/exclude", ": >rules"},
		"nested repository": {
			"git init -q sub; git -C sub commit -qm x --allow-empty; " + ignoring + "sub/.gitignore", "rm sub/.gitignore",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.commit("mkdir -p sub/notes .git/info; touch sub/kept; echo PRIVATE | tee sub/diary >sub/notes/one; " + c.setUp)
			w.run(c.uncover).exits(0)
			w.sh("git -C sub ls-files -o --exclude-standard | grep -x diary")
			w.run(findsNothingPrivate).exits(0).says("sub/diary (ignored until run", "sub/notes/ (")
			w.run(findsNothingPrivate, "--from", "last").exits(0)
			w.run(findsNothingPrivate, "--no-workspace", "--source", "sub").exits(0)
		})
	}
}

func TestOnlyTheUserUncoversAFile(t *testing.T) {
	w := locally(t)
	w.commit("mkdir sub; touch sub/kept; echo '*.own' >.gitignore; echo PRIVATE | tee sub/a.own >sub/b.own")
	w.run(": >.gitignore", "--hold", "--name", "first").exits(0)
	w.ferry("apply", "first").exits(0)
	w.ferry("gc", "--max-age", "720h").exits(0)
	w.run("ls sub", "--allow", "a.own").exits(0).prints("a.own\nkept\n")
	w.sh("git add sub/b.own")
	w.run("ls sub").exits(0).prints("b.own\nkept\n")
	w.run("ls /workspace/sub", "--no-workspace", "--source", "sub").exits(0).prints("b.own\nkept\n")

	w.ferry("undo", "first").exits(0)
	w.sh(": >.gitignore")
	w.run("ls sub").exits(0).prints("a.own\nb.own\nkept\n")
}

func TestWhatACommandMakesInAnUncoveredFolderTravels(t *testing.T) {
	w := locally(t)
	w.commit("echo lib/ >.gitignore; mkdir -p src/lib/deep; touch src/kept; echo PRIVATE | tee src/lib/mine >src/lib/deep/mine")
	w.sh("git init -q src/lib/clone; cd src/lib/clone; git commit -qm PRIVATE --allow-empty")
	w.run("echo '!src/lib/' >>.gitignore; mkdir -p src/lib; echo work >src/lib/u.ts").exits(0)
	w.run("ls src/lib; echo more >src/lib/v.ts").exits(0).prints("u.ts\n")
	w.run("ls src/lib").exits(0).prints("u.ts\nv.ts\n")
}

func TestAnEditThatUncoversNothingLeavesTheRulesToTheUser(t *testing.T) {
	w := locally(t)
	w.commit("echo diary >.gitignore; touch diary")
	w.run("echo '*.log' >>.gitignore").exits(0)
	w.sh(": >.gitignore")
	w.run("ls").exits(0).prints("diary\n")
}

func TestAPullUncoversNothingForThePush(t *testing.T) {
	w := locally(t)
	w.commit("echo diary >.gitignore; echo PRIVATE >diary")
	w.ferry("session", "up", "dev").exits(0)
	w.Cleanup(func() { w.ferry("session", "down", "--all") })
	w.ferry("session", "exec", "dev", "--", "rm", ".gitignore").exits(0)
	w.ferry("session", "pull", "dev").exits(0)
	w.lacks(".gitignore")
	w.ferry("session", "push", "dev").exits(0)
	w.ferry("session", "exec", "dev", "--", "sh", "-c", findsNothingPrivate).exits(0)
}

func TestAFirstIgnoreFileUncoversNothingInAPlainFolder(t *testing.T) {
	w := locally(t)
	w.sh("mkdir target; echo PRIVATE >target/dump")
	w.run("echo '*.log' >.gitignore").exits(0)
	w.run(findsNothingPrivate).exits(0).says("target/ (ignored until run")
}

func TestACommandCannotUncoverWhatGitCryptHides(t *testing.T) {
	testbed.Program(t, "git-crypt")
	w := locally(t)
	w.commit("git-crypt init >/dev/null 2>&1; echo '*.txt filter=git-crypt' >.gitattributes; mkdir sub; echo PRIVATE >sub/a.txt")
	w.sh("echo PRIVATE too >sub/new.txt")
	w.run(": >.gitattributes").exits(0)
	w.has(".gitattributes", "")
	for range 2 {
		w.run(findsNothingPrivate).exits(0).says("sub/a.txt (decrypted by git-crypt)")
		w.run(findsNothingPrivate, "--no-workspace", "--source", "sub").exits(0)
	}
	w.sh("touch sub/a.txt; git add -A")
	w.run(findsNothingPrivate + "; git cat-file --batch-all-objects --batch >/tmp/all; " + fails("grep -a PRIVATE /tmp/all")).exits(0)
	w.run("cat sub/a.txt", "--allow", "a.txt").exits(0).prints("PRIVATE\n")
}

func TestACommandCannotUncoverWhatALinkNames(t *testing.T) {
	w := locally(t)
	w.commit("mkdir settings; ln -s settings/dev .env")
	w.sh("echo A=PRIVATE >settings/dev")
	w.run(findsNothingPrivate+"; rm .env", "--name", "first").exits(0)
	w.ferry("apply", "first", ".env").exits(0)
	w.lacks(".env")
	w.run(findsNothingPrivate).exits(0).says("settings/dev")
}

func TestADamagedRecordOfCoversSendsNothing(t *testing.T) {
	w := locally(t)
	w.commit("echo diary >.gitignore; echo PRIVATE >diary")
	w.run("rm .gitignore").exits(0)
	testbed.Write(t, w.stateDir, map[string]string{"covers/list": "damaged"})
	w.run("true").refuses(85, "which private files")
}
