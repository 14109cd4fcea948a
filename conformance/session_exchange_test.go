//go:build linux

package conformance

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ferry/ferry"
)

func TestSessionMergesThreeWaysInBothDirections(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("seq 9 >text; echo x >gone; mkdir folder; echo x >folder/x; echo x >becomes-folder; echo '*.log' >.gitignore")
		w.up().exits(0)
		w.exec("sed -i 1s/1/one/ text; echo inside >inside; echo kept >folder/build.log").exits(0)
		w.sh("sed -i 9s/9/nine/ text; rm -r gone folder becomes-folder; mkdir becomes-folder; echo y >becomes-folder/y; chmod +x text; " +
			"ln -s text link")
		w.untouched(func() { w.session("push").exits(0).says("merged with the session's edits: text") })
		w.exec("xargs <link; test -x text; find . -name .git -prune -o ! -type d -print | LC_ALL=C sort | xargs; echo >>becomes-folder/y").
			exits(0).
			prints("one 2 3 4 5 6 7 8 nine\n./.gitignore ./becomes-folder/y ./folder/build.log ./inside ./link ./text\n")
		w.sh("sed -i 5s/5/five/ text")
		w.session("pull").exits(0).says("landed 3 changes", "merged with your edits: text")
		// A line that has been pulled once can be edited again, on either side, with no conflict.
		w.exec("sed -i 1s/one/uno/ text").exits(0)
		w.session("pull").exits(0).says("landed 1 change")
		w.sh("sed -i 1s/uno/eins/ text; rm inside")
		w.session("pull").exits(0).says("nothing new")
		w.session("push").exits(0)
		w.exec("xargs <text; test ! -e inside").exits(0).prints("eins 2 3 4 five 6 7 8 nine\n")
		w.untouched(func() { w.session("down").exits(0) })
		if state := w.record("dev").State; state != ferry.Unchanged {
			w.Errorf("all was pulled, and the session is %s", state)
		}
	}, raced, short, inDockerAsRoot)
}

func TestPromise4AConflictInASessionWritesNothing(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	w.up().exits(0)
	w.exec("echo theirs >file").exits(0)
	w.sh("echo ours >file; echo more >other")
	w.session("push").exits(83).says("nothing was pushed", "\"file\"")
	w.exec("cat file; test ! -e other").exits(0).prints("theirs\n")
	w.untouched(func() {
		w.session("pull").exits(83)
		w.session("pull").exits(83)
	})
	if runs := decode[[]ferry.Result](w.ferry("ls", "--json").exits(0)); len(runs) != 2 || len(runs[0].Conflicts) != 1 {
		t.Errorf("after the same pull twice, the runs are %+v", runs)
	}
	w.ferry("apply", "--markers").exits(0)
	w.ferry("drop").exits(0)
	w.ferry("gc", "--max-age", "0s").exits(0)
	w.sh("echo settled >file")
	w.session("push").exits(0)
	w.exec("cat file other").exits(0).prints("settled\nmore\n")
}

func TestSessionGitFollowsHomeUnlessItHasCommitsOfItsOwn(t *testing.T) {
	w := locally(t)
	w.commit("echo one >file; echo one >other")
	w.up().exits(0)
	w.exec("echo two >other; git add other").exits(0)
	w.sh("echo two >file")
	w.session("push").exits(0)
	w.exec("git status --porcelain").exits(0).prints(" M file\nM  other\n")
	head := w.sh("git checkout -qb topic; git commit -qam second; git rev-parse HEAD")
	w.session("push").exits(0)
	w.exec("git rev-parse HEAD; git branch --show-current; git status --porcelain").exits(0).prints(head + "topic\n M other\n")

	own := w.exec("git commit -qam inside; git rev-parse HEAD").exits(0).stdout
	w.sh("echo three >file; git commit -qam third")
	w.session("push").exits(0).says("keeps its own HEAD")
	w.exec("git rev-parse HEAD; cat file").exits(0).prints(own + "three\n")
	pulled := decode[ferry.Result](w.session("pull", "--json").exits(0))
	if len(pulled.Commits) != 1 || w.sh("git rev-parse "+pulled.Commits[0].Ref) != own {
		t.Errorf("commits: %v", pulled.Commits)
	}
	w.session("pull").exits(0).says("nothing new")

	// Once a branch at home has the session's commit, git follows again.
	head = w.sh("git checkout -q -- other; git merge -q --no-edit " + pulled.Commits[0].Ref + "; git rev-parse HEAD")
	w.session("push").exits(0)
	w.exec("git rev-parse HEAD; git status --porcelain").exits(0).prints(head)
}

