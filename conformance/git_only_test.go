//go:build linux

package conformance

import (
	"strings"
	"testing"
)

func TestPromise4WorkThatIsOnlyStagedIsKept(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	const stage = "echo patched >other; git diff >/tmp/patch; git checkout other; git apply --cached /tmp/patch;" +
		"echo draft >new; git add new; rm new"
	w.run(stage).exits(0).says("left out: new (the command staged a version", "left out: other (the command staged a version")
	w.ferry("gc", "--max-age", "0").exits(0)
	w.shows("tar -xOf $FERRY_HOME/runs/*/attachment-kept .staged/project/new .staged/project/other", "draft\npatched\n")
	w.shows("git status --porcelain", "")
}

func TestOrdinaryWorkWithGitLeavesNothingOut(t *testing.T) {
	w := locally(t)
	w.commit(nineLines + "; echo '*.bat text' >.gitattributes")
	w.sh(`git branch old; git tag v0; git commit -q --allow-empty -m second; printf 'a\r\n' >dirty.bat; echo dirty >>other`)
	for _, script := range []string{
		"git add -A",
		"echo one >>text; git add text; echo two >>text",
		"git mv text moved; git mv moved text",
		"git checkout -qb topic; echo new >new; git add new; git commit -qm new; rm new",
		"git reset -q --soft HEAD~",
	} {
		if said := w.run(script, "--hold").exits(0).stderr; strings.Contains(said, "left out") {
			t.Errorf("%s:\n%s", script, said)
		}
	}
}

func TestABranchOrTagWithNoNewCommitIsNamed(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	head := w.sh("git rev-parse HEAD")[:10]
	w.run("git tag v1; git checkout -qb topic").exits(0).
		says("brought nothing home", "the tag v1 has no new commit", "the branch topic", head)
}

func TestPromise4NotesComeHome(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	w.sh("git notes add -m mine")
	w.run("true").exits(0).says("changed nothing")
	w.run("git notes append -m theirs").exits(0).says("/notes/commits")
	ref := "refs/ferry/" + w.record("last").ID + "/notes/commits"
	w.shows("git cat-file blob "+ref+":$(git rev-parse HEAD); git notes show", "mine\n\ntheirs\nmine\n")
}
