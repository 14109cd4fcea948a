//go:build linux

package conformance

import (
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed"
)

// outlast makes the run "it" as old as can be: another run reuses its workspace, and clean-up takes all that it may.
func (w *world) outlast() {
	w.Helper()
	w.run("true").exits(0)
	w.ferry("gc", "--max-age", "0").exits(0)
}

// archive returns the tar file that the notes of a run name.
func (w *world) archive(run string) string {
	w.Helper()
	for _, note := range w.record(run).LeftOut {
		if _, path, found := strings.Cut(note.Reason, "in the tar file "); found {
			return path
		}
	}
	w.Fatalf("no note names a tar file: %v", w.record(run).LeftOut)
	return ""
}

func TestPromise4WhatTheCommandUncoversLands(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("echo lib/ >.gitignore")
		w.run("echo '!src/lib/' >>.gitignore; mkdir -p src/lib lib; echo work >src/lib/u.ts; echo built >lib/u.js").exits(0)
		w.leftOut()
		w.shows("git status --porcelain -uall --ignored", " M .gitignore\n?? src/lib/u.ts\n")
	})
}

func TestPromise4WhatTheCommandHidesLandsByName(t *testing.T) {
	for name, c := range map[string]struct {
		atHome, inside, path string
		leftOut              []string
	}{
		"a folder that ignores itself": {
			"git init -q", "mkdir notes; echo '*' >notes/.gitignore", "notes/plan.md", []string{"notes/.gitignore", "notes/plan.md"},
		},
		"a new rule":           {"git init -q", "echo '*.md' >.gitignore", "plan.md", []string{"plan.md"}},
		"a rule for a folder":  {"git init -q", "mkdir -p a/.bin; echo a >.gitignore", "a/.bin/plan", []string{"a/.bin/plan"}},
		"a guess of ferry's":   {"touch file", "mkdir target", "target/plan.md", []string{"target/plan.md"}},
		"a rule with no git":   {"echo a >.gitignore", "echo b >>.gitignore", "b", []string{"b"}},
		"a folder that exists": {"git init -q; mkdir d; touch d/f", "echo '*' >d/.gitignore", "d/plan", []string{"d/.gitignore", "d/plan"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.sh(c.atHome)
			w.run(c.inside+"; echo work >"+c.path, "--name", "it").exits(0).says("left out", c.path)
			w.leftOut(c.leftOut...)
			w.lacks(c.path)
			w.run("true").exits(0)
			w.leftOut()
			w.outlast()
			w.ferry("apply", "it", c.path).exits(0)
			w.has(c.path, "work\n")
			w.ferry("undo", "it").exits(0)
			w.lacks(c.path)
		})
	}
}

func TestAHiddenFolderLandsByItsNameAndIsCarriedByFrom(t *testing.T) {
	w := locally(t)
	w.commit("touch file")
	w.run("mkdir -p notes/old; echo '*' >notes/.gitignore; echo 1 | tee notes/a >notes/old/b", "--name", "first").exits(0)
	w.run("cat notes/a; echo 2 >notes/c", "--from", "first", "--fresh").exits(0).prints("1\n")
	w.leftOut("notes/.gitignore", "notes/a", "notes/c", "notes/old/b")
	w.ferry("apply", "last", "notes").exits(0)
	w.shows("cat notes/a notes/old/b notes/c notes/.gitignore", "1\n1\n2\n*\n")
}

func TestPromise4WhatAnEarlierCommandLeftLandsOnlyByName(t *testing.T) {
	w := locally(t)
	w.commit("echo out/ >.gitignore")
	w.run("mkdir out notes; echo '*' >notes/.gitignore; echo old | tee out/old >notes/old").exits(0)
	w.run("rm .gitignore notes/.gitignore; echo new | tee out/new >notes/new").exits(0).says("an earlier command left it")
	w.leftOut("notes/old", "out/old")
	w.shows("git status --porcelain -uall", " D .gitignore\n?? notes/new\n?? out/new\n")
	w.ferry("apply", "last", "out/old").exits(0)
	w.has("out/old", "old\n")
}

func TestToolsCachesThatIgnoreThemselvesStayQuiet(t *testing.T) {
	w := locally(t)
	w.commit("touch file")
	w.run(`for made in .pytest_cache/v .ruff_cache/0 .mypy_cache/3 env/pyvenv.cfg out/CACHEDIR.TAG htmlcov/index.html; do
		mkdir ${made%/*}; echo '*' >${made%/*}/.gitignore; echo x >$made; done`).exits(0).says("changed nothing")
	w.leftOut()
	w.stands(ferry.Unchanged)
}