func TestPromise3APushWithholdsWhatARunWould(t *testing.T) {
	w := locally(t).tapped()
	w.commit("echo plain >notes")
	w.up().exits(0)
	const token = "ghp_" + "R2d2C3poR2d2C3po9xYzAbCdEfGh1234QrSt"
	w.sh("echo PASSWORD=hush-hush >.env; echo " + token + " >>notes")
	w.session("push").exits(0).says("withheld .env", "notes")
	w.exec("grep -c ghp_ notes; test ! -e .env; echo mine >.env; echo more >>notes").exits(0).prints("1\n")
	w.session("pull").says("never overwritten")
	w.has(".env", "PASSWORD=hush-hush\n")
	w.has("notes", "plain\n"+token+"\nmore\n")
	for _, secret := range []string{"hush-hush", token} {
		if bytes.Contains(w.streamed(), []byte(secret)) || bytes.Contains(w.onNode(), []byte(secret)) {
			t.Errorf("%s has left home", secret)
		}
	}
}

func TestPromise5APushNeverWritesThroughTheSessionsSymlinks(t *testing.T) {
	w := locally(t)
	w.commit("mkdir folder; echo x >folder/x; mkdir ../outside")
	w.up().exits(0)
	w.exec("rm -r folder; ln -s " + w.home + "/outside folder").exits(0)
	w.sh("echo new >folder/new")
	w.session("push").exits(83).says("symlink in the session")
	w.lacks("../outside/new")
}

func TestPromise4ASessionsWorkOutlivesItsSupervisor(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	w.sh("seq 9 >text")
	w.up().exits(0)
	w.exec("sed -i 1s/1/one/ text; echo x >pulled").exits(0)
	w.session("pull").exits(0)
	w.sh("sed -i 9s/9/nine/ text; rm pulled")
	w.session("push").exits(0)
	w.exec("sed -i 1s/one/uno/ text").exits(0)
	w.kill(node.processes("supervise"))
	w.session("down").exits(82).says("was cut off", "unpulled work came home")
	w.ferry("apply").exits(0).says("1 change: M text")
	w.has("text", "uno\n2\n3\n4\n5\n6\n7\n8\nnine\n")
}

// Each side counts up a line of its own and adds files, so every merge is clean
// and the right end is known, wherever the link is cut.
func TestPromise4AnExchangeCutAnywhereLosesNoEdit(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	random := rand.New(rand.NewPCG(*cutSeed, 1))
	w.sh("rm file; seq 9 >text")
	w.up().exits(0)
	// A cut in the first part of an exchange is mended unseen, so the cuts must spread over all of it.
	before := node.Carried()
	w.session("pull").exits(0)
	length := node.Carried() - before
	const rounds = 10
	cut := 0
	for round := range rounds {
		w.sh(fmt.Sprintf("sed -i '1s/.*/home %[1]d/' text; echo >home-%[1]d", round))
		w.exec(fmt.Sprintf("sed -i '9s/.*/inside %[1]d/' text; echo >inside-%[1]d", round)).exits(0)
		node.CutAfter(random.Int64N(length))
		o := w.session([]string{"push", "pull"}[random.IntN(2)])
		if node.CutAfter(-1); o.code != 0 {
			cut++
			o.exits(82)
		}
	}
	w.session("push").exits(0)
	w.session("pull").exits(0)
	const look = "xargs <text; ls | wc -l"
	want := fmt.Sprintf("home %[1]d 2 3 4 5 6 7 8 inside %[1]d\n%d\n", rounds-1, 2*rounds+1)
	if w.exec(look).exits(0).prints(want); w.sh(look) != want || cut == 0 {
		t.Errorf("after %d cuts, home has:\n%s", cut, w.sh(look))
	}
}

