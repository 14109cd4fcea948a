//go:build linux

package conformance

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

func TestOnChoosesWhereToRun(t *testing.T) {
	w := fleetWorld(t)
	w.ownSSHHome()
	a := w.newNode("a")
	w.newNode("b", `roles = ["gpu"]`)
	w.newNode("off").SetMode(sshbed.Refuse)
	url := fmt.Sprintf("ssh://%s@b:%d", sshbed.OtherUser, a.Port())
	for on, want := range map[string]string{
		"local": "local", "a": "a", "role:gpu": "b", "b,a": "b", "off,a": "a", "role:none,local": "local", "ssh://a": "ssh://a",
	} {
		if got := w.ranOn("--on", on); got != want {
			t.Errorf("--on %s ran on %s", on, got)
		}
	}
	for _, flags := range [][]string{nil, {"--on", "any"}} {
		if got := w.ranOn(flags...); got != "a" && got != "b" {
			t.Errorf("%q ran on %s", flags, got)
		}
	}
	// The port leads to a, whose key is not among those known for b.
	w.run("true", "--on", url).exits(80).says("host key")
	w.run("true", "--on", strings.Replace(url, "@b:", "@a:", 1)).exits(0)
	if !state.Exists(a.OtherHome + "/.local/state/ferry") {
		t.Error("the user of the URL was not the one to log in")
	}
	w.run("true", "--on", "role:none").exits(80).says("role:none")
	w.run("true", "--on", "c").exits(2).says(`no node "c"`)
}

func TestPlacementSkipsANodeThatLacksTheCommand(t *testing.T) {
	w := fleetWorld(t)
	const path = `path = "~/bin:/usr/bin:/bin"`
	testbed.Write(w, w.newNode("lacks", path).Home, map[string]string{"bin/tool": "not executable"})
	w.installTool(w.newNode("has", path).Node, "bin")
	w.ranOn("--on", "lacks") // so that it has the repository
	for _, on := range []string{"any", "lacks,has"} {
		w.ferry("run", "--on", on, "--", "tool").exits(0).prints("bin\n")
	}
	w.ferry("run", "--on", "has", "--", "absent").exits(127)
}

func TestADeadNodeIsNotWaitedFor(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("alive")
	dead := w.newNode("dead")
	dead.SetMode(sshbed.Silent)
	for range 2 {
		if got := w.ranOn(); got != "alive" {
			t.Errorf("ran on %s", got)
		}
	}
	// Only a probe that was cut short, before ssh gave up, leaves this.
	if stamps, _ := filepath.Glob(w.stateDir + "/ssh/silent-*"); len(stamps) != 1 {
		t.Errorf("the nodes known to be silent are %q", stamps)
	}
}

// withoutSandboxes makes a node accept a run and then fail to contain it.
func (w *world) withoutSandboxes() sshbed.Options {
	return sshbed.Options{Config: "ForceCommand " + testbed.Program(w, "unshare") +
		` -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; eval "$SSH_ORIGINAL_COMMAND"'`}
}

func TestANodeThatFailsBeforeTheStartIsPassedOver(t *testing.T) {
	w := fleetWorld(t)
	w.addNode("broken", w.bootNode(w.withoutSandboxes()))
	w.newNode("sound")
	w.run("cat; echo new >>file", "--on", "broken").exits(84)
	p := w.start(runArgs("cat; echo new >>file", []string{"--on", "broken,sound"})...)
	_, _ = fmt.Fprintln(p.stdin, "input")
	p.wait().exits(0).prints("input\n")
	w.has("file", "old\nnew\n")
	if r := w.record("last"); r.Node != "sound" || r.Error != nil {
		t.Errorf("the record is %+v", r)
	}
}

func TestNoNodeIsExit80WithEachReason(t *testing.T) {
	w := fleetWorld(t)
	w.addNode("broken", w.bootNode(w.withoutSandboxes()))
	w.newNode("bare", `path = "/nowhere"`)
	w.newNode("off").SetMode(sshbed.Refuse)
	w.untouched(func() {
		w.run("echo ran; touch made").exits(80).prints("").says(`bare: "sh" is not on its PATH`, "broken: ", "off: ", "nothing was started")
	})
}

func TestRunsWaitInLineForAFullNode(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far", "max_runs = 1")
	running := w.pause("true")
	var waiting []*process
	for i := range 3 {
		waiting = append(waiting, w.start(runArgs("echo started; cat", nil)...))
		w.eventually("the run is in line", func() bool {
			tickets, _ := filepath.Glob(w.stateDir + "/lines/*/*")
			return len(tickets) == i+1
		})
	}
	// One that dies in line must not hold up those behind it.
	w.check(waiting[0].cmd.Process.Kill())
	waiting[0].wait().prints("")
	for _, next := range waiting[1:] {
		if runs := w.fleet()["far"].Runs; runs != 1 {
			t.Errorf("%d runs at once", runs)
		}
		running.wait().exits(0)
		next.await("started")
		running = next
	}
	running.wait().exits(0).says("waiting for a place")
}

func TestAWaitingRunTakesTheFirstNodeToComeFree(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("a", "max_runs = 1")
	w.newNode("b", "max_runs = 1")
	onA, onB := w.pause("true", "--on", "a"), w.pause("true", "--on", "b")
	waiting := w.start(runArgs("true", []string{"--name", "late"})...)
	w.eventually("the run is in line", func() bool { return state.Exists(w.stateDir + "/lines") })
	onB.wait().exits(0)
	if waiting.wait().exits(0); w.record("late").Node != "b" {
		t.Error("the run went to the node that is full")
	}
	onA.wait().exits(0)
}

func TestClaimsAreSeenByOtherUsersAndDieWithTheirOwner(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	colleague := newWorld(t, noNodes)
	colleague.appendTo(colleague.sshConfig(), node.SSHConfig("far"))
	colleague.configure(fmt.Sprintf("[nodes.far]\nssh = \"%s@far\"\nssh_config = %q\nmax_runs = 1",
		sshbed.OtherUser, colleague.sshConfig()))
	w.run("sleep 1000", "-d").exits(0)
	if runs := colleague.fleet()["far"].Runs; runs != 1 {
		t.Fatalf("the other user sees %d runs", runs)
	}
	next := colleague.start(runArgs("echo mine", nil)...)
	w.eventually("the other user's run is in line", func() bool { return state.Exists(colleague.stateDir + "/lines") })
	w.kill(node.processes("supervise"))
	next.wait().exits(0).prints("mine\n")
}

func TestThirtyRunsAtOnceSpreadOverThreeNodes(t *testing.T) {
	// Not in parallel: the nodes are to be idle.
	w := newWorld(t, noNodes)
	w.commit("")
	for _, name := range []string{"a", "b", "c"} {
		w.newNode(name)
	}
	var all []*process
	for i := range 30 {
		all = append(all, w.start(runArgs(fmt.Sprintf("echo %d >%[1]d; echo started; cat", i), nil)...))
	}
	for _, p := range all {
		p.await("started")
	}
	for _, p := range all {
		_ = p.stdin.Close()
	}
	for i, p := range all {
		p.wait().exits(0)
		w.has(fmt.Sprint(i), fmt.Sprintln(i))
	}
	taken := map[string]int{}
	for _, r := range decode[[]ferry.Result](w.ferry("ls", "--json")) {
		taken[r.Node]++
	}
	if t.Log(taken); max(taken["a"], taken["b"], taken["c"]) > 12 || taken["a"]+taken["b"]+taken["c"] != 30 {
		t.Error("the runs are not spread evenly")
	}
}
