//go:build linux

package conformance

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// denied is a script that fails, naming the attempt, if any of attempts succeeds.
func denied(attempts ...string) (script string) {
	for _, attempt := range attempts {
		script += fmt.Sprintf("if (%s) >/dev/null 2>&1; then echo %q; exit 1; fi\n",
			attempt, "allowed: "+strings.ReplaceAll(attempt, "$", ""))
	}
	return script
}

func TestPromise5TheCommandCannotTouchTheHost(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("touch file; echo private >~/note")
		needRoot := denied("touch /usr/x", "touch /etc/x", "touch /x", `test "$(id -u)" = 0`)
		if w.rootInside {
			needRoot = "" // those folders are the container's own
		}
		w.untouched(func() {
			w.run(needRoot + denied(
				"touch /.ferry/history/*/x",
				"cat "+w.home+"/note", "cat ~/note", "ls "+w.stateDir+"/runs", "ls "+w.nodeDir+"/node", "cat /etc/shadow",
			) + "mkdir -p " + w.base + " && touch " + w.base + "/escaped || :").exits(0)
		})
		w.lacks("../../escaped")
	}, short, inDocker, inDockerAsRoot, onVolume, inPodman, inRootlessPodman, inPod)
}

func TestPromise5TheCommandSeesNoProcessOfTheHost(t *testing.T) {
	everywhere(t, func(w *world) {
		// The pattern does not match the script that holds it.
		const look = "grep -qa 'sleep.31415[9]' /proc/[0-9]*/cmdline"
		sleeper := w.start("sleep", "314159")
		defer func() { _, _ = sleeper.cmd.Process.Kill(), sleeper.wait() }()
		w.eventually("the host shows the process", func() bool { return w.start("sh", "-c", look).wait().code == 0 })
		w.run(denied(look, fmt.Sprint("kill -0 ", sleeper.cmd.Process.Pid))).exits(0)
	}, inDocker)
}

func TestPromise5TheCommandCannotReachTheHostsLoopback(t *testing.T) {
	everywhere(t, func(w *world) {
		testbed.Program(w, "bash")
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		w.check(err)
		defer listener.Close()
		connect := fmt.Sprintf("bash -c ': </dev/tcp/127.0.0.1/%d'", listener.Addr().(*net.TCPAddr).Port)
		w.sh(connect)
		w.run("bash -c :\n" + denied(connect)).exits(0)
	}, inDocker, inPodman)
}

func TestPromise5RunsSideBySideAreApart(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("touch file")
		first := w.pause("touch first ~/first /tmp/first")
		w.run(denied("ls first", "ls ~/first", "ls /tmp/first", "grep -qa 'echo pause[d]' /proc/[0-9]*/cmdline") + "touch second").exits(0)
		first.wait().exits(0)
		w.has("first", "")
		w.has("second", "")
	}, raced, short, onVolume)
}

func TestPromise5WithoutUserNamespacesFerryRefuses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("touch file")
	// The limit belongs to the namespace that is made here, not to the machine,
	// and the one that ferry then runs in uses it up.
	w.wrapper = []string{testbed.Program(t, "unshare"), "--user", "--map-root-user", "sh", "-c",
		`echo 1 >/proc/sys/user/max_user_namespaces && exec unshare --user --map-user=1000 --map-group=1000 "$@"`, "sh"}
	w.untouched(func() {
		w.run("touch ran").exits(84).says("hint:", "max_user_namespaces")
		w.ferry("doctor").exits(84)
	})
}
