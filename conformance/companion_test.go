//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/alert"
	"github.com/ferry/ferry/internal/testbed"
)

// findCompanions returns, by the id of its run, each companion that this suite's ferry has started for a state folder that passes.
func findCompanions(passes func(stateDir string) bool) map[string]int {
	found := map[string]int{}
	procs, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range procs {
		cmdline, _ := os.ReadFile(proc + "/cmdline")
		args := strings.Split(string(cmdline), "\x00")
		if len(args) != 4 || args[1] != "renew" || args[0] != binDir+"/ferry" {
			continue
		}
		variables, _ := os.ReadFile(proc + "/environ")
		_, rest, _ := strings.Cut("\x00"+string(variables), "\x00FERRY_HOME=")
		if stateDir, _, _ := strings.Cut(rest, "\x00"); passes(stateDir) {
			var pid int
			_, _ = fmt.Sscanf(proc, "/proc/%d", &pid)
			found[args[2]] = pid
		}
	}
	return found
}

// checkNoCompanionIsLeft is for the end of the suite, when every world's state folder has been deleted.
func checkNoCompanionIsLeft() error {
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		left := findCompanions(func(string) bool { return true })
		if len(left) == 0 {
			return nil
		} else if time.Since(began) > patience {
			return fmt.Errorf("these companions have outlived their tests: %v", left)
		}
	}
}

func (w *world) companions() map[string]int {
	return findCompanions(func(stateDir string) bool { return stateDir == w.stateDir })
}

func (w *world) awaitCompanion(run string) (pid int) {
	w.Helper()
	w.eventually("the run has a companion", func() bool {
		pid = w.companions()[run]
		return pid != 0
	})
	return pid
}

func (w *world) awaitNoCompanion() {
	w.Helper()
	w.eventually("no companion is left", func() bool { return len(w.companions()) == 0 })
}

func (w *world) killCompanion(run string) {
	w.Helper()
	pid := w.awaitCompanion(run)
	w.check(syscall.Kill(pid, syscall.SIGKILL))
	// Its descriptors are closed when its last thread has gone.
	w.eventually("the companion is dead", func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		return len(threads) <= 1 && len(w.companions()) == 0
	})
}

// awaitShout waits until a port of home's loopback leads to `web serve`.
func (w *world) awaitShout(port string) {
	w.Helper()
	w.eventually("an answer on port "+port, func() bool {
		answer, _ := shout(port, "hello")
		return answer == "HELLO"
	})
}

func (w *world) ports(args ...string) []ferry.Port {
	w.Helper()
	return decode[[]ferry.Port](w.ferry(append([]string{"port", "--json"}, args...)...))
}

func TestADetachedRunKeepsItsPortsAcrossAttachAndALostLink(t *testing.T) {
	w := fleetWorld(t)
	w.addWeb()
	node, port, database := w.newNode("far"), w.sparePort(), w.shouter()
	w.run("touch ran", "-d", "-p", database).exits(85).says("port "+database, "in use")
	id := w.detach("for i in 1 2 3 4; do ./web serve 3000; done; ./web say localhost:"+database+" back >said",
		"-p", port+":3000", "--forward", database)
	if _, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
		t.Fatal("the run has detached, and its port is not open")
	}
	w.awaitShout(port)
	companion := w.awaitCompanion(id)

	attached := w.start("ferry", "attach", id)
	attached.await("listening")
	w.awaitShout(port)
	w.check(attached.cmd.Process.Signal(syscall.SIGHUP))
	attached.wait().exits(129).says("port 3000 of the sandbox is at 127.0.0.1:" + port)
	w.awaitShout(port)

	node.Cut()
	wantSame(w, "the companion", w.awaitCompanion(id), companion)
	w.awaitShout(port)
	w.awaitNoCompanion()
	w.ferry("wait", id).exits(0)
	w.has("said", "BACK\n")
}

