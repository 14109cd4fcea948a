//go:build linux

package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
)

// atGate keeps a command that has no stdin waiting until openGate. The file
// lies beside the project, so it is no part of the result.
const atGate = "\ntouch /workspace/gate; while test -e /workspace/gate; do sleep 0.02; done\n"

func (w *world) awaitGate() (gate string) {
	w.Helper()
	w.eventually("the command is at its gate", func() bool {
		gate = strings.Join(w.globOnNode(everyWorkspace+"/root/gate"), "")
		return gate != ""
	})
	return gate
}

func (w *world) openGate() {
	w.Helper()
	w.check(os.Remove(w.awaitGate()))
}

// detach starts a run with -d and returns its id.
func (w *world) detach(script string, flags ...string) string {
	w.Helper()
	return strings.TrimSpace(w.run(script, append(flags, "-d")...).exits(0).stdout)
}

// awaitEnd waits until a run's command has ended, and fetches nothing.
func (w *world) awaitEnd(id string) {
	w.Helper()
	w.eventually("the command has ended", func() bool { return w.record(id).Finished })
}

func (w *world) kill(pids []int) {
	w.Helper()
	if len(pids) == 0 {
		w.Fatal("there is no such process")
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may just have ended
	}
}

func TestADetachedRunIsFollowedAndWaitedFor(t *testing.T) {
	everywhere(t, func(w *world) {
		w.needs(lastingRunFiles)
		w.commit("echo old >file")
		id := w.detach("echo before; echo aside >&2; echo new >file" + atGate + "echo after; exit 3")
		follower := w.start("ferry", "logs", "-f", id)
		follower.await("before")
		w.awaitGate()
		w.eventually("the log has both streams", func() bool {
			o := w.ferry("logs", id).exits(0).prints("before\n")
			return o.stderr == "aside\n"
		})
		w.ferry("diff", id).exits(0).says("goes on")
		if r := w.record(id); r.State != ferry.Running || r.Finished {
			w.Errorf("the record is %+v", r)
		}
		w.openGate()
		follower.wait().exits(0).prints("after\n")
		w.has("file", "old\n")
		for range 2 {
			w.ferry("wait", id).exits(3).prints("")
			w.has("file", "new\n")
		}
		w.ferry("logs", id).exits(0).prints("before\nafter\n")
	}, short)
}

func TestStopEndsACommandAndKeepsItsEdits(t *testing.T) {
	everywhere(t, func(w *world) {
		w.needs(lastingRunFiles)
		w.commit("echo old >file")
		id := w.detach("trap 'echo tidied >>file; exit 9' TERM; set +e; echo new >file" + atGate)
		w.awaitGate()
		w.ferry("stop", id).exits(0)
		w.ferry("stop", id).exits(0)
		w.ferry("wait", id).exits(9)
		w.has("file", "new\ntidied\n")
	})
}

func TestStopKillsACommandThatWillNotEnd(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	p := w.pause("trap '' TERM; echo new >file")
	w.ferry("stop").exits(0)
	p.waitWithInputOpen().exits(128 + int(syscall.SIGKILL))
	w.has("file", "new\n")
}

func TestPromise4ARunOutlivesTheFerryThatStartedIt(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("echo old >file")
		p := w.start(runArgs("echo started; cat >>file; echo ended", nil)...)
		p.await("started")
		w.check(p.cmd.Process.Kill())
		p.wait()
		attached := w.start("ferry", "attach")
		_, _ = attached.stdin.Write([]byte("typed\n"))
		attached.wait().exits(0).prints("started\nended\n")
		w.has("file", "old\ntyped\n")
	}, short, onVolume)
}

func TestALogKeepsOnlyItsEnd(t *testing.T) {
	const capacity = 16 << 20
	w := fleetWorld(t)
	w.newNode("far")
	id := w.detach("yes | head -c 40000000; echo last")
	w.ferry("wait", id).exits(0)
	log := w.ferry("logs", id).exits(0).says("no longer in the node's log").stdout
	if len(log) != capacity || !strings.HasSuffix(log, "y\nlast\n") {
		t.Errorf("the log has %d bytes", len(log))
	}
	info, err := os.Stat(filepath.Join(w.nodeDir, "node/runs", id, "stdout"))
	if w.check(err); info.Size() > capacity+100 {
		t.Errorf("the node keeps %d bytes", info.Size())
	}
}

func TestPromise4EditsOutliveTheSupervisor(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	p := w.pause("echo new >>file")
	w.kill(node.processes("supervise"))
	p.waitWithInputOpen().exits(82).says("cut off")
	w.has("file", "old\nnew\n")
	if r := w.record("last"); r.ExitCode != nil || len(node.processes("cat")) != 0 {
		t.Errorf("the command lives on, or the record is %+v", r)
	}
}

