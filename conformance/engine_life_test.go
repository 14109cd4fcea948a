//go:build linux

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

func TestPromise6TheCountOfEngineCallsIsFixed(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		counting := w.wrapDocker("echo $1 >>calls")
		counting.run("true").exits(0)
		w.sh("rm ~/calls; " + manyFiles(400))
		counting.run("for file in d2/*; do echo more >>$file; done").exits(0)
		want := "image\nrun\n"
		if w.nodeDir != w.stateDir {
			want = "exec\nexec\nimage\nrun\nvolume\n"
		}
		w.start("sh", "-c", "sort ~/calls").wait().prints(want)
	}, inDocker, onVolume)
}

func TestPromise4GCReapsAContainerWhoseOwnerDiedAndKeepsItsEdits(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		begin := func(script string) (id, container string) {
			id = strings.TrimSpace(w.run(script+"; echo ready; sleep 1000", "-d").exits(0).stdout)
			w.eventually("it is ready", func() bool { return w.ferry("logs", id).stdout == "ready\n" })
			return id, w.containers("label=ferry.run=" + id)[0]
		}
		doomed, container := begin("echo edit >file")
		// Frozen, its init cannot notice that the supervisor has gone.
		_, err := w.engine.Call("pause", container)
		w.check(err)
		w.killSupervisors()
		living, _ := begin("true")
		w.ferry("gc").exits(0)
		w.eventually("it is gone", func() bool { return len(w.containers("label=ferry.run="+doomed)) == 0 })
		if len(w.containers("label=ferry.run="+living)) != 1 {
			w.Error("gc took the container of a living run")
		}
		w.ferry("wait", doomed)
		w.has("file", "edit\n")
		w.ferry("stop", living).exits(0)
	}, inDocker, onVolume)
}

// killSupervisors kills those of the world's node, which its own runs started.
func (w *world) killSupervisors() {
	w.Helper()
	if w.nodeDir != w.stateDir {
		_, err := w.engine.Call("kill", w.containers("label=ferry.run=node")[0])
		w.check(err)
		return
	}
	w.signalSupervisors(syscall.SIGKILL)
}

// signalSupervisors is for a node that runs on this machine.
func (w *world) signalSupervisors(signal syscall.Signal) {
	w.Helper()
	procs, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range procs {
		var pid int
		if args, _ := os.ReadFile(proc + "/cmdline"); strings.HasSuffix(string(args), "\x00supervise\x00"+w.nodeDir+"/node\x00") {
			_, _ = fmt.Sscanf(proc, "/proc/%d", &pid)
			w.check(syscall.Kill(pid, signal))
		}
	}
}

func TestGCLetsTheNodesContainerGo(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		w.run("true").exits(0)
		w.clearsOnNode(everyWorkspace, func() { w.ferry("gc", "--max-age", "0s").exits(0) })
		w.eventually("no container is left", func() bool { return len(w.containers()) == 0 })
	}, onVolume)
}

func TestARunOnAVolumeOutlastsItsEnginesSilence(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file")
		p := w.wrapDocker(`if test -e down; then echo $1 >>refused; echo Cannot connect >&2; exit 1; fi
			case "$*" in *" serve "*) echo $$ >stream; esac`).pause("echo new >file")
		w.sh("cd; touch down refused; kill -9 $(cat stream)")
		// By then both the way to the container and the look at the engine have failed.
		w.sh("cd; for i in $(seq 1000); do grep -q info refused && break; sleep 0.01; done; rm down")
		p.wait().exits(0).says("keeps trying")
		w.has("file", "new\n")
	}, onVolume)
}

func TestEachLocalNodeSpeaksForItsOwnSessions(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		w.ferry("session", "up", "boxed").exits(0)
		w.ferry("session", "up", "plain", "--sandbox", "ns").exits(0)
		if list := w.ferry("session", "ls").exits(0).stdout; strings.Contains(list, "ended") {
			w.Errorf("both are up, and the list is:\n%s", list)
		}
		w.ferry("session", "down", "boxed").exits(0)
		w.ferry("session", "down", "plain").exits(0)
	}, onVolume)
}

// wrapDocker returns the world with a docker that first runs script, in the world's home.
func (w *world) wrapDocker(script string) *world {
	w.Helper()
	testbed.Write(w, w.home, map[string]string{
		"bin/docker": fmt.Sprintf("#!/bin/sh\ncd; docker=%s\n%s\nexec $docker \"$@\"\n", testbed.Program(w, "docker"), script),
	})
	w.check(os.Chmod(w.home+"/bin/docker", 0o755))
	return w.with("PATH=" + w.home + "/bin:" + binDir + ":/usr/bin:/bin")
}

func TestPromise4AContainerOfAnEarlierTryIsNotTakenForTheRunsOwn(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file")
		// The first try's supervisor dies, and its container comes up while the second waits for its own.
		w.wrapDocker(`await() { until test -e $1; do sleep 0.01; done; }
			if test $1 = run && mkdir first 2>/dev/null; then
				kill -9 $PPID; await second; $docker "$@" >/dev/null 2>&1; exec touch gone
			elif test $1 = run; then
				touch second; await gone
			fi`).run("echo new >file").exits(0)
		w.has("file", "new\n")
		w.has("../gone", "")
	}, inDocker)
}

func TestGCReapsAContainerThatWasMadeToLookAtAnImage(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		w.useImage(enginebed.App)
		w.wrapDocker(`if test $1 = rm; then exit; fi`).run("true").exits(0)
		if len(w.containers("label=ferry.run=survey")) == 0 {
			w.Fatal("none was left")
		}
		if w.ferry("gc").exits(0); len(w.containers("label=ferry.run=survey")) > 0 {
			w.Error("it is still there")
		}
	}, inDocker, onVolume)
}