func TestSessionGoesOnFromAHeldRun(t *testing.T) {
	w := locally(t)
	w.commit("echo 1 >file")
	w.run("echo 2 >>file; echo x >new", "--hold", "--name", "first").exits(0)
	w.up("--from", "first", "--hold=false").exits(0)
	w.exec("echo 3 >>file").exits(0)
	w.ferry("apply", "first").exits(0)
	w.session("pull").exits(0).says("landed 1 change: M file")
	if got := strings.Fields(w.sh("cat file new")); fmt.Sprint(got) != "[1 2 3 x]" {
		t.Errorf("home has %v", got)
	}
}

func TestPromise4APushLeavesWhatTheSessionIgnores(t *testing.T) {
	w := locally(t)
	w.commit("printf '*.log\\nlink\\n' >.gitignore; mkdir folder; echo x >folder/x; echo old >a")
	w.up().exits(0)
	w.exec("echo kept | tee folder/build.log >run.log; ln -s folder link").exits(0)
	w.sh("echo new >a; rm -r folder; echo file >folder; echo mine >run.log; mkdir link; echo x >link/x; git add -f run.log link")
	w.session("push").exits(83).says("nothing was pushed", "folder", "link", "run.log")
	w.exec("cat a folder/x run.log; rm folder/build.log link; echo mine >run.log").exits(0).prints("old\nx\nkept\n")
	w.session("push").exits(0)
	w.exec("cat a folder link/x").exits(0).prints("new\nfile\nx\n")
}

func TestPromise4AFileThatIsWithheldNowStaysAsTheSessionHasIt(t *testing.T) {
	w := locally(t)
	w.commit("echo plain >notes; echo KEY=hush >.env; echo KEY=fake >../fake")
	w.up("--stand-in", ".env=../fake").exits(0)
	w.exec("echo more >>notes").exits(0)
	w.session("pull").exits(0)
	w.sh("git update-index --skip-worktree notes; echo private >>notes")
	w.session("push").exits(0)
	w.exec("cat notes .env").exits(0).prints("plain\nmore\nKEY=fake\n")
}

func TestPromise3APushRefusesToPassOverANewRule(t *testing.T) {
	w := locally(t)
	w.commit("echo x >file")
	w.up().exits(0)
	w.sh(`echo hush >diary; printf '[run]\nwithhold = ["diary"]\n' >.ferry.toml`)
	w.session("push").exits(85).says("diary", "session down")
	w.exec("test ! -e diary").exits(0)
}

func TestPromise4TheCommitsOfADroppedPullComeAgain(t *testing.T) {
	w := locally(t)
	w.commit("echo one >file")
	w.up().exits(0)
	w.exec("echo two >file; git commit -qam inside").exits(0)
	w.session("pull", "--hold").exits(0)
	w.ferry("drop").exits(0)
	w.session("down").exits(0)
	if commits := w.record("dev").Commits; len(commits) != 1 {
		t.Errorf("commits: %v", commits)
	}
}

func TestAHeldPullThatLandsAfterAPushIsCommonGround(t *testing.T) {
	w := locally(t)
	w.commit("echo one >file")
	w.up().exits(0)
	w.exec("echo two >file").exits(0)
	w.session("pull", "--hold").exits(0)
	w.sh("echo x >other")
	w.session("push").exits(0)
	w.ferry("apply").exits(0)
	w.exec("echo one >file").exits(0)
	w.session("pull").exits(0)
	w.has("file", "one\n")
}