func TestPortsAreAddedAndClosedLive(t *testing.T) {
	w := locally(t)
	w.addWeb()
	database := w.shouter()
	w.up().exits(0)
	wantSame(w, "the companions of a session with nothing to keep", len(w.companions()), 0)
	w.ferry("port", "dev", database+":3000", "--forward", "81:localhost:"+database).exits(85).says("in use")
	wantSame(w, "the ports after a refusal", w.ports("dev"), []ferry.Port{})

	opened := w.ports("dev", "0:3000", "--forward", "8081:localhost:"+database)
	port := strings.TrimPrefix(opened[0].Address, "127.0.0.1:")
	wantSame(w, "the ports", opened, []ferry.Port{
		{Inside: 3000, Address: "127.0.0.1:" + port, Open: true},
		{Inside: 8081, Address: "localhost:" + database, Forward: true, Open: true},
	})
	w.session("exec", "-d", "--", "./web", "serve", "3000").exits(0)
	w.awaitShout(port)
	w.exec("./web say localhost:8081 out; touch ~/mark").exits(0).prints("OUT\n")
	w.ferry("port", "dev", "--forward", "8081:localhost:1").exits(85).says("in use", "nothing was changed")
	w.session("up").exits(2).says("`ferry port` has changed")
	w.session("up", "--forward", "8081:"+database).exits(0).says("up already")

	w.ferry("port", "dev", "--close", "3001").exits(2).says("no such published port")
	wantSame(w, "the ports that are left", w.ports("dev", "--close", "3000", "--forward", "8081"), []ferry.Port{})
	if _, err := shout(port, "late"); err == nil {
		w.Error("the port is still open at home")
	}
	w.exec(fails("./web say localhost:8081 out 2>/dev/null")).exits(0)
	w.session("down").exits(0)
	w.awaitNoCompanion()
	// A forward is a right, so the workspace that has had it is not used again.
	w.run("test ! -e ~/mark").exits(0)
}

func TestACompanionLetsASessionFallIdle(t *testing.T) {
	w := locally(t)
	w.up("-p", "0:3000", "--idle", "1s").exits(0).says("port 3000 of the sandbox is at")
	w.eventually("the expiry", func() bool { return w.sessions()[0].Ended })
	w.awaitNoCompanion()
}

func TestACompanionHoldsNothingOfItsStarterAndGoesWithTheStateFolder(t *testing.T) {
	w := locally(t).needs(localNode)
	w.up("-p", "0:3000").exits(0)
	id := w.sessions()[0].ID
	w.killCompanion(id)
	// The script ends only when every holder of the pipe on descriptor 5 has closed it.
	w.sh(`ferry port dev 5>&1 >/dev/null | cat`)
	companion := w.awaitCompanion(id)
	if cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", companion)); cwd != "/" {
		w.Errorf("the companion works in %q", cwd)
	}
	w.ferry("renew", "dev").exits(0) // another process is at it
	w.check(os.Rename(w.stateDir, w.stateDir+".gone"))
	w.awaitNoCompanion()
	w.lacks("../../state")
	w.check(os.Rename(w.stateDir+".gone", w.stateDir))
	w.session("down").exits(0)
}

// notifyWith puts its key above the tables that the world's config may have.
func (w *world) notifyWith(command string) {
	const config = ".config/ferry/config.toml"
	tables, _ := os.ReadFile(filepath.Join(w.home, config))
	testbed.Write(w, w.home, map[string]string{config: fmt.Sprintf("notify_command = %q\n%s", command, tables)})
}

// notifications returns what a notify_command of `cat >>events` has been given.
func (w *world) notifications() (list []alert.Notification) {
	text, _ := os.ReadFile(w.home + "/events")
	for line := range strings.Lines(string(text)) {
		var one alert.Notification
		if json.Unmarshal([]byte(line), &one) == nil {
			list = append(list, one)
		}
	}
	return list
}

