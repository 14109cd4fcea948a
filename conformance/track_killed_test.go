//go:build linux

package conformance

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

func TestPromise4ATrackedTreesEditsOutliveItsContainer(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		w.deriveImage(enginebed.Busybox, "mkdir /testbed; cd /testbed; echo bug >app; touch old; echo build >.gitignore")
		flags := []string{"--user", "root", "--track", "/testbed"}
		const edit = `cd /testbed; echo fixed >app; rm old; mkdir build sub; touch build/out; ln app sub/same; ln -s /etc/passwd link`
		ofRun := func() []string {
			return slices.DeleteFunc(w.containers(), func(name string) bool { return strings.HasPrefix(name, "ferry-node-") })
		}
		kill := func() {
			_, err := w.engine.Call(append([]string{"kill"}, ofRun()...)...)
			w.check(err)
		}
		isWhole := func() {
			w.Helper()
			w.ferry("diff", "last", "--tree", "/testbed", "--name-only").exits(0).prints("app\nlink\nold\nsub/same\n")
			hasPrinted(w.ferry("diff", "last", "--tree", "/testbed"), "-bug\n+fixed\n", "+/etc/passwd\n")
			if left := ofRun(); len(left) > 0 {
				w.Errorf("these containers are left: %q", left)
			}
		}
		p := w.pause(edit, flags...)
		kill()
		p.waitWithInputOpen()
		isWhole()

		// The supervisor goes too, as when the node loses power.
		w.ferry(append([]string{"session", "up", "dev"}, flags...)...).exits(0)
		w.ferry("exec", "dev", "--", "sh", "-ec", edit).exits(0)
		w.signalSupervisors(syscall.SIGSTOP)
		kill()
		w.killSupervisors()
		w.ferry("gc").exits(0)
		w.ferry("session", "down", "dev")
		isWhole()

		w.run(edit, flags...).exits(0)
		isWhole()
	}, inDocker, inRootlessPodman, onVolume)
}

func TestATrackedTreeWaitsForItsEngineOrIsNamedAsLost(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		docker := strings.TrimSpace(w.sh("command -v docker"))
		testbed.Write(w, w.base, map[string]string{"bin/docker": "#!/bin/sh\ntest ! -e " + w.base + "/down && exec " + docker + ` "$@"`})
		w.check(os.Chmod(w.base+"/bin/docker", 0o755))
		w.prependPath(w.base + "/bin")
		flags := []string{"--user", "root", "--track", "/bin"}
		remove := func(verb ...string) {
			_, err := w.engine.Call(append(verb, w.containers()...)...)
			w.check(err)
		}
		p := w.pause("echo new >/bin/made", flags...)
		w.check(os.WriteFile(w.base+"/down", nil, 0o644))
		remove("kill")
		p.waitWithInputOpen().says("could not be collected", "ferry wait")
		w.check(os.Remove(w.base + "/down"))
		w.ferry("gc").exits(0)
		w.ferry("wait", "last").says("cut off")
		w.ferry("diff", "last", "--tree", "/bin", "--name-only").exits(0).prints("made\n")

		w.ferry(append([]string{"session", "up", "dev"}, flags...)...).exits(0)
		w.signalSupervisors(syscall.SIGSTOP)
		remove("rm", "--force")
		w.killSupervisors()
		w.ferry("session", "down", "dev").says("its last edits may be missing")
	}, inDocker)
}