func TestPromise4APullThatIsKilledAfterItsFilesLandIsNotForgotten(t *testing.T) {
	w := locally(t)
	w.commit("echo one >file")
	w.up().exits(0)
	w.exec("echo two >file; git commit -qam inside").exits(0)
	// Commits are imported once the files are in place.
	w.sh(`mkdir ../bin
		printf '#!/bin/sh\ncase "$*" in *update-ref*) kill -9 $PPID; exit 1; esac\nexec %s "$@"\n' "$(command -v git)" >../bin/git
		chmod +x ../bin/git
		PATH=$PWD/../bin:$PATH ferry session pull dev || killed=$?; test "$killed" = 137`)
	w.has("file", "two\n")
	w.exec("echo three >file").exits(0)
	w.session("pull").exits(0)
	w.has("file", "three\n")
}

func TestAPushNamesTheWorkThatItsIgnoreRulesHide(t *testing.T) {
	w := locally(t)
	w.commit("echo x >file")
	w.up().exits(0)
	w.exec("mkdir out; echo x >out/report; echo x >new").exits(0)
	w.sh("echo out >.gitignore")
	w.session("push").exits(0).says(`"out/report" is ignored from now on`)
}

func TestPromise4APushKeepsAGitThatHasWorkUnderWay(t *testing.T) {
	w := locally(t)
	w.commit("echo one >file")
	w.sh("echo two >file; git commit -qam two; echo three >file; git commit -qam three")
	w.up().exits(0)
	w.exec("git revert HEAD~ >/dev/null 2>&1 || test -e .git/REVERT_HEAD").exits(0)
	w.sh("git commit -qm four --allow-empty")
	w.session("push").exits(0).says("keeps its own HEAD", "under way")
	w.exec("git revert --abort; git worktree add -q --detach /tmp/side; git -C /tmp/side commit -qm aside --allow-empty").exits(0)
	w.session("push").exits(0).says("keeps its own HEAD", "worktrees")
	w.exec("git -C /tmp/side log -1 --format=%s; git worktree remove /tmp/side").exits(0).prints("aside\n")
	w.session("push").exits(0)
	w.exec("git log -1 --format=%s").exits(0).prints("four\n")
}

func TestPromise4APushKeepsTheIndexThatMakesAnIgnoredFileWork(t *testing.T) {
	w := locally(t)
	w.commit("echo work >notes; echo '*.log' >.gitignore")
	w.up().exits(0)
	w.exec("git mv notes notes.log; echo more >>notes.log").exits(0)
	w.sh("git commit -qm next --allow-empty")
	if o := w.session("push").exits(0).says("keeps its own HEAD"); strings.Contains(o.stderr, "ignored from now on") {
		t.Error(o.stderr)
	}
	w.session("pull").exits(0).says("left out: notes.log")
	w.ferry("apply", "last", "notes.log").exits(0)
	w.has("notes.log", "work\nmore\n")
}

func TestASessionWhoseCheckoutHasMovedSaysWhatWorks(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	w.up().exits(0)
	w.exec("echo new >file").exits(0)
	w.sh("mv ../project ../moved")
	moved := w.in("../moved")
	moved.session("push").exits(2).says("move it back")
	moved.session("pull").exits(83).says("move it back")
	moved.ferry("diff", decode[[]ferry.Result](moved.ferry("ls", "--json"))[0].ID).exits(82).says("move it back")
	moved.sh("mv ../moved ../project")
	w.session("pull").exits(0)
	w.has("file", "new\n")
}

func TestAPushKeepsThePermissionsThatAFileHasInTheSession(t *testing.T) {
	w := locally(t)
	w.commit("touch private tool plain; chmod +x plain")
	w.up().exits(0)
	w.exec("chmod 600 private; chmod 640 tool; chmod 750 plain").exits(0)
	w.sh("echo new >private; chmod +x tool; chmod -x plain")
	w.session("push").exits(0)
	w.exec("cat private; stat -c %a private tool plain").exits(0).prints("new\n600\n750\n640\n")
}