func TestNotifyCommandHearsOfEachEventOnce(t *testing.T) {
	w := locally(t).needs(lastingRunFiles)
	w.addWeb()
	w.notifyWith("cat >>events")
	w.run("./web get http://seen.test/").exits(0) // the user is attached, and needs no telling

	id := w.detach("./web get http://a.test/; ./web get http://a.test/"+atGate+"./web get http://b.test/; exit 3",
		"--name", "$(touch hit)")
	w.eventually("the first event", func() bool { return len(w.notifications()) > 0 })
	// A new companion knows what the last one has told.
	w.killCompanion(id)
	renewing := w.start("ferry", "renew", id)
	w.openGate()
	renewing.wait().exits(0)
	var told []string
	for _, n := range w.notifications() {
		told = append(told, fmt.Sprintln(n.ID == id, n.Event, n.Blocked, n.Unblock, n.ExitCode != nil && *n.ExitCode == 3, n.Message))
	}
	wantSame(w, "the events", told, []string{
		"true blocked [a.test] [a.test] false run \"$(touch hit)\" was blocked from a.test\n",
		"true blocked [b.test] [b.test] false run \"$(touch hit)\" was blocked from b.test\n",
		"true ended [] [] true run \"$(touch hit)\" ended with exit code 3\n",
	})
	w.lacks("../hit")
	w.ferry("renew", id).exits(0)
	w.ferry("wait", id).exits(3)

	// An end that the user has watched is no news.
	id = w.detach("echo here" + atGate)
	w.awaitCompanion(id)
	attached := w.start("ferry", "attach", id)
	attached.await("here")
	w.openGate()
	attached.wait().exits(0)
	w.awaitNoCompanion()
	wantSame(w, "the count of events", len(w.notifications()), 3)
}

func TestAFailingNotifyCommandIsReportedByTheNextVerb(t *testing.T) {
	w := locally(t)
	w.notifyWith("echo no display >&2; exit 4")
	id := w.detach("true")
	warning := "ferry: notify_command failed (exit status 4: no display), so you were not told that run " + id + " ended with exit code 0\n"
	w.eventually("the warning", func() bool { return strings.Contains(w.ferry("ls").exits(0).stderr, warning) })
	if said := w.ferry("ls").exits(0).stderr; strings.Contains(said, "notify_command") {
		w.Errorf("the warning came twice: %s", said)
	}
}

func TestAnMCPClientStartsNoCompanion(t *testing.T) {
	w := locally(t)
	w.commit("")
	w.notifyWith("cat >>events")
	w.Cleanup(func() { w.ferry("session", "down", "--all") })
	w.serveMCP("-p", "0:3000").call("session_up", arguments{"session": "dev"})
	wantSame(w, "the count of companions", len(w.companions()), 0)
	w.lacks("../../state/runs/" + w.sessions()[0].ID + "/alerts")
}

func TestNotifyCommandHearsOfAQuestionAndOfWorkThatIsDone(t *testing.T) {
	w := locally(t).needs(lastingRunFiles)
	w.notifyWith("cat >>events")
	w.up().exits(0)
	id := w.sessions()[0].ID
	noted := func(text string) func() bool {
		return func() bool {
			told, _ := os.ReadFile(w.stateDir + "/runs/" + id + "/alerts/told")
			return strings.Contains(string(told), text)
		}
	}
	// The blocked host shows that the companion has looked while the user was waiting for a command.
	w.addWeb()
	w.session("push").exits(0)
	waited := w.start(execArgs("./web get http://a.test/"+atGate, nil)...)
	w.eventually("a look at the command", noted("a.test"))
	w.openGate()
	waited.wait().exits(0)
	w.eventually("a look at the idle session", noted("idle"))

	w.exec(atGate, "-d").exits(0)
	w.eventually("a look at the work", noted("working"))
	wantSame(w, "the count of events so far", len(w.notifications()), 1)
	w.openGate()
	w.eventually("the end of the work", func() bool { return len(w.notifications()) > 1 })
	w.exec("printf 'Go on? [y/N] '; sleep 1000", "-d", "-t").exits(0)
	w.eventually("the question", func() bool { return len(w.notifications()) > 2 })
	var events []alert.Kind
	for _, n := range w.notifications() {
		events = append(events, n.Event)
	}
	wantSame(w, "the events", events, []alert.Kind{alert.Blocked, alert.Idle, alert.Waiting})
}
