//go:build linux

package conformance

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
)

// A shellRun is an attached run named "job", whose command does each line that it is given.
type shellRun struct{ *process }

func (w *world) startShellRun(flags ...string) shellRun {
	w.Helper()
	r := shellRun{w.start(runArgs("exec sh -e", append([]string{"--name", "job"}, flags...))...)}
	r.do("true")
	return r
}

// send gives the sandbox a script, and does not wait for it.
func (r shellRun) send(script string) {
	r.Helper()
	_, err := io.WriteString(r.stdin, script+"\n")
	r.check(err)
}

// do runs a script in the sandbox, and returns its output.
func (r shellRun) do(script string) (output string) {
	r.Helper()
	r.send(script + "\necho '<done>'")
	for {
		line, err := r.stdout.ReadString('\n')
		if err != nil {
			r.Fatalf("the run ended in %q:\n%s", script, r.wait().stderr)
		}
		if rest, isLast := strings.CutSuffix(line, "<done>\n"); isLast {
			return output + rest
		}
		output += line
	}
}

// gets waits until the sandbox has a file with that content.
func (r shellRun) gets(path, content string) {
	r.Helper()
	r.eventually("the sandbox has "+path, func() bool { return r.do("cat "+path+" 2>/dev/null || true") == content })
}

// gets waits until the checkout has a file with that content.
func (w *world) gets(path, content string) {
	w.Helper()
	w.eventually("the checkout has "+path, func() bool {
		got, err := os.ReadFile(filepath.Join(w.dir, path))
		return err == nil && string(got) == content
	})
}

// A watching is a `ferry watch` that is running.
type watching struct {
	*process
	log string
}

// watch starts a watch, and returns when both sides are in step.
func (w *world) watch(run string) watching {
	w.Helper()
	log := filepath.Join(w.home, "watch.log")
	_ = os.Remove(log) // there may be none yet
	watch := watching{w.start("sh", "-c", `exec ferry watch "$0" 2>"$1"`, run, log), log}
	w.Cleanup(func() {
		if _ = watch.cmd.Process.Kill(); w.Failed() {
			w.Log("the watch said:\n" + watch.said())
		}
	})
	watch.awaitSaying("in step with")
	return watch
}

func (w watching) said() string {
	text, _ := os.ReadFile(w.log)
	return string(text)
}

func (w watching) awaitSaying(text string) {
	w.Helper()
	w.eventually("the watch says "+text, func() bool { return strings.Contains(w.said(), text) })
}

// heldAs returns the run that the watch has last named as holding files.
func (w watching) heldAs() string {
	found := regexp.MustCompile("it with `ferry diff (\\w+)`").FindAllStringSubmatch(w.said(), -1)
	if len(found) == 0 {
		return ""
	}
	return found[len(found)-1][1]
}

func (w watching) end() outcome {
	o := w.wait()
	o.stderr = w.said()
	return o
}

func (w watching) interrupt() outcome {
	w.check(w.cmd.Process.Signal(syscall.SIGINT))
	return w.end()
}

func TestPromise4AWatchKeepsBothSidesInStepAndOneUndoTakesBackItsPart(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit(`printf '1\n2\n3\n4\n5\n' >both; echo old >gone; echo old >mine; mkdir dir; echo old >dir/file; echo build/ >.gitignore`)
		run := w.startShellRun()
		run.do("sed -i s/1/one/ both")
		w.sh("sed -i s/5/five/ both")
		watch := w.watch("job")
		w.gets("both", "one\n2\n3\n4\nfive\n")
		run.gets("both", "one\n2\n3\n4\nfive\n")
		w.ferry("watch", "job").exits(2).says("is being watched already")

		run.do("mkdir -p new/deep build; echo a >new/deep/a; echo x >build/x; rm gone; rm -r dir; echo file >dir; echo x >.both.swp")
		w.gets("new/deep/a", "a\n")
		w.gets("dir", "file\n")
		w.sh("sed -i s/2/two/ both; echo x >mine~; echo new >mine.new; chmod +x mine.new; mv mine.new mine")
		run.gets("both", "one\ntwo\n3\n4\nfive\n")
		run.gets("mine", "new\n")
		run.do("test -x mine; test ! -e mine~; rm .both.swp; sed -i s/3/three/ both; mv new moved; echo b >moved/deep/b")
		w.gets("moved/deep/b", "b\n")

		// Ctrl-C is followed by a last round.
		w.sh("echo last >last")
		watch.interrupt().exits(0).says("`ferry undo ")
		run.do("test -e last; echo after >after")
		if live := w.ferry("diff", "job").exits(0).stdout; strings.Count(live, "diff --git") != 1 || !strings.Contains(live, "+after") {
			w.Errorf("the run's edits so far are:\n%s", live)
		}
		w.has("both", "one\ntwo\nthree\n4\nfive\n")
		w.lacks("build")
		w.lacks(".both.swp")
		if list := decode[[]ferry.Result](w.ferry("ls", "--json")); len(list) != 2 {
			w.Errorf("there are %d runs, want the run and its watch", len(list))
		} else if diff := w.ferry("diff", list[0].ID).exits(0).stdout; !strings.Contains(diff, "-1\n+one\n two\n-3\n+three\n 4\n five\n") {
			w.Errorf("the watch's own diff is:\n%s", diff)
		}
		w.ferry("undo").exits(0)
		w.has("both", "1\ntwo\n3\n4\nfive\n")
		const mine = " M both\n M mine\n?? last\n?? mine~\n"
		if status := w.sh("git status --porcelain"); status != mine {
			w.Errorf("after the undo, git status is:\n%s", status)
		}

		// The run's own result has only what the watch has not landed, and a run from it starts with all that it left.
		run.wait().exits(0).says("landed 1 change")
		w.has("after", "after\n")
		w.has("both", "1\ntwo\n3\n4\nfive\n")
		w.run("cat both moved/deep/b after last", "--from", "job").exits(0).prints("one\ntwo\nthree\n4\nfive\nb\nafter\nlast\n")
	}, inDocker)
}

