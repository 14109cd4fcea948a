//go:build linux

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// counted waits until a run's node has counted its changes, which takes more than one look on a busy machine.
func (w *world) counted(run string) (r ferry.Result) {
	w.Helper()
	w.eventually("the changes are counted", func() bool {
		r = w.record(run)
		return r.ChangeCount != nil
	})
	return r
}

// wantSoFar waits until a run's changes so far are those in want, such as "A new, M file".
func (w *world) wantSoFar(run, want string) {
	w.Helper()
	w.eventually("the changes so far are "+want, func() bool {
		r := w.counted(run)
		var got []string
		for _, change := range r.Changes {
			got = append(got, strings.ToUpper(string(change.Kind[:1]))+" "+change.Path)
		}
		return strings.Join(got, ", ") == want && *r.ChangeCount == len(got)
	})
}

// listed returns the STATE, EXIT and CHANGES of a run's row in ls.
func (w *world) listed(id string) string {
	w.Helper()
	for line := range strings.Lines(w.ferry("ls").exits(0).stdout) {
		if cells := strings.Fields(line); cells[0] == id {
			return strings.Join(cells[2:5], " ")
		}
	}
	return ""
}

func (w *world) awaitListed(id, want string) {
	w.Helper()
	w.eventually("ls says "+want, func() bool { return w.listed(id) == want })
}

// release lets a script that is at atGate go on, on any back end.
func (w *world) release(run string) { w.ferry("exec", run, "--", "rm", "/workspace/gate") }

// awaitGateOf waits until a run is at atGate, on any back end.
func (w *world) awaitGateOf(run string) {
	w.Helper()
	w.ferry("exec", run, "--", "sh", "-c", "until test -e /workspace/gate; do sleep 0.02; done").exits(0)
}

func TestARunThatIsOutShowsWhatItsResultWillHave(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("for f in edited gone touched script same; do echo old >$f; done; echo '*.o' >.gitignore; mkdir dir; echo old >dir/file")
		id := w.detach(`echo new >edited; rm -r gone dir; touch touched built.o; chmod +x script; echo old >same
			mkdir -p empty deep/er hidden; touch deep/er/new hidden/file; echo '*' >hidden/.gitignore; ln -s edited link` +
			atGate + "echo late >late; exit 3")
		w.awaitGateOf(id)
		const soFar = "A deep/er/new, D dir/file, M edited, A empty/, D gone, A hidden/.gitignore, A hidden/file, %sA link, M script"
		w.wantSoFar(id, fmt.Sprintf(soFar, ""))
		w.awaitListed(id, "running - 9")
		w.release(id)
		w.awaitEnd(id)
		w.wantSoFar(id, fmt.Sprintf(soFar, "A late, "))
		w.awaitListed(id, "finished 3 10")
		w.ferry("ls").says("ferry wait " + id)
		w.lacks("late")
		before := w.counted(id)
		w.ferry("wait", id).exits(3)
		after := w.record(id)
		wantSame(w, "the changes", after.Changes, before.Changes)
		wantSame(w, "their count and the exit code", []*int{after.ChangeCount, after.ExitCode}, []*int{before.ChangeCount, before.ExitCode})
	}, inPod)
}

// A glance goes by a file's status, which the second write through a mapping leaves as it is.
func TestPromise4AGlanceHidesNoEditFromTheCapture(t *testing.T) {
	onDiskAndInMemory(t, func(w *world) {
		w.commit("echo 0 >db")
		w.up().exits(0)
		mapped := w.mapFirstByte(w.treeOnNode() + "/db")
		*mapped = '1'
		written := time.Now()
		w.eventually("glances trust the file's status", func() bool {
			old := time.Since(written) > 2*time.Second
			w.wantSoFar("dev", "M db")
			return old
		})
		*mapped = '2'
		w.session("pull").exits(0)
		w.has("db", "2\n")
	})
}

func TestWhatAWatchHasCarriedIsNotCounted(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	run := w.startShellRun()
	w.watch("job")
	w.sh("echo home >file; echo home >mine")
	run.do("echo inside >theirs")
	run.gets("mine", "home\n")
	w.gets("theirs", "inside\n")
	w.wantSoFar("job", "")
	run.wait().exits(0)
}

func TestASessionsCountIsWhatAPullWouldBring(t *testing.T) {
	w := locally(t)
	w.commit("echo old | tee file >other")
	w.up().exits(0)
	w.wantSoFar("dev", "")
	w.exec("echo new >file; touch added").exits(0)
	w.wantSoFar("dev", "A added, M file")
	w.session("pull", "--hold").exits(0)
	w.wantSoFar("dev", "A added, M file")
	w.ferry("apply", "last", "added").exits(0)
	w.wantSoFar("dev", "M file")
	w.session("pull").exits(0)
	w.sh("echo home >other")
	w.session("push").exits(0)
	w.wantSoFar("dev", "")
	w.exec("rm added; seq 4000 | xargs touch").exits(0)
	w.eventually("all are counted", func() bool { return *w.counted("dev").ChangeCount == 4001 })
	if listed := len(w.counted("dev").Changes); listed == 0 || listed > 4000 {
		t.Errorf("the record lists %d changes, want only the first", listed)
	}
}

