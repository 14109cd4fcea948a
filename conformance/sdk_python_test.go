//go:build linux

package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// oldestPython is the oldest that the package supports. Between them, the tests run each API on both.
var oldestPython = testbed.Tools() + "/python/bin/python"

const debianPython = "/usr/bin/python3"

// pythonPath builds a wheel, and installs it outside the checkout, with the tests and the example beside it.
var pythonPath = sync.OnceValues(func() (string, error) {
	const script = `umask 022
		mkdir "$2"
		cp -R ../sdk/python "$2/source"
		cp -R ../sdk/python/tests "$2/tests"
		cp ../examples/python/scanner.py "$2/tests"
		cd "$2"
		"$1" -m pip --isolated wheel --quiet --no-index --no-cache-dir --no-build-isolation ./source
		"$1" -m pip --isolated install --quiet --no-index --no-cache-dir --target installed ./*.whl
		rm -r source
		chmod -R a+rX .
		test -f installed/ferry_sandbox/py.typed
		test -f installed/ferry_sandbox-*.dist-info/licenses/LICENSE`
	dir := filepath.Join(packagesDir, "python")
	if out, err := exec.Command("sh", "-ec", script, "sh", oldestPython, dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing the Python package: %w\n%s", err, out)
	}
	return dir + "/installed:" + dir + "/tests", nil
})

// withPython returns the world with the package installed. Any warning, such as one of a file left open, is printed.
func (w *world) withPython() *world {
	if !state.Exists(oldestPython) || !state.Exists(debianPython) {
		testbed.Missing(w, "python3, and Python 3.10 with pip and flit-core")
	}
	path, err := pythonPath()
	w.check(err)
	return w.with("PYTHONPATH="+path, "PYTHONDONTWRITEBYTECODE=1", "PYTHONWARNINGS=default")
}

func TestPythonShowsEveryBehaviour(t *testing.T) {
	on(t, func(w *world) { w.withPython().checkBehaviours(oldestPython, "-m", "plain.behaviours") }, asUser, overSSH, inDocker)
}

func TestPythonShowsEveryBehaviourWithAsyncio(t *testing.T) {
	on(t, func(w *world) { w.withPython().checkBehaviours(debianPython, "-m", "aio.behaviours") }, asUser, overSSH, inDocker)
}

func TestPythonLeaksNothingAndExplainsFailures(t *testing.T) {
	t.Parallel()
	for api, python := range map[string]string{"plain": debianPython, "aio": oldestPython} {
		t.Run(api, func(t *testing.T) {
			w := locally(t).withPython()
			w.commit("")
			w.passesUnitTests(python, api+".test_package")
		})
	}
}

func (w *world) passesUnitTests(python, module string) {
	w.Helper()
	w.Cleanup(func() { w.ferry("session", "down", "--all") })
	ran := w.start(python, "-m", "unittest", module).wait()
	if ran.code != 0 || strings.Contains(ran.stderr, "Ran 0 tests") || strings.Contains(ran.stderr, "Warning") {
		w.Errorf("%s ended with %d:\n%s", module, ran.code, ran.stderr)
	}
}

func TestThePythonScannerManagesItsSessions(t *testing.T) {
	on(t, func(w *world) {
		testbed.Program(w, "busybox")
		w = w.withPython().with("SITE=host.ferry.internal:" + w.site(greet))
		w.sh("mkdir app lib large")
		w.in("app").commit("echo TODO app >file")
		w.in("lib").commit("echo lib >file")
		w.in("large").commit("echo TODO large >file")
		w.passesUnitTests(debianPython, "test_scanner")
		w.start(debianPython, "-m", "scanner", "2", "app", "lib", "--mount", "large").wait().exits(0).
			prints("Reading the targets\nCopying the targets\nStarting the proxy\nReady\n" +
				"/workspace/targets/app/file\n/workspace/targets/large/file\n")
	}, asUser, inDocker)
}

func TestTheManualsPythonRuns(t *testing.T) {
	on(t, func(w *world) {
		w = w.withPython()
		// The first example names this image.
		_, err := w.engine.Call("tag", string(enginebed.Tools), "tools:1")
		w.check(err)
		w.commit("")
		for _, blocks := range blocksIn(t, "python") {
			for _, block := range blocks {
				w.check(os.WriteFile(w.base+"/example.py", []byte(block), 0o644))
				w.start(oldestPython, w.base+"/example.py").wait().exits(0)
			}
		}
		w.has("notes.md", "...")
		w.has("answer", "2\n")
		if left := w.sessions(); len(left) != 0 {
			w.Errorf("sessions are left: %v", left)
		}
	}, inDocker)
}