func TestPromise4AWatchHoldsOneFileAndGoesOn(t *testing.T) {
	w := locally(t)
	w.commit("echo old >fight; echo old >calm")
	run := w.startShellRun("--hold")
	run.do("echo theirs >fight; echo theirs >calm; echo 'evil' >.envrc")
	w.sh("echo mine >fight")
	watch := w.watch("job")
	watch.awaitSaying("fight (changed here and by the run, in the same lines)")
	watch.awaitSaying(".envrc (protected")
	w.has("calm", "theirs\n")
	w.has("fight", "mine\n")
	w.lacks(".envrc")

	// Nobody lands other bytes than they have read.
	first := watch.heldAs()
	run.do("echo worse >.envrc")
	w.eventually("another run holds the files", func() bool { return watch.heldAs() != first })
	w.ferry("apply", first, ".envrc").exits(2)

	w.ferry("apply", "--markers", watch.heldAs(), "fight").exits(0)
	watch.awaitSaying(`"fight" is sent once its conflict markers are gone`)
	run.do("grep -qx theirs fight")
	w.sh("echo settled >fight")
	run.gets("fight", "settled\n")
	run.do("echo more >>fight")
	w.gets("fight", "settled\nmore\n")

	// A file is not replaced while a program has it open, and the user can keep their own version.
	run.do("exec 3>>calm")
	w.sh("echo mine >>calm")
	watch.awaitSaying(`"calm" waits to be sent: a program there has it open for writing`)
	run.do("echo late >&3; exec 3>&-")
	watch.awaitSaying("calm (changed here and by the run")
	held := watch.heldAs()
	w.ferry("apply", "--theirs", held, "calm").exits(0)
	w.has("calm", "theirs\nlate\n")
	run.do("echo next >next")
	w.gets("next", "next\n")
	w.ferry("undo", held).exits(0)
	run.gets("calm", "theirs\nmine\n")

	// The run ends under the watch, which lands its last edit.
	run.send("echo final >calm; exit 3")
	watch.end().exits(0).says("job has ended")
	w.has("calm", "final\n")
	run.wait().exits(3).says("is not in this result, but in run")
	if changes := w.record("job").Changes; len(changes) != 1 || changes[0].Path != ".envrc" {
		t.Errorf("the run's result has %v", changes)
	}
	if list := w.ferry("ls").exits(0).stdout; strings.Count(list, " held ") != 1 {
		t.Errorf("the run alone should hold that file:\n%s", list)
	}
	w.ferry("watch", "job").exits(2).says("has ended")
}

// A write through another hard link makes no event in the folder that is watched.
func TestPromise4AWatchLosesNoEditThatMadeNoEvent(t *testing.T) {
	w := locally(t)
	w.commit("echo old >here; echo old >there; echo old >late; echo aside/ >.gitignore; mkdir aside; ln here late aside")
	run := w.startShellRun()
	run.do("mkdir aside; ln there aside")
	watch := w.watch("job")
	w.sh("echo first >first")
	run.gets("first", "first\n")
	w.sh("echo mine >aside/here")
	run.do("echo theirs >aside/there")
	run.gets("here", "mine\n")
	w.gets("there", "theirs\n")
	w.sh("echo mine >aside/late")
	watch.interrupt().exits(0)
	run.do("grep -qx mine late")
	run.wait().exits(0).says("changed nothing")
}

