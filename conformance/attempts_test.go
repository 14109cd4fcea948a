//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
)

func (w *world) reported() (results []ferry.Result) {
	text, err := os.ReadFile(w.base + "/report.json")
	w.check(err)
	w.check(json.Unmarshal(text, &results))
	return results
}

func TestAttemptsAreHeldCheckedAndLandedOneByOne(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("echo 1 >file; echo b >>file; echo c >>file")
		var o outcome
		w.untouched(func() {
			o = w.run("printf 'attempt %s' $FERRY_ATTEMPT; seq $FERRY_ATTEMPT >>file; sed -i 1s/1/one/ file; test $FERRY_ATTEMPT != 1",
				"-n", "3", "-v", "--name", "try", "--report", w.base+"/report.json",
				"--check", "echo junk >by-the-check; test $(wc -l <file) = 5").
				exits(0).says("CHECK", "passed", "failed (1)", "+4 -1", "attempt 1: snapshot", "attempt 3: ", " received on ")
		})
		if lines := slices.Sorted(strings.Lines(o.stdout)); strings.Join(lines, "") != "[1] attempt 1\n[2] attempt 2\n[3] attempt 3\n" {
			w.Errorf("stdout:\n%s", o.stdout)
		}
		var got string
		for _, r := range w.reported() {
			got += fmt.Sprintln(*r.Attempt, r.Name, r.State, *r.ExitCode, *r.CheckExitCode, r.Changes, *r.Lines)
		}
		want := "1 try-1 held 1 1 [{file modified}] {2 1}\n2 try-2 held 0 0 [{file modified}] {3 1}\n" +
			"3 try-3 held 0 1 [{file modified}] {4 1}\n"
		if got != want {
			w.Errorf("the report:\n%s", got)
		}
		w.ferry("apply", "try-2").exits(0)
		w.has("file", "one\nb\nc\n1\n2\n")
		w.run("ls").exits(0).prints("file\n").says("changed nothing")
	}, raced, short)
}

func TestAttemptsOutliveTheLossOfOneNode(t *testing.T) {
	w := fleetWorld(t)
	lost := w.newNode("lost", "max_runs = 1")
	w.newNode("kept", "max_runs = 1")
	p := w.start(runArgs("echo work >file; trap 'exit 0' USR1; echo ready; while :; do sleep 0.05 || :; done",
		[]string{"-n", "2", "--report", w.base + "/report.json"})...)
	for range 2 {
		_, err := p.stdout.ReadString('\n')
		w.check(err)
	}
	w.kill(lost.processes("supervise"))
	w.check(p.cmd.Process.Signal(syscall.SIGUSR1))
	p.wait().exits(0).says("cut off on lost")
	for _, r := range w.reported() {
		if (r.Node == "lost") != (r.Error != nil) || r.State != ferry.Held || len(r.Changes) != 1 {
			t.Errorf("attempt %d: %+v", *r.Attempt, r)
		}
	}
}

func TestAttemptsThatAllFailOrCannotStart(t *testing.T) {
	w := locally(t)
	w.run("exit $((4 + FERRY_ATTEMPT))", "-n", "2").exits(5)
	w.sh("echo stale >../report")
	w.run("true", "-n", "0", "--report", "../report").exits(2).says("1 to 256")
	w.has("../report", "[]\n")
	w.run("true", "-n", "2", "--branch", "b").exits(2).says("--branch")
	w.run("true", "-n", "2", "-p", "3000").exits(2).says("cannot share port 3000")
	ids := strings.Fields(w.run("echo $FERRY_ATTEMPT >file", "-n", "2", "-d", "--check", "grep -q 2 file").exits(0).stdout)
	w.ferry("wait", ids[1]).exits(0).says("the check passed", "holds 1 change")
	w.ferry("wait", ids[0]).exits(0).says("the check failed")
	w.lacks("file")
}

func TestASetUpAndACheckKeepOutOfTheCommandsStreams(t *testing.T) {
	w := locally(t, raced)
	p := w.start(runArgs("cat; exit 6", []string{"--setup", "cat; echo from the set-up", "--check", "cat; echo from the check"})...)
	_, _ = fmt.Fprint(p.stdin, "input\n")
	p.wait().exits(6).prints("input\n").says("from the set-up\nfrom the check\n", "the check passed")
	w.run("echo started", "--setup", "echo half >file; exit 3", "--check", "echo checked").
		exits(82).prints("").says("the command was not started")
	if r := w.record("last"); r.State != ferry.Held || r.ExitCode != nil || r.CheckExitCode != nil {
		t.Errorf("after a set-up that failed: %+v", r)
	}
	w.lacks("file")
}

func TestAttemptsLearnThatTheirOutputCannotBeWritten(t *testing.T) {
	w := locally(t)
	w.start("sh", "-c", "ferry run -n 2 -- yes | head -n 1 | cut -c 5-").wait().exits(0).prints("y\n").says("141")
	w.start("sh", "-c", "ferry run -n 2 -- echo lost >/dev/full").wait().exits(82).says("output could not be written")
}