func TestARunThatGoesOnFromAnotherCountsTheChangesOfBoth(t *testing.T) {
	w := locally(t)
	w.commit("echo old | tee kept >reverted")
	w.run("echo new | tee kept reverted >removed", "--hold").exits(0)
	id := w.detach("echo old >reverted; rm removed; touch added"+atGate, "--from", "last")
	w.awaitGateOf(id)
	w.wantSoFar(id, "A added, M kept")
	w.ferry("stop", id).exits(0)
	w.wantSoFar(id, "A added, M kept")
}

func TestGlancesShowBlockedHostsAndLetASessionExpire(t *testing.T) {
	w := locally(t)
	w.addWeb()
	id := w.detach("./web get http://blocked.test/ || true" + atGate)
	w.awaitGateOf(id)
	w.eventually("the host is named", func() bool { return len(w.record(id).Blocked) > 0 })
	wantSame(w, "the rules that would open it", w.record(id).Unblock, []string{"blocked.test"})
	w.ferry("ls").exits(0).says(id + " was refused blocked.test")
	w.ferry("stop", id).exits(0)

	w.up("--idle", "1s")
	w.awaitEnd("dev") // which looks at it far more often than once a second
}

// supervisorOf returns the process id of a run's supervisor, which has the run's folder open.
func (w *world) supervisorOf(id string, node member) int {
	w.Helper()
	for _, pid := range node.processes("supervise") {
		files, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
		for _, file := range files {
			if target, _ := os.Readlink(file); strings.HasSuffix(target, "/runs/"+id) {
				return pid
			}
		}
	}
	w.Fatalf("run %s has no supervisor", id)
	return 0
}

func TestWhatCannotBeCountedIsNotShownAsNothing(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	stuck, sound := w.detach("touch a; sleep 1000"), w.detach("touch b; sleep 1000")
	near := w.detach("touch c; sleep 1000", "--on", "local")
	w.Cleanup(func() { w.ferry("stop", near) })
	w.awaitListed(stuck, "running - 1")

	w.check(syscall.Kill(w.supervisorOf(stuck, node), syscall.SIGSTOP))
	w.awaitListed(sound, "running - 1")
	wantSame(w, "the row of the stuck run", w.listed(stuck), "running - ?")

	node.SetMode(sshbed.Refuse)
	node.Cut()
	w.awaitListed(near, "running - 1")
	wantSame(w, "the row of a run on the lost node", w.listed(sound), "running - ?")
	if o := w.ferry("ls").exits(0).says("far cannot say how its runs are doing"); !strings.Contains(o.stdout, "unreachable") {
		t.Errorf("ls shows the lost node's runs as fine:\n%s", o.stdout)
	}
	if r := w.record(sound); r.NodeError == nil || r.Finished {
		t.Errorf("the record is %+v", r)
	}
	w.ferry("stop", near).exits(0)
	w.ferry("wait", "--any", sound, near).prints(near + "\n")
	w.ferry("wait", "--any", sound).exits(80).prints("").says("cannot be reached")
	w.ferry("wait", sound, near).exits(80).says("cannot be reached", near+" has ended")
}

func TestARunOfTheLastReleaseIsCountedOnceItHasEnded(t *testing.T) {
	w := locally(t).needs(lastingRunFiles)
	upgrade := w.installRelease()
	w.commit("")
	id := w.detach("touch new" + atGate + "exit 3")
	w.awaitGate()
	upgrade()
	wantSame(w, "its row", w.listed(id), "running - ?")
	w.openGate()
	w.awaitListed(id, "finished 3 1")
}

func TestSeveralRunsLandAsEachEnds(t *testing.T) {
	w := locally(t)
	w.commit("")
	slow := w.detach("touch slow" + atGate + "exit 4")
	quick := w.detach("touch quick"+atGate+"exit 5", "--name", "quick")
	last := w.detach("touch last" + atGate)
	for _, run := range []string{slow, quick, last} {
		w.awaitGateOf(run)
	}

	first := w.start("ferry", "wait", "--any", "--report", "../first.json", slow, "quick", last)
	w.release(quick)
	first.wait().exits(5).prints(quick + "\n")
	wantSame(w, "the report", decode[ferry.Result](w.start("cat", "../first.json").wait()).ID, quick)
	w.has("quick", "")
	w.awaitListed(slow, "running - 1")

	all := w.start("ferry", "wait", "-q", "--report", "../all.json", last, slow, "quick", slow)
	w.release(last)
	w.eventually("the run that has ended lands", func() bool { return w.record(last).State == ferry.Landed })
	w.lacks("slow")
	w.release(slow)
	all.wait().exits(4).prints("").says(slow+" has ended with exit code 4", "(quick) has ended with exit code 5")
	w.has("slow", "")
	var ids []string
	for _, r := range decode[[]ferry.Result](w.start("cat", "../all.json").wait()) {
		ids = append(ids, r.ID)
	}
	wantSame(w, "the report", ids, []string{last, slow, quick})
}

func TestWaitAnyLeavesEvenTheRunsThatHaveEndedToo(t *testing.T) {
	w := locally(t)
	w.commit("")
	left := map[string]string{w.detach("touch a"): "a", w.detach("touch b"): "b"}
	for id := range left {
		w.awaitEnd(id)
	}
	for range 2 {
		id := strings.TrimSpace(w.ferry("wait", "--any").exits(0).stdout)
		w.has(left[id], "")
		delete(left, id)
		for other, file := range left {
			w.lacks(file)
			wantSame(w, "the other's state", w.record(other).State, ferry.Running)
		}
	}
	w.ferry("wait", "--any").exits(2).prints("").says("left to wait for")
}
