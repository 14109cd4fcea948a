//go:build linux

package conformance

import (
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
)

// untilTold keeps a detached command waiting until tell. It needs no access to the node's files.
const untilTold = "\ntouch /tmp/waiting; until test -e /tmp/told; do sleep 0.02; done\n"

// live starts a run that does script and waits for tell, and returns its id once it waits.
func (w *world) live(script, afterwards string, flags ...string) string {
	w.Helper()
	id := w.detach(script+untilTold+afterwards, flags...)
	w.inRun(id, "until test -e /tmp/waiting; do sleep 0.02; done").exits(0)
	return id
}

// tell lets the command of a run from live go on. The end of that may cut the telling off.
func (w *world) tell(id string) { w.inRun(id, "touch /tmp/told") }

func (w *world) inRun(ref, script string, flags ...string) outcome {
	w.Helper()
	return w.ferry(append(append([]string{"exec", ref}, flags...), "--", "sh", "-ec", script)...)
}

func (w *world) countRuns() int {
	w.Helper()
	return len(decode[[]ferry.Result](w.ferry("ls", "--json").exits(0)))
}

func TestDiffShowsTheEditsOfALiveRunAndLandsNothing(t *testing.T) {
	const token = "ghp_" + "J8kq2LmN4pQr7StUv9WxYz1AbC3dEf5GhI6j"
	everywhere(t, func(w *world) {
		w.commit("echo old >file; printf 'token = \"" + token + "\"\\n' >app.py")
		id := w.live("echo new >file; echo 'port = 1' >>app.py; echo passing >brief", "rm brief; echo last >>file")
		var patch string
		w.untouched(func() { patch = w.ferry("diff").exits(0).says("edits so far").stdout })
		for _, line := range []string{"-old\n+new\n", "+passing\n", ` token = "` + token + "\"\n+port = 1\n"} {
			if !strings.Contains(patch, line) {
				w.Errorf("the patch lacks %q:\n%s", line, patch)
			}
		}
		w.inRun(id, fails("grep -q "+token+" app.py")).exits(0)
		w.sh("ferry diff --stat " + id + " | grep -q '3 files changed'")
		wantSame(w, "the number of runs", w.countRuns(), 1)

		// The command ends among these, and each shows either its edits so far or its result.
		looks := w.start("sh", "-ec", `echo looking
			until ferry diff "$0" >../patch && grep -qx +new ../patch || exit 1; grep -qx +last ../patch; do :; done`, id)
		looks.await("looking")
		w.tell(id)
		looks.wait().exits(0)
		w.ferry("wait").exits(0).says("landed 2 changes: M app.py, M file")
		w.has("file", "new\nlast\n")
		w.lacks("brief")
	}, inDocker)
}

func TestDiffShowsWhatASessionHasNotLanded(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	w.up().exits(0)
	w.exec("echo pulled >file").exits(0)
	w.session("pull").exits(0)
	w.ferry("diff", "dev").exits(0).prints("")
	w.exec("echo more >>file").exits(0)
	w.sh("ferry diff dev | tail -n 2 >../patch")
	w.has("../patch", " pulled\n+more\n")
	w.session("pull").exits(0).says("landed 1 change")
	w.has("file", "pulled\nmore\n")
}

func TestExecAndCopyReachIntoALiveRun(t *testing.T) {
	w := locally(t)
	w.commit("mkdir sub; echo old >sub/file")
	id := w.in("sub").live("echo note >/tmp/note", "", "--name", "agent", "-e", "OWN=run")
	w.inRun("agent", "pwd; echo $OWN; cat /tmp/note; echo beside >added; exit 7").exits(7).prints("/workspace/project/sub\nrun\nnote\n")
	w.sh("echo 'echo $SHELL | grep -c /bash' | SHELL=/nowhere/elvish ferry shell | grep -qx 1")
	w.sh("ferry cp agent:/tmp/note ../note; echo in | ferry cp - last:copied")
	w.has("../note", "note\n")
	w.ferry("cp", "agent:missing", ".").exits(2).says("in run "+id, "/workspace/project/sub")

	beside := w.start("ferry", "exec", id, "--", "sh", "-c", "echo started; sleep 1000")
	beside.await("started")
	w.tell(id)
	beside.wait().exits(82).says("has ended", "ferry shell "+id)
	w.ferry("cp", "../note", "agent:note").exits(2).says("has ended")
	w.ferry("wait").exits(0).says("landed 2 changes: A sub/added, A sub/copied")
}

func TestAShellInARunHasThisTerminalAndClosesWithTheRun(t *testing.T) {
	w := locally(t)
	w.commit("")
	id := w.with("TERM=dumb").detach("sleep 1000")
	s := w.onScreen("ferry", "shell", id)
	s.shows("closes when its command ends")
	s.types("echo on-$TERM\r")
	s.shows("on-xterm")
	w.ferry("kill", "-s", "KILL", id, id).exits(0)
	s.shows("has ended")
	wantSame(w, "the shell's exit code", s.exited(), 82)
	w.ferry("wait").exits(137)
}

func TestAnUpgradeRefusesToEnterWhatCannotBeEntered(t *testing.T) {
	w := locally(t)
	upgrade := w.installRelease()
	w.commit("")
	w.up().exits(0)
	id := w.detach("touch made" + atGate)
	w.awaitGate()

	upgrade()
	for _, args := range [][]string{{"diff", id}, {"shell", id}, {"cp", id + ":made", "."}, {"ps", id}, {"ps", "dev"}, {"attach", "dev"}} {
		w.ferry(args...).exits(2).says("an earlier ferry")
	}
	w.inRun("dev", "echo new >file").exits(0)
	w.sh("ferry diff dev | grep -qx +new")
	w.openGate()
	w.awaitEnd(id)
	w.sh("ferry diff " + id + " | grep -q made")
}

func TestALookWaitsForTheSetUpAndTheCheck(t *testing.T) {
	w := locally(t).needs(lastingRunFiles)
	w.commit("")
	id := w.detach("echo new >file"+untilTold, "--setup", atGate, "--check", atGate)
	// Each notice goes to stdout, where the test waits for it.
	look := func(verb string) *process { return w.start("sh", "-c", "exec ferry "+verb+" 2>&1") }
	settingUp := "ferry: waiting for the set-up of run " + id + "; `ferry logs -f " + id + "` shows its output"
	impatient, waiting := look("shell"), look("exec last -- sh -c 'echo in; touch /tmp/told'")
	impatient.await(settingUp)
	w.check(impatient.cmd.Process.Signal(syscall.SIGINT))
	impatient.waitWithInputOpen().exits(82)
	waiting.await(settingUp)
	w.openGate()
	waiting.await("in")
	waiting.wait()

	w.awaitGate()
	diff := look("diff")
	diff.await("ferry: the command of run " + id + " has ended; waiting for its check")
	w.openGate()
	diff.await("+new")
	diff.wait().exits(0)
	w.ferry("wait").exits(0).says("the check passed")
}

func TestACommandThatLosesItsRunIsNotStartedAgainOnTheResult(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	id := w.detach("sleep 1000")
	beside := w.start("ferry", "exec", id, "--", "sh", "-c", "test -e once && exit; touch once; echo started; sleep 1000")
	beside.await("started")
	w.kill(append(node.processes("serve"), node.processes("supervise")...))
	beside.waitWithInputOpen().exits(82).says("exit code is unknown")
	w.ferry("wait", id).exits(82)
	w.has("once", "")
}
