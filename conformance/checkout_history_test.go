//go:build linux

package conformance

import (
	"fmt"
	"testing"
)

// longHistory is a script that adds count commits to main, each of which changes a file.
func longHistory(count int) string {
	return fmt.Sprintf(`git init -q
seq %d | awk '{ printf "commit refs/heads/main\ncommitter T <t@example.com> %%d +0000\n" \
	"data <<E\ncommit %%d\nE\nM 644 inline file\ndata <<E\n%%d\nE\n", 1e9+$1, $1, $1 }' |
	git fast-import --quiet
git reset -q --hard
`, count)
}

const countCommits = "git fsck --no-dangling --no-progress; git log -p >/dev/null; git rev-list --count HEAD"

func TestPromise2ALongHistoryIsCutButKeepsTheMergeBase(t *testing.T) {
	w := locally(t)
	w.sh(longHistory(10_050) + "git tag old HEAD~5000; git tag -am recent recent HEAD~3; git notes add -m noted")
	w.run(countCommits + "; git tag; git notes show").exits(0).prints("100\nrecent\nnoted\n")
	if got := w.plan().Repositories; len(got) != 1 || !got[0].Shallow {
		t.Errorf("the plan has %+v", got)
	}
	w.sh("git checkout -qb topic HEAD~300; git commit -q --allow-empty -m topic")
	const compare = "git merge-base main HEAD; git diff main...; git rev-list --count ..main"
	w.run(compare).exits(0).prints(w.sh(compare))
}

func TestPromise2HistoryGrowsAndShrinksOnAWarmNode(t *testing.T) {
	everywhere(t, func(w *world) {
		w.sh(longHistory(150) + "git notes add -m noted")
		w.run(countCommits+"; git notes show", "--history", "3").exits(0).prints("3\nnoted\n")
		w.run(countCommits, "--history", "10").exits(0).prints("10\n")
		w.sh("echo new >file; git commit -qam new")
		w.run(countCommits, "--history", "1").exits(0).prints("1\n")
		w.run(countCommits, "--history", "full").exits(0).prints("151\n")
		w.sh("git reset -q --hard HEAD~20; echo other >file; git commit -qam other; git reflog expire --expire=now --all; " +
			"git gc -q --prune=now")
		w.run(countCommits).exits(0).prints("132\n")
		w.run("ls -A; echo edited >file", "--history", "none").exits(0).prints("file\n")
		w.has("file", "edited\n")
	})
}

func TestPromise2AShallowCloneIsDeepenedOnAWarmNode(t *testing.T) {
	w := locally(t)
	w.sh("mkdir ../origin; (cd ../origin; " + longHistory(20) + "); git clone -q --depth 2 file://$HOME/origin .")
	w.run(countCommits).exits(0).prints("2\n")
	w.sh("git fetch -q --unshallow")
	w.run(countCommits).exits(0).prints("20\n")
}

func TestPromise2ABloblessCloneGetsWhatWasFetchedSince(t *testing.T) {
	w := locally(t)
	w.sh(anOrigin + `(cd ../origin; for n in 3 4; do echo $n >file; echo save-exact=$n >.npmrc; git add -A; git commit -qm npm; done)
		git clone -q --filter=blob:none file://$HOME/origin .`)
	w.travelsWhole("")
	w.run("true", "--ref", "HEAD~").exits(82).says("partial clone", "git checkout")
	w.sh("git checkout -q HEAD~")
	w.travelsWhole("git show HEAD:.npmrc")
}

func TestRefSendsACommitAndNotTheWorkingTree(t *testing.T) {
	w := locally(t)
	w.sh(twoCommits + "ln -s none link; echo A=1 >.env; git add -A; git commit -qm third; git tag -am v1 v1; git branch old HEAD~2" +
		someEdits)
	w.run("git status --short --branch; cat file; ls", "--ref", "old").exits(0).prints("## old\n1\na\nb\nfile\n")
	w.run("git status --short; cat file; ls -A; echo new >b/c/two", "--ref", "v1", "--withhold", "link").
		exits(0).prints("2\n.git\na\nb\nfile\n")
	w.has("b/c/two", "new\n")
	w.has("file", "edited\n")
	w.run("true", "--ref", "nothing").exits(2).says("names no commit")
}