func TestPromise4WhatNoCheckoutCanTakeIsKeptInAnArchive(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("touch file; mkdir -p .git/hooks; echo : >.git/hooks/sent")
		w.run(`mkdir -p ../out .GIT node_modules __pycache__; git init -q sub; printf 'node_modules\n__pycache__\n' >.gitignore
			touch node_modules/.package-lock.json __pycache__/a.pyc sub/file; mkfifo ../out/fifo; ln -s /etc ../out/link
			echo work | tee ../out/a .GIT/b sub/.git/c .git/draft.md .git/hooks/pre-push >node_modules/d
			git commit -q --allow-empty -m work; git reset -q HEAD~; git gc -q`, "--name", "it").exits(0)
		w.leftOut("../out", ".GIT/b", ".git/draft.md", ".git/hooks/pre-push", "__pycache__/", "node_modules/", "sub/.git/")
		w.outlast()
		w.shows("mkdir ~/kept; cd ~/kept; tar -xf "+w.archive("it")+
			"; readlink out/link; cd project; cat ../out/a .GIT/b sub/.git/c .git/draft.md .git/hooks/pre-push node_modules/d",
			"/etc\n"+strings.Repeat("work\n", 6))
	})
}

func TestPromise4AnEditToAStandInIsKeptInTheArchive(t *testing.T) {
	w := locally(t)
	w.commit("echo A=example >example")
	w.run("echo B=work >>settings", "--stand-in", "settings=example").exits(0)
	w.lacks("settings")
	w.shows("tar -xOf "+w.archive("last"), "A=example\nB=work\n")
}

func TestPromise4WhatWouldOverwriteAFileAtHomeIsInTheDiff(t *testing.T) {
	w := locally(t)
	w.commit("echo local >.gitignore")
	w.sh("echo A=mine | tee .env >local")
	w.run(": >.gitignore; echo A=theirs | tee .env >local", "--name", "it").exits(0).says("never overwritten")
	w.leftOut(".env", "local")
	w.outlast()
	w.shows("cat .env local; ferry diff it >~/patch; mkdir ~/out; cd ~/out; git apply --exclude .gitignore ~/patch; cat .env local",
		"A=mine\nA=mine\nA=theirs\nA=theirs\n")
}

func TestPromise4ASessionOwesWhatItHidUntilThatLands(t *testing.T) {
	w := locally(t)
	w.commit("touch file")
	w.up().exits(0)
	w.exec("echo plan >.gitignore; echo 1 >plan; echo 1 >../beside").exits(0)
	w.session("pull").exits(0).says("left out", "plan", "../beside")
	w.has(".gitignore", "plan\n")
	w.exec("echo 2 | tee plan >../beside").exits(0)
	w.session("push").exits(0)
	w.session("down").exits(0)
	w.ferry("apply", "dev", "plan").exits(0)
	w.has("plan", "2\n")
	w.shows("tar -xOf "+w.archive("dev")+" beside", "2\n")
}

func TestPromise4APushKeepsTheHooksAndDraftsInASessionsGit(t *testing.T) {
	w := locally(t)
	w.commit("touch file")
	w.up().exits(0)
	w.exec("echo work | tee .git/draft.md >.git/hooks/pre-push; chmod +x .git/hooks/pre-push").exits(0)
	w.sh("git commit -q --allow-empty -m second")
	w.session("push").exits(0)
	w.exec("git log -1 --format=%s; cat .git/draft.md; test -x .git/hooks/pre-push").exits(0).prints("second\nwork\n")
	w.session("down").exits(0)
	w.shows("tar -xOf "+w.archive("dev"), "work\nwork\n")
}

func TestPromise4IgnoredOutputThatFillsTheNodeBlocksNoResult(t *testing.T) {
	for _, filler := range []string{"build/out", "~/.cache/out", "~/out", "../out"} {
		t.Run(filler, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, asRoot)
			w.commit("mkdir $FERRY_HOME; echo build/ >.gitignore")
			w.wrapper = []string{testbed.Program(t, "unshare"), "--mount"}
			fill := "mkdir build ~/.cache; echo 12345678 >file; cat /dev/zero >" + filler + " 2>/dev/null; exit 7"
			w.start("sh", "-c", `mount -t tmpfs -o size=30m tmpfs "$FERRY_HOME"; ferry run -- sh -c "$0"; echo $?; cat file
				ferry run -- cat file`, fill).wait().exits(0).prints("7\n12345678\n12345678\n")
		})
	}
}

func TestPromise4WhatTheCommandHidesIsOnNoBranch(t *testing.T) {
	w := locally(t)
	w.commit("touch file")
	w.run("echo plan >.gitignore; echo work >plan", "--branch", "side", "--name", "it").exits(0).says("left out: plan")
	w.shows("git ls-tree --name-only side", ".gitignore\nfile\n")
	w.outlast()
	w.ferry("apply", "it", "plan").exits(0)
	w.has("plan", "work\n")
}