func TestPromise3AWatchKeepsNewSecretsHome(t *testing.T) {
	const token, own = "ghp_" + "Zx81kQmP4vR7tYw2LbN9cJd5HsGf3Ae6Uo0i", "ghp_" + "Qw73nBvC5xZ1mKj8HgF4dSa2PoI9uYt6Re0l"
	w := locally(t)
	w.commit("echo old >code")
	run := w.startShellRun()
	watch := w.watch("job")
	w.sh("echo DB_PASSWORD=hunter2-s3cret-9f8e7d >.env; printf 'token = \"" + token + "\"\\n\\n\\nend\\n' >code; echo done >done")
	run.gets("done", "done\n")
	watch.awaitSaying(`".env" stays home`)
	run.do("test ! -e .env; grep -q token code; sed -i s/end/END/ code; echo 'key = \"" + own + "\"' >own")
	w.gets("code", "token = \""+token+"\"\n\n\nEND\n")
	w.gets("own", "key = \""+own+"\"\n")

	// A secret of the command's own is not masked behind its back, and one that it takes out stays in the checkout.
	run.do("echo END >code")
	watch.awaitSaying("code (the command took a secret out of it")
	w.sh("echo again >done")
	run.gets("done", "again\n")
	if all := run.do("cat code own"); all != "END\nkey = \""+own+"\"\n" {
		t.Errorf("the sandbox has %q", all)
	}

	w.sh("echo 'withhold = [\"notes\"]' >.ferry.toml; echo private >notes")
	watch.awaitSaying("nothing is sent until the config can be read")
	w.sh("sed -i '1i [run]' .ferry.toml")
	watch.end().exits(int(ferry.CodeRefused)).says(`now withholds "notes"`)
	run.do("test ! -e notes")
	w.has("code", "token = \""+token+"\"\n\n\nEND\n")
	run.wait().exits(0).says("the command removed a secret")
}

func TestPromise4AWatchPausesForAnotherBranchAndForAStash(t *testing.T) {
	w := locally(t)
	w.commit("echo main >file; echo old >work")
	w.sh("git switch -qc other; echo other >file; git commit -qam other; git switch -qc third; git switch -q main")
	w.up().exits(0)
	watch := w.watch("dev")
	w.exec("echo agent >work").exits(0)
	w.gets("work", "agent\n")

	w.sh("git stash -q")
	watch.awaitSaying("paused: you have stashed")
	// The way leads over a third branch, so the last switch from main to other is the one that made it.
	w.sh("git switch -q third; git switch -q other")
	watch.awaitSaying("other is checked out here")
	w.exec("cat file work; echo new >new").exits(0).prints("main\nagent\n")
	w.lacks("new")
	w.sh("git switch -q main; git stash pop -q")
	w.gets("new", "new\n")

	// A new branch at the same commit is the same work, and a push beside the watch does it no harm.
	w.sh("git switch -qc feature; git add -A; git commit -qm work")
	w.session("push").exits(0)
	w.exec("git status --short; echo newer >new").exits(0).prints("")
	w.gets("new", "newer\n")
	w.session("down").exits(0)
	watch.end().exits(0)
	if record := w.record("dev"); record.State != ferry.Unchanged {
		t.Errorf("the session has left %v", record.Changes)
	}
}

// The node's captures still compare with the files that the run began with.
func TestPromise4ARunsResultTakesBackNothingThatAWatchHasMoved(t *testing.T) {
	w := locally(t)
	w.commit("echo old >fifo; echo old >back; printf 'forced\\ncache\\n' >.gitignore; echo old >cache")
	run := w.startShellRun("--include", "cache")
	watch := w.watch("job")
	w.sh("echo mine | tee fifo back cache forced; git add -f forced")
	for _, path := range []string{"fifo", "back", "cache", "forced"} {
		run.gets(path, "mine\n")
	}
	watch.interrupt().exits(0)
	run.do("rm fifo; mkfifo fifo; echo old >back")
	run.wait().exits(0).says("landed 1 change")
	w.has("back", "old\n")
	for _, path := range []string{"fifo", "cache", "forced"} {
		w.has(path, "mine\n")
	}
}

