//go:build linux

package supervisor

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// untilInputEnds is a command that the test ends when it likes.
var untilInputEnds = shell("cat")

// forRunAndSession tests both kinds of sandbox. end ends the one in h.
func forRunAndSession(t *testing.T, test func(h *home, end func())) {
	t.Run("run", func(t *testing.T) {
		h := start(t, protocol.Trip{Command: untilInputEnds})
		test(h, h.main.endInput)
	})
	t.Run("session", func(t *testing.T) {
		h := start(t, protocol.Trip{Idle: time.Hour})
		test(h, func() { h.main.ask(protocol.Control{Stop: true}) })
	})
}

func (h *home) wantOver() {
	h.Helper()
	for _, attach := range []protocol.Attach{newJob("late"), {Exchange: protocol.Pull}, {Exchange: protocol.Push}} {
		if reply := h.attach(attach).reply; !reply.Over {
			h.Errorf("%+v is answered with %+v, want Over", attach, reply)
		}
	}
}

func TestAJobRunsInAnyLiveSandbox(t *testing.T) {
	forRunAndSession(t, func(h *home, end func()) {
		command := shell(`read line; echo "$line $OF_THE_TRIP $OWN ${PWD##*/}"; echo aside >&2; touch made; exit 7`)
		command.Env = []string{"OWN=own"}
		j := h.startJob("job", command)
		j.check(j.Stdin.SendBytes([]byte("typed\n")))
		j.wantOutput(stdout, "typed shared own tree\n")
		j.wantOutput(stderr, "aside\n")
		j.wantEnding(protocol.Ending{Code: 7})

		again := h.attach(protocol.Attach{Job: protocol.Job{ID: state.Key("job")}, View: protocol.View{Client: "later", Output: true}})
		again.wantAccepted()
		again.wantOutput(stdout, "typed shared own tree\n")
		again.wantEnding(protocol.Ending{Code: 7})

		end()
		h.main.wantEnding(protocol.Ending{})
		h.main.wantChanges("made")
		h.wantOver()
	})
}

func TestAJobGetsATerminalAndIsStoppedAlone(t *testing.T) {
	forRunAndSession(t, func(h *home, end func()) {
		command := shell("stty size; exec cat")
		command.Terminal = [3]bool{true, true, true}
		command.Size = protocol.Size{Rows: 24, Cols: 80}
		j := h.startJob("job", command)
		j.wantOutput(stdout, "24 80\r\n")
		j.ask(protocol.Control{Stop: true})
		j.wantEnding(protocol.Ending{Code: 128 + int(syscall.SIGTERM)})
		h.startJob("next", shell("true")).wantEnding(protocol.Ending{})
		end()
		h.main.wantEnding(protocol.Ending{})
	})
}

func TestAJobThatCannotEnterItsFolderFailsAlone(t *testing.T) {
	forRunAndSession(t, func(h *home, end func()) {
		j := h.attach(newJob("job"))
		j.check(wire.Send(j.Bulk, protocol.Command{Args: []string{"true"}, Dir: "absent"}))
		j.ask(protocol.Control{Proceed: true})
		event := j.await(func(event protocol.Event) bool { return event.Started })
		if event.Fault == nil || event.Fault.Kind != fault.NoFolder {
			h.Errorf("got %+v", event)
		}
		end()
		h.main.wantEnding(protocol.Ending{})
	})
}

func TestAPullShowsTheEditsSoFarAndLosesNone(t *testing.T) {
	forRunAndSession(t, func(h *home, end func()) {
		h.startJob("before", shell("echo a > early")).wantEnding(protocol.Ending{})
		pull := h.attach(protocol.Attach{Exchange: protocol.Pull})
		pull.wantChanges("early")
		pull.check(wire.Send(pull.Bulk, protocol.Update{}))
		pull.wantEnding(protocol.Ending{})
		h.startJob("after", shell("echo b > late")).wantEnding(protocol.Ending{})
		end()
		h.main.wantEnding(protocol.Ending{})
		h.main.wantChanges("early", "late")
	})
}

func TestAPushChangesTheTreeAndIsNotTakenForAnEdit(t *testing.T) {
	forRunAndSession(t, func(h *home, end func()) {
		files := tree.Manifest{{Path: "pushed/", Version: tree.Version{Mode: object.Folder}}}
		patch := tree.Patch(files).Append(nil)
		next := emptyTree
		next.Files = protocol.Delta{Key: files.Key(), Patch: patch}
		push := h.attach(protocol.Attach{Exchange: protocol.Push})
		push.wantChanges()
		push.check(wire.Send(push.Bulk, protocol.Update{Trees: []protocol.Tree{next}, Writes: [][]byte{patch}}))
		push.sendEmptyPack()
		push.sendNoObjects()
		push.wantEnding(protocol.Ending{})
		h.startJob("job", shell("touch pushed/made")).wantEnding(protocol.Ending{})
		end()
		h.main.wantEnding(protocol.Ending{})
		h.main.wantChanges("pushed/made")
	})
}

// lingering goes on until it is killed, or writes a last file when it is asked to end.
var lingering = shell(`trap 'touch farewell; exit 3' TERM; echo ready; while :; do sleep 0.05; done`)

