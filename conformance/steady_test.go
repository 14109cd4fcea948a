//go:build linux

package conformance

import "testing"

// withTwoBranches leaves the branch old checked out. Git needs the filter "slow" for b, after it has written a and before c.
func (w *world) withTwoBranches() {
	w.commit("git checkout -q -b old; echo 'b filter=slow' >.gitattributes; echo old | tee a b >c")
	w.commit("git checkout -q -b new; echo new | tee a b >c")
	w.sh("git checkout -q old")
}

func TestASnapshotWaitsForACheckout(t *testing.T) {
	for _, command := range []string{"checkout -q new", "reset -q --hard new", "merge -q new"} {
		t.Run(command, func(t *testing.T) {
			w := locally(t)
			w.withTwoBranches()
			git := w.start("sh", "-c", "git -c filter.slow.smudge='echo halfway >&3; read go <&4; cat' "+command+" 3>&1 4<&0")
			git.await("halfway")
			run := w.start("sh", "-c", "ferry run -q -- sh -c 'cat a b c; git status --short' 2>&1")
			run.await(`ferry: waiting while git is at work in "` + w.dir + `"`)
			git.wait().exits(0)
			run.wait().exits(0).prints("new\nnew\nnew\n")
		})
	}
}

func TestASnapshotIsTakenAgainIfTheTreeWasRewrittenMeanwhile(t *testing.T) {
	for _, meanwhile := range []string{"git checkout -q new", "ferry apply held"} {
		t.Run(meanwhile, func(t *testing.T) {
			w := locally(t)
			w.withTwoBranches()
			w.run("echo new | tee a b >c", "--hold", "--name", "held").exits(0)
			// Ferry asks git for a new file's attributes after it has listed the tree.
			wrapper := `#!/bin/sh
				PATH=${PATH#*:}
				case $* in *check-attr*)
					mkdir ~/once 2>/dev/null && env -i HOME="$HOME" FERRY_HOME="$FERRY_HOME" PATH="$PATH" ` + meanwhile + ` </dev/null >&2
				esac
				exec git "$@"`
			w.with("WRAPPER=" + wrapper).sh(`echo 1 >fresh; mkdir ~/bin; echo "$WRAPPER" >~/bin/git; chmod +x ~/bin/git`)
			w.withPath(w.home + "/bin").run("cat a b c").exits(0).prints("new\nnew\nnew\n")
		})
	}
}

func TestASnapshotDoesNotWaitForAGitThatWritesNothing(t *testing.T) {
	w := locally(t)
	w.withTwoBranches()
	w.sh("touch .git/index.lock")
	w.run("cat a").exits(0).prints("old\n")

	w.sh("rm .git/index.lock; echo edited >a")
	commit := w.start("sh", "-c", "GIT_EDITOR='echo editing; read go; echo message >' git commit -qa")
	commit.await("editing")
	w.run("cat a").exits(0).prints("edited\n")
	commit.wait().exits(0)

	w.sh("git -c filter.slow.smudge='cat; ferry run -- echo started </dev/null >../by-filter' checkout -q new")
	w.has("../by-filter", "started\n")
}