func TestPromise4EditsOutliveARebootOfTheNode(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	id := w.detach("echo new >>file" + atGate)
	w.awaitGate()
	w.check(node.Reboot())
	// Neither clean-up nor another run may take the workspace first.
	w.ferry("gc", "--max-age", "0", "--budget", "0").exits(0)
	w.run("cat file").exits(0).prints("old\n")
	w.ferry("wait", id).exits(83).says("went down")
	w.has("file", "old\n")
	w.ferry("apply", id)
	w.has("file", "old\nnew\n")
}

func TestARunThatItsNodeHasForgottenIsNotStartedAgain(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	p := w.pause("echo new >file")
	w.check(os.Rename(node.dir, node.dir+".away"))
	node.Cut()
	p.wait().exits(82).prints("").says("no longer knows", "not started again")
	w.has("file", "old\n")
}

func TestPromise4ACaptureThatFailsCanBeTriedAgain(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	id := w.detach("echo new >file" + atGate + "exit 3")
	obstacle := filepath.Join(w.nodeDir, "node/runs", id, "objects-0")
	w.check(os.MkdirAll(obstacle+"/of-root", 0o700))
	w.openGate()
	w.ferry("wait", id).exits(82).says("safe on the node")
	w.awaitIdleNode()
	w.gcAll()
	w.check(os.RemoveAll(obstacle))
	w.ferry("wait", id).exits(3)
	w.has("file", "new\n")
}

func TestAResultIsFetchedFromWhereItRanAfterItsNameHasMoved(t *testing.T) {
	w := fleetWorld(t)
	old, other := w.newNode("old"), w.newNode("other")
	w.ferry("nodes", "add", "far", "old", "--ssh-config", w.sshConfig()).exits(0)
	id := w.detach("echo new >file", "--on", "far")
	w.ferry("nodes", "rm", "far").exits(0)
	w.ferry("nodes", "add", "far", "other", "--ssh-config", w.sshConfig()).exits(0)
	w.ferry("wait", id).exits(0)
	if w.has("file", "new\n"); old.Accepted() == 0 || other.Accepted() == 0 {
		t.Error("a node was never reached")
	}
}

func TestARunIsStillRunningAfterItsNodesNameHasMoved(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("old")
	w.newNode("other")
	w.ferry("nodes", "add", "far", "old", "--ssh-config", w.sshConfig()).exits(0)
	w.ferry("session", "up", "s", "--on", "far").exits(0)
	w.ferry("nodes", "rm", "far").exits(0)
	w.ferry("nodes", "add", "far", "other", "--ssh-config", w.sshConfig()).exits(0)
	w.ferry("session", "exec", "s", "--", "sh", "-c", "echo new >file").exits(0)
	if w.record("s").Finished {
		t.Error("it is shown as finished")
	}
	w.ferry("drop", "s").exits(2).says("still running")
	w.ferry("session", "pull", "s").exits(0)
	w.has("file", "new\n")
	w.ferry("session", "down", "s").exits(0)
}

func TestPromise4AResultIsFetchedOnceItsNodeHasItsStateBack(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	id := w.detach("echo new >file; exit 3")
	w.awaitIdleNode()
	w.check(os.Rename(node.dir, node.dir+".away"))
	w.ferry("wait", id).exits(82).says("no trace", "ferry wait "+id)
	w.gcAll()
	w.check(os.RemoveAll(node.dir))
	w.check(os.Rename(node.dir+".away", node.dir))
	w.gcAll()
	w.ferry("wait", id).exits(3)
	w.has("file", "new\n")
	w.gcAll()
	w.remembers()
}

func TestOutputIsWholeWhenTheCaptureFails(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	id := w.detach("echo new >file; head -c 8000000 /dev/zero" + atGate)
	w.check(os.MkdirAll(filepath.Join(w.nodeDir, "node/runs", id, "objects-0/of-root"), 0o700))
	w.openGate()
	w.awaitIdleNode()
	for _, o := range []outcome{w.ferry("logs", id).exits(0), w.ferry("attach", id).exits(82).says("safe on the node")} {
		if len(o.stdout) != 8e6 {
			t.Errorf("%q printed %d bytes", o.args, len(o.stdout))
		}
	}
}

func TestLogsSaysWhyThereAreNone(t *testing.T) {
	w := locally(t).needs(lastingRunFiles)
	w.commit("echo old >file")
	w.run("echo new >file", "--hold", "--name", "held").exits(0)
	w.awaitIdleNode()
	w.gcAll()
	w.ferry("logs", "held").exits(2).says("no longer kept")
	w.ferry("session", "up", "s").exits(0)
	defer w.ferry("session", "down", "s")
	w.ferry("session", "exec", "s", "--", "touch", "made").exits(0)
	w.ferry("session", "pull", "s").exits(0)
	w.ferry("logs").exits(2).says("is a pull", "ferry session logs s")
}
