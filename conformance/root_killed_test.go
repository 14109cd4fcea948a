//go:build linux

package conformance

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func TestPromise4WhatRootHasWrittenOutlivesItsContainer(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file; echo build >.gitignore")
		const edit = `umask 077; rm file; echo new >file; mkdir -p sub build/deep ~/own /tmp/own; echo made >sub/made
			touch build/deep/out ~/own/file /tmp/own/file; chown -R 77 sub`
		kill := func() {
			ofRun := slices.DeleteFunc(w.containers(), func(name string) bool { return strings.HasPrefix(name, "ferry-node-") })
			_, err := w.engine.Call(append([]string{"kill"}, ofRun...)...)
			w.check(err)
		}
		isWhole := func() {
			w.Helper()
			w.ferry("diff", "last", "--name-only").exits(0).prints("file\nsub/made\n")
			w.sh("git checkout -q .; git clean -fdq")
		}
		p := w.pause(edit, "--user", "root")
		kill()
		p.waitWithInputOpen().saysNo("left out")
		isWhole()

		// The supervisor goes too, as when the node loses power.
		w.ferry("session", "up", "dev", "--user", "root").exits(0)
		w.ferry("exec", "dev", "--", "sh", "-ec", edit).exits(0)
		w.signalSupervisors(syscall.SIGSTOP)
		kill()
		w.killSupervisors()
		w.ferry("session", "down", "dev").saysNo("permission denied")
		isWhole()

		w.ferry("gc", "--max-age", "0").exits(0)
		if left := w.sh("find " + w.nodeDir + " -name own -o -name deep"); left != "" {
			w.Errorf("these are left:\n%s", left)
		}
	}, inDocker, inRootlessPodman, inRootlessDocker)
}

func TestRootsFilesWaitForTheirEngine(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		docker := strings.TrimSpace(w.sh("command -v docker"))
		testbed.Write(w, w.base, map[string]string{"bin/docker": "#!/bin/sh\ntest ! -e " + w.base + "/down && exec " + docker + ` "$@"`})
		w.check(os.Chmod(w.base+"/bin/docker", 0o755))
		w.prependPath(w.base + "/bin")
		p := w.pause("umask 077; echo new >made", "--user", "root")
		w.check(os.WriteFile(w.base+"/down", nil, 0o644))
		_, err := w.engine.Call(append([]string{"kill"}, w.containers()...)...)
		w.check(err)
		p.waitWithInputOpen().says("could not be collected", "ferry wait")
		w.check(os.Remove(w.base + "/down"))
		w.ferry("gc").exits(0)
		w.ferry("wait", "last").says("cut off")
		w.has("made", "new\n")
	}, inDocker)
}