func TestPromise4AWatchOfSeveralTreesOutlivesAnUndoAndAKill(t *testing.T) {
	w := locally(t)
	w.sh("echo old >file; mkdir ../lib; echo old >../lib/file")
	w.run("echo earlier >earlier", "--hold").exits(0)
	run := w.startShellRun("--from", "last", "--source", "../lib")
	watch := w.watch("job")
	w.has("earlier", "earlier\n")
	run.do("echo theirs >../lib/file")
	w.gets("../lib/file", "theirs\n")

	w.ferry("undo").exits(0)
	run.gets("../lib/file", "old\n")
	run.do("test ! -e earlier; echo again >file")
	watch.awaitSaying("landed 1 change: M file")
	if list := decode[[]ferry.Result](w.ferry("ls", "--json")); list[0].State != ferry.Landed || list[1].State != ferry.Undone {
		t.Errorf("the two newest runs are %s and %s, want a new one beside the one that was undone", list[0].State, list[1].State)
	}
	w.check(watch.cmd.Process.Kill())
	watch.wait()

	w.sh("echo mine >../lib/file")
	watch = w.watch("job")
	run.gets("../lib/file", "mine\n")
	watch.interrupt().exits(0)
	run.wait().exits(0).says("changed nothing")
	w.ferry("undo").exits(0)
	w.has("file", "old\n")
}

func TestPromise4AWatchDoesNotEmptyTheSandboxForANewClone(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	w.sh("echo mine >mine")
	w.up().exits(0)
	watch := w.watch("dev")
	w.exec("echo theirs >theirs").exits(0)
	w.gets("theirs", "theirs\n")
	watch.interrupt().exits(0)
	w.sh("ferry ls | grep -q 'ferry watch dev'")

	w.sh(`here=$PWD; cd ..; mv "$here" lost; git clone -q lost "$here"`)
	w.ferry("watch", "dev").exits(2).says("is no longer the folder", "ferry cp dev:. FOLDER")
	w.sh("ferry cp dev:. .")
	w.has("mine", "mine\n")
	w.has("theirs", "theirs\n")
	w.session("down").exits(0)
}

func TestAWatchSendsTheRemovalOfManyFilesAfterOtherEdits(t *testing.T) {
	w := locally(t)
	w.commit("mkdir many; for i in 1 2 3 4 5 6 7 8; do echo $i >many/$i; done")
	run := w.startShellRun()
	watch := w.watch("job")
	w.sh("mv many ..; echo edit >edit")
	run.gets("edit", "edit\n")
	watch.awaitSaying("sent 8 changes: D many/1")
	run.do("test ! -e many")
	run.wait().exits(0)
}

func TestAResultNamesEachWatchThatHasLandedSomething(t *testing.T) {
	w := locally(t)
	w.commit("echo 0 >file")
	run := w.startShellRun()
	for _, contents := range []string{"1", "2", "3 2"} {
		watch := w.watch("job")
		for content := range strings.FieldsSeq(contents) {
			run.do("echo " + content + " >file")
			w.gets("file", content+"\n")
		}
		watch.interrupt().exits(0)
	}
	list := decode[[]ferry.Result](w.ferry("ls", "--json"))
	run.wait().exits(0).says("but in run " + list[1].ID + " and run " + list[0].ID + "\n")
}

func TestAWatchKeepsNoMoreForManyRoundsThanForFew(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("head -c 20000 /dev/urandom >out; cp out in")
	run := w.startShellRun()
	const fewVersions = 8 * 20000
	watchFor := func(rounds int) {
		watch := w.watch("job")
		for range rounds {
			said := strings.Count(watch.said(), "\n")
			w.sh("head -c 20000 /dev/urandom >../out; mv ../out out")
			run.do("head -c 20000 /dev/urandom >in~; mv in~ in")
			w.eventually("both edits have crossed", func() bool { return strings.Count(watch.said(), "\n") >= said+2 })
		}
		watch.interrupt().exits(0)
	}
	watchFor(12)
	for _, dir := range []string{w.stateDir + "/runs", w.nodeDir + "/node/stores/*/*/blobs"} {
		if found, _ := filepath.Glob(dir); len(found) != 1 || state.Usage(found[0]) > fewVersions {
			t.Errorf("%s keeps too much:\n%s", dir, w.sh("du -ab "+dir))
		}
	}
	// The attached run has the snapshot store open for its first moments.
	w.eventually("the snapshot store is cleaned", func() bool {
		watchFor(1)
		return state.Usage(w.stateDir+"/repositories") < fewVersions
	})
	run.wait().exits(0)
}

func TestAWatchRefusesARunThatIsNotOnTheCheckoutsFiles(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	for _, flags := range [][]string{{"--branch", "aside"}, {"--ref", "HEAD"}} {
		run := w.startShellRun(flags...)
		w.ferry("watch").exits(2).says("cannot be watched: it was started with " + flags[0])
		run.wait().exits(0)
	}
}
