//go:build linux

package conformance

import (
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
)

func (w *world) jobs(ref string) []ferry.Job {
	w.Helper()
	return decode[[]ferry.Job](w.ferry("ps", ref, "--json").exits(0))
}

func TestEveryCommandOfASessionIsListedAndSignalled(t *testing.T) {
	w := locally(t)
	w.commit("")
	w.up().exits(0)
	w.exec("exit 3").exits(3)
	w.ferry("attach", "dev").exits(2).says("no command is running", "ferry shell dev")
	detached := strings.TrimSpace(w.exec("echo early; sleep 1000", "-d").exits(0).stdout)
	followed := w.start(execArgs("trap 'echo reloaded' HUP; echo ready; while :; do sleep 0.02 & wait || :; done", nil)...)
	followed.await("ready")
	w.sh("echo x | ferry cp - dev:/tmp/x") // a copy is no command

	jobs := w.jobs("dev")
	if len(jobs) != 3 || *jobs[0].Code != 3 || jobs[0].Command[2] != "exit 3" || jobs[1].ID != detached || jobs[2].Code != nil {
		w.Fatalf("the commands are %+v", jobs)
	}
	w.ferry("attach", "dev").exits(2).says(detached, jobs[2].ID, "name one")
	w.ferry("kill", "dev").exits(2).says("nothing was done")
	w.ferry("kill", "dev", jobs[0].ID).exits(2).says("ended already")
	w.ferry("kill", "dev", w.sessions()[0].ID).exits(2).says("has no command")
	w.ferry("kill", "-s", "STOP", "dev", detached).exits(2).says("no signal", "USR1")
	w.ferry("session", "kill", "-s", "sighup", "dev", jobs[2].ID[:8]).exits(0)
	followed.await("reloaded")
	w.ferry("kill", "dev", jobs[2].ID).exits(0)
	followed.wait().exits(128 + int(syscall.SIGTERM))

	// Ctrl-C ends the one command, and not the session.
	attached := w.start("ferry", "attach", "dev")
	attached.await("early")
	w.check(attached.cmd.Process.Signal(syscall.SIGINT))
	attached.wait().exits(128 + int(syscall.SIGINT))
	w.ferry("logs", "dev", detached[:8]).exits(0).prints("early\n")
	w.sh("ferry session ps dev | grep -q '^" + detached + "  exit 130 '")
}

func TestAShellInASessionIsAttachedToAgain(t *testing.T) {
	w := locally(t)
	w.commit("")
	w.up().exits(0)
	first := w.onScreen("ferry", "shell", "dev")
	first.types(`kept=here; printf '\033[6n'; echo "before $((1+1))"` + "\r")
	first.shows("\x1b[6nbefore 2")
	first.types(`sh -c 'trap "echo painted-\$(stty size)" WINCH; echo "up $((2+1))"; while :; do sleep 0.02; done'` + "\r")
	first.shows("up 3")
	first.types("\x1dd")
	first.shows("ferry attach dev " + w.jobs("dev")[0].ID)
	wantSame(w, "the exit code of a detach", first.exited(), 0)

	second := w.onScreen("ferry", "attach", "dev")
	second.shows("up 3")
	second.shows("painted-30 100")
	second.types("\x03")
	second.types("echo $kept-still; exit 4\r")
	second.shows("here-still")
	wantSame(w, "the shell's exit code", second.exited(), 4)
	w.exec("true").exits(0)
}
