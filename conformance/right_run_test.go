//go:build linux

package conformance

import (
	"strings"
	"testing"

	"github.com/ferry/ferry"
)

func TestPromise4AnotherProjectAtThePathHoldsTheResult(t *testing.T) {
	const files = "mkdir ../project; cd ../project; echo old >other; echo a stranger >own;"
	for name, c := range map[string]struct{ make, replace, is string }{
		"repository": {
			"git init -q; git add -A; git commit -qm first", "git init -q; git add -A; git commit -qm unrelated", "another repository",
		},
		"plain": {"true", "true", "another folder"},
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.sh(nineLines + ";" + c.make)
			w.during("rm other; echo new >added", "cp -a . ../kept; cd ..; rm -rf project; cd kept;"+files+c.replace).
				exits(exitHeld).says(c.is)
			w.shows("ls", "other\nown\n")
			w.untouched(func() { w.ferry("apply").exits(exitHeld).says(c.is, "--force") })

			w.sh("cd ..; mv project stranger; mv kept project")
			w.ferry("apply").exits(0)
			w.shows("ls", "added\ntext\n")

			w.sh("cd ..; mv project kept; mv stranger project; echo new >project/added")
			w.untouched(func() { w.ferry("undo").exits(exitHeld).says(c.is) })
		})
	}
}

func TestForceLandsInAnotherRepository(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	w.during("echo new >added", "rm -rf .git; git init -q; git commit -q --allow-empty -m anew").exits(exitHeld)
	w.ferry("apply", "--branch", "b").exits(exitHeld).says("another repository")
	w.ferry("apply", "--force").exits(0)
	w.has("added", "new\n")
	w.ferry("undo").exits(0)
	w.lacks("added")
}

func TestPromise4AFreshCloneThatLacksACommitTakesTheResult(t *testing.T) {
	const reclone = "cd ..; rm -rf project; git clone -q origin project"
	setUp := func(t *testing.T) *world {
		w := locally(t)
		w.commit(nineLines)
		w.sh("git clone -q --bare . ../origin")
		w.commit("sed -i 9s/9/unpushed/ text; touch -d 2020-01-01 text")
		return w
	}
	t.Run("held before", func(t *testing.T) {
		w := setUp(t)
		w.run("sed -i 1s/1/theirs/ text", "--hold").exits(0)
		w.sh(reclone)
		w.ferry("apply").exits(0)
		w.has("text", lines("theirs", "9"))
	})
	t.Run("cloned meanwhile", func(t *testing.T) {
		w := setUp(t)
		w.during("sed -i 1s/1/theirs/ text", reclone).exits(exitHeld).says("no longer in the repository", "--theirs")
		w.ferry("apply", "--theirs").exits(0)
		w.has("text", lines("theirs", "unpushed"))
	})
}

func TestABareUndoTakesTheLastLanding(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	slow := w.pause("echo slow >a", "--name", "slow")
	w.run("echo quick >b", "--name", "quick").exits(0)
	slow.wait().exits(0)
	w.run("true").exits(0)
	w.ferry("undo").exits(0).says("(slow) is undone", "A a")
	w.shows("ls", "b\nother\ntext\n")
	w.untouched(func() { w.ferry("undo").exits(0).says("undone already", "ferry undo "+w.record("quick").ID) })
	w.ferry("apply").exits(0).says("(slow) landed 1 change: A a")
}

func TestABareApplyTakesTheNewestHeldResult(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	slow := w.pause("echo slow >a", "--name", "slow", "--hold")
	w.run("echo quick >b", "--name", "quick", "--hold").exits(0)
	slow.wait().exits(0)
	w.run("echo later >c").exits(0)
	w.ferry("diff").exits(0).says("ferry diff " + w.record("slow").ID)
	w.ferry("apply").exits(0).says("(slow) landed 1 change: A a")
	w.untouched(func() {
		w.ferry("apply").exits(0).says("had no file to write", "ferry apply "+w.record("quick").ID)
		w.run("true", "--hold").exits(0)
		w.ferry("apply").exits(0).says("changed nothing")
	})
	w.run("true").exits(0)
	w.ferry("apply").exits(0).says("(quick) landed 1 change: A b")
}

func TestAllowInApplyCountsFromTheCurrentFolder(t *testing.T) {
	for name, script := range map[string]string{"repository": "git init -q", "plain": "true"} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.sh("mkdir sub; touch sub/file;" + script)
			w.run("echo top >.envrc; echo sub >sub/.envrc", "--name", "it").exits(0)
			w.in("sub").ferry("apply", "it", "--allow", "./.envrc").exits(0)
			w.has("sub/.envrc", "sub\n")
			w.lacks(".envrc")
		})
	}
}

func TestApplyBringsBackWhatWasDiscardedAfterItLanded(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	w.sh("sed -i 9s/9/dirty/ text; echo dirty >>other")
	w.run("sed -i 1s/1/theirs/ text; echo theirs >>other").exits(0)

	w.sh("git checkout -q text; echo later >>other")
	w.ferry("apply").exits(0).says("landed 1 change: M text")
	w.has("text", lines("theirs", "9"))
	w.untouched(func() {
		if said := w.ferry("apply").exits(0).stderr; strings.Contains(said, "landed") {
			t.Errorf("an apply that wrote nothing says: %s", said)
		}
	})

	w.sh("git checkout -q other")
	w.untouched(func() { w.ferry("apply").exits(exitHeld).says("has landed before", "--theirs") })
	w.stands(ferry.Landed)
	w.ferry("wait").exits(0)
	w.ferry("apply", "--theirs").exits(0).says("landed 1 change: M other")
	w.has("other", "old\ndirty\ntheirs\n")
}

func TestApplyDoesNotCountAPartThatWasDiscarded(t *testing.T) {
	w := locally(t)
	w.commit(nineLines)
	w.sh("echo dirty >>other")
	w.run("echo theirs >>other; echo new >added", "--hold").exits(0)
	w.ferry("apply", "last", "other").exits(0).says("landed 1 change: M other, and holds the rest")
	w.sh("git checkout -q other")
	w.ferry("apply").exits(0).says("landed 1 change: A added", `"other" has landed before`)
	w.has("other", "old\n")
}

func TestUndoSaysThatALandingRecordIsDamaged(t *testing.T) {
	for name, damage := range map[string]string{"emptied": ": >", "cut": "truncate -s -3 ", "gone": "rm "} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.commit(nineLines)
			w.run("echo theirs >other").exits(0)
			w.sh(damage + `"$(echo $FERRY_HOME/runs/*/landing-0/landed)"`)
			w.untouched(func() { w.ferry("undo").exits(82).says("cannot be told", "git apply -R") })
			w.shows("ferry diff | git apply -R; cat other", "old\n")
		})
	}
}

func TestRootLeavesNothingOfItsOwnInAUsersRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit(nineLines + "; git config --global safe.directory '*'")
	w.sh("git pack-refs --all; chown -R 54321:54321 .")
	const commits = "mkdir new; echo a >new/a; git add -A; git commit -qm inside; echo b >>text"
	for _, flags := range [][]string{{"--branch", "topic/b"}, nil} {
		w.run(commits, flags...).exits(0).says("refs/ferry")
		w.shows("find . -user root -o -group root", "")
	}
	w.sh("git pack-refs --all; chown -R 54321:54321 .")
	w.ferry("drop").exits(0)
	w.shows("find . -user root -o -group root", "")
}
