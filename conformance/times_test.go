//go:build linux

package conformance

import (
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// generated commits a chain of files that make has made, each of which sorts before its source.
// It can also copy a file to the ignored build/.
func generated(w *world) *world {
	w.needs(builtInSandbox) // the tests' images have no make
	testbed.Program(w, "make")
	w.commit(`echo build/ >.gitignore; echo one >z; echo other >other
		printf 'a: m\n\t@cut -c1 m >a; echo made a\nm: z\n\t@cp z m; echo made m\n' >Makefile
		printf 'build/%%: %%\n\t@mkdir -p build; cp $< $@; echo made $@\n' >>Makefile
		touch -d 2001-01-01 z other Makefile; make -s; touch -d 2002-01-01 m; touch -d 2003-01-01 a`)
	return w
}

// later makes each of its arguments in turn the newest file at home, however coarse the clock is.
const later = `later() { for f; do for other in *; do until [ $f = $other -o $f -nt $other ]; do touch $f; done; done; done; }; `

func TestPromise2WhatIsUpToDateAtHomeIsSoInside(t *testing.T) {
	everywhere(t, func(w *world) {
		generated(w)
		const build = "make -s"
		w.run(build + "; date -ur z +%Y").exits(0).prints("2001\n")
		w.run(build, "--ref", "HEAD", "--fresh").exits(0).prints("")
		w.run(build, "--fresh").exits(0).prints("")

		// An edit rebuilds, and does so again when its result is not kept, whether or not it is committed.
		w.sh(later + "echo only >z; later z")
		w.run(build, "--hold").exits(0).prints("made m\nmade a\n")
		w.sh("git commit -qam edit")
		w.run(build, "--hold").exits(0).prints("made m\nmade a\n")

		// Home's own make gives a the content that it had.
		w.sh(later + "make -s; later m a")
		w.run(build).exits(0).prints("")
		w.run("echo inside >z", "--hold").exits(0)
		w.run(build).exits(0).prints("")
		w.sh(later + "later m")
		w.run(build).exits(0).prints("made a\n")

		// Home's clock may be ahead of the node's.
		w.sh("touch -d '+1 hour' z; touch -d '+2 hours' m; touch -d '+3 hours' a")
		w.run(build+"; touch /tmp/now; find z m a -newer /tmp/now", "--fresh").exits(0).prints("")
	})
}

func TestPromise2TimesTravelToEveryKindOfNode(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch -d 2001-01-01 z; touch -d 2002-01-01 a")
		w.run("date -ur z +%Y; date -ur a +%Y").exits(0).prints("2001\n2002\n")
		w.sh("echo edit | tee z >a; touch -d 1991-01-01 z; touch -d 1992-01-01 a")
		w.run("stat -c '%y %n' a z | sort | sed 's/.* //'").exits(0).prints("z\na\n")
	}, inDocker)
}

func TestPromise2AFileThatGoesBackIsBuiltAgain(t *testing.T) {
	w := generated(locally(t).needs(lastingWorkspace))
	const build = "make -s a build/z build/other"
	w.run(build).exits(0).prints("made build/z\nmade build/other\n")
	w.run("echo inside >other; "+build, "--hold").exits(0).prints("made build/other\n")
	w.run(build + "; cat build/other").exits(0).prints("made build/other\nother\n")
	w.sh("echo older >other; touch -d 1999-01-01 other")
	w.run(build + "; cat build/other").exits(0).prints("made build/other\nolder\n")

	// What has landed was built from already.
	w.run("echo landed >other; " + build).exits(0).prints("made build/other\n")
	w.run(build).exits(0).prints("")

	// A new workspace inherits build/, and a is as it was there.
	w.sh(later + "echo only >z; make -s; later z m a")
	w.run("make -s a build/z", "--net", "a.invalid").exits(0).prints("made build/z\n")
}

func TestPromise2MakeJudgesAsAtHomeAfterAFileGoesBack(t *testing.T) {
	w := generated(locally(t).needs(lastingWorkspace))
	w.run("make -s build/other; echo inside >z", "--hold").exits(0)
	w.run("make -s").exits(0).prints("")

	// Now m is out of date at home, and stays so whatever a result that is not kept makes of it.
	w.commit("echo two >z; touch -d 2004-01-01 z")
	for range 3 {
		w.run("make -s; cat a", "--hold").exits(0).prints("made m\nmade a\nt\n")
	}

	// To make, a target is up to date if it has the time of its source.
	w.commit("make -s; touch -d 2005-01-01 z m a")
	w.run("echo inside >z", "--hold").exits(0)
	w.run("make -s").exits(0).prints("")
}

func TestPromise2APushAndAWatchKeepTheOrderOfTimes(t *testing.T) {
	w := generated(locally(t))
	w.ferry("session", "up", "timed").exits(0)
	defer func() { w.ferry("session", "down", "timed").exits(0) }()
	w.ferry("exec", "timed", "--", "make", "-s", "a", "build/z").exits(0).prints("made build/z\n")
	w.sh("echo two >z; make -s; touch -d 1991-01-01 z; touch -d 1992-01-01 m; touch -d 1993-01-01 a")
	w.ferry("session", "push", "timed").exits(0)
	w.ferry("exec", "timed", "--", "sh", "-ec", "test a -nt m; test m -nt z; make -s a build/z").exits(0).prints("made build/z\n")

	w.sh("echo six >z; make -s; touch -d 1991-01-01 z; touch -d 1992-01-01 m; touch -d 1993-01-01 a")
	watch := w.watch("timed")
	w.eventually("the edits have arrived", func() bool { return w.ferry("exec", "timed", "--", "cat", "a", "z").stdout == "s\nsix\n" })
	watch.interrupt().exits(0)
	w.ferry("exec", "timed", "--", "sh", "-ec", "test a -nt m; test m -nt z; make -s a build/z").exits(0).prints("made build/z\n")
}
