//go:build linux

package conformance

import (
	"strings"
	"testing"
)

// `npm ci` empties the folder before it finds that it has no network.
func TestALentFolderThatACommandEmptiedIsLentAnew(t *testing.T) {
	atHome(t, func(w *world) {
		w.commit("echo node_modules >.gitignore; mkdir -p node_modules/x node_modules/y node_modules/.bin")
		w.run("rm -r node_modules/x").exits(0)
		w.run("ls node_modules; rm -r node_modules/y; mkdir node_modules/z").exits(0).prints("y\n")
		w.run("ls node_modules; rm -r node_modules/z; mkdir node_modules/.cache").exits(0).prints("z\n")
		w.run("ls -A node_modules").exits(0).prints(".bin\nx\ny\n")
	})
}

func TestWhatWasInstalledForALockfileThatDidNotLandIsDropped(t *testing.T) {
	w := locally(t).needs(localNode, builtInSandbox)
	w.commit("echo node_modules >.gitignore; mkdir -p node_modules/a; touch package.json package-lock.json")
	install := func(name string) string {
		return "mkdir node_modules/" + name + "; echo " + name + " >>package-lock.json"
	}
	w.run(install("held"), "--hold").exits(0)
	w.run("ls node_modules; " + install("landed")).exits(0).prints("a\n")
	w.run("ls node_modules; echo script >>package.json").exits(0).prints("a\nlanded\n")
	w.run("ls node_modules").exits(0).prints("a\nlanded\n")
}

func TestSetupRunsAgainWhenACommandRemovedWhatItInstalled(t *testing.T) {
	for name, atHome := range map[string]string{"installed inside": "", "lent": "mkdir -p node_modules/old"} {
		t.Run(name, func(t *testing.T) {
			w := locally(t).needs(localNode, builtInSandbox)
			w.commit("printf '%s\\n' node_modules log >.gitignore; " + atHome)
			flags := []string{"--setup", "mkdir -p node_modules/x; echo ran >>log"}
			const look = "test -d node_modules/x; wc -l <log; "
			w.run(look, flags...).exits(0).prints("1\n")
			w.run(look+"rm -r node_modules/*", flags...).exits(0).prints("1\n")
			w.run(look+"rm -r node_modules || :", flags...).exits(0).prints("2\n")
			w.run(look, flags...).exits(0).prints("3\n")
			w.run(look, flags...).exits(0).prints("3\n")
		})
	}
}

func TestSetupRunsWhenItIsDue(t *testing.T) {
	everywhere(t, func(w *world) {
		w.needs(lastingWorkspace)
		w.commit("echo log >.gitignore; echo 1 >package-lock.json; touch code")
		const setup = "echo ran >>log"
		ran := func(times int, flags ...string) {
			w.Helper()
			w.run("cat log", append([]string{"--setup", setup}, flags...)...).exits(0).prints(strings.Repeat("ran\n", times))
		}
		ran(1)
		w.sh("echo edit >code")
		ran(1)
		w.sh("echo 2 >package-lock.json")
		ran(2)
		if failed := w.run("touch started", "--setup", "exit 3"); failed.code == 0 {
			w.Errorf("a failed set-up ended in success:\n%s", failed.stderr)
		}
		w.lacks("started")
		ran(1, "--fresh")
		// A folder that ignores itself, as a new virtualenv does, is kept too.
		for range 2 {
			w.run("ls .venv", "--setup", "mkdir .venv; echo '*' >.venv/.gitignore; touch .venv/made").
				exits(0).prints("made\n").says("changed nothing")
		}
		ran(2, "--setup", setup+" # changed")
	})
}

func TestSetupRunsAgainAfterAHeldUpdate(t *testing.T) {
	w := locally(t)
	w.commit("echo installed >.gitignore; echo 1 >package-lock.json")
	const setup = "cp package-lock.json installed"
	w.run("echo 2 >package-lock.json; "+setup, "--setup", setup, "--hold").exits(0)
	w.run("cat installed", "--setup", setup).exits(0).prints("1\n")
}

func TestSetupRunsAgainWhenAnIncludedFolderGoes(t *testing.T) {
	w := locally(t)
	w.commit("echo /deps >.gitignore; mkdir deps; touch deps/patch")
	const setup = "mkdir -p deps; touch deps/installed"
	w.run("test -e deps/installed", "--setup", setup, "--include", "deps/patch").exits(0)
	w.run("test -e deps/installed", "--setup", setup).exits(0)
}