func TestARunEndsWithItsCommandWhateverOtherClientsDo(t *testing.T) {
	h := start(t, protocol.Trip{Command: shell("cat; touch made")})
	busy := h.startJob("busy", lingering)
	busy.wantOutput(stdout, "ready\n")
	silent := h.attach(newJob("silent"))
	silent.wantAccepted()
	unanswered := h.attach(protocol.Attach{Exchange: protocol.Pull})
	unanswered.wantChanges()

	h.main.endInput()
	h.main.wantEnding(protocol.Ending{})
	h.main.wantChanges("made")
	busy.wantEnding(protocol.Ending{Code: 128 + int(syscall.SIGKILL), Closed: true})
	<-unanswered.session.Done()

	silent.check(wire.Send(silent.Bulk, shell("true")))
	silent.ask(protocol.Control{Proceed: true})
	if event := silent.await(func(event protocol.Event) bool { return event.Started }); event.Fault == nil {
		t.Error("a job started after the run's end")
	}
}

func TestASessionLetsItsJobsEndBeforeTheCapture(t *testing.T) {
	h := start(t, protocol.Trip{Idle: time.Hour})
	busy := h.startJob("busy", lingering)
	busy.wantOutput(stdout, "ready\n")
	h.main.ask(protocol.Control{Stop: true})
	busy.wantEnding(protocol.Ending{Code: 3})
	h.main.wantEnding(protocol.Ending{})
	h.main.wantChanges("farewell")
}

func TestAnUnusedSessionExpires(t *testing.T) {
	h := start(t, protocol.Trip{Idle: time.Nanosecond})
	h.main.wantEnding(protocol.Ending{Expired: true})
	h.wantOver()
}

// A latch is a FIFO at which a script waits until the test opens it.
type latch string

func newLatch(t *testing.T) latch {
	path := filepath.Join(t.TempDir(), "latch")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return latch(path)
}

func (l latch) wait() string { return "cat '" + string(l) + "'" }
func (l latch) open() error  { return os.WriteFile(string(l), nil, 0) }

func TestAJobWaitsForTheSetUp(t *testing.T) {
	setup := newLatch(t)
	h := start(t, protocol.Trip{Command: untilInputEnds, Tools: protocol.Tools{Setup: setup.wait() + "; touch installed"}})
	asked := h.request(newJob("job"))
	h.main.check(setup.open())
	h.connect(asked).run(shell("test -e installed")).wantEnding(protocol.Ending{})
}

func TestNoJobStartsBesideTheCheck(t *testing.T) {
	check := newLatch(t)
	h := start(t, protocol.Trip{Command: shell("touch made"), Check: "echo checking; " + check.wait()})
	h.main.wantOutput(stderr, "checking\n")
	h.wantOver()
	h.main.check(check.open())
	h.main.wantEnding(protocol.Ending{Checked: true})
}

func TestTheStepsOfARun(t *testing.T) {
	const stopped = 128 + int(syscall.SIGTERM)
	for name, c := range map[string]struct {
		setup, command, check string
		timeout               time.Duration
		ending                protocol.Ending
		stdout, stderr        string
		changes               []string
	}{
		"only the command has stdout": {
			setup: "echo setup", command: "echo command", check: "echo check",
			ending: protocol.Ending{Checked: true}, stdout: "command\n", stderr: "setup\ncheck\n",
		},
		"a set-up that fails starts nothing": {
			setup: "touch half; exit 4", command: "touch command", check: "true",
			ending: protocol.Ending{Code: 4, SetupFailed: true}, changes: []string{"half"},
		},
		"the check judges a failure, and leaves no file": {
			command: "touch made; exit 2", check: "touch checked; test -e made && exit 5",
			ending: protocol.Ending{Code: 2, Checked: true, CheckCode: 5}, changes: []string{"made"},
		},
		"a command that timed out is not checked": {
			command: "exec sleep 1000", check: "true", timeout: time.Millisecond,
			ending: protocol.Ending{Code: stopped, TimedOut: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			command := shell(c.command)
			command.Timeout = c.timeout
			h := start(t, protocol.Trip{Command: command, Check: c.check, Tools: protocol.Tools{Setup: c.setup}})
			h.main.wantOutput(stdout, c.stdout)
			h.main.wantOutput(stderr, c.stderr)
			h.main.wantEnding(c.ending)
			h.main.wantChanges(c.changes...)
			h.wantOver()
		})
	}
}

func TestARunThatIsInterruptedBeforeItsCommandStartsNothing(t *testing.T) {
	h := send(t, protocol.Trip{Command: shell("true")})
	h.main.ask(protocol.Control{Signal: "INT"})
	event := h.main.await(func(event protocol.Event) bool { return event.Started })
	if event.Fault == nil || event.Fault.Message != job.ErrInterrupted.Message || h.folder.Started() {
		t.Errorf("got %+v, and the run counts as started: %v", event, h.folder.Started())
	}
	if reply := h.attach(protocol.Attach{}).reply; !reply.NotStarted {
		t.Errorf("a later client gets %+v", reply)
	}
	h.wantOver()
}

func TestARunIsReplayedAfterItsSupervisor(t *testing.T) {
	for name, lost := range map[string][]string{"as it was saved": nil, "from the spare files": {"spec", "outcome"}} {
		t.Run(name, func(t *testing.T) {
			h := start(t, protocol.Trip{Command: shell("echo said | tee made; exit 3")})
			h.main.wantEnding(protocol.Ending{Code: 3})
			h.main.session.Close()
			h.main.check(h.supervised())
			for _, file := range lost {
				h.main.check(os.Remove(h.folder.Path(file)))
			}
			later := h.replay(protocol.Attach{View: protocol.View{Output: true, Result: true}})
			later.wantOutput(stdout, "said\n")
			later.wantEnding(protocol.Ending{Code: 3})
			later.wantChanges("made")
			if reply := h.replay(newJob("late")).reply; !reply.Over {
				t.Errorf("a new job is answered with %+v", reply)
			}
		})
	}
}
