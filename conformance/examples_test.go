//go:build linux

package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func (w *world) inRepository(path string) string {
	full, err := filepath.Abs("../" + path)
	w.check(err)
	return full
}

func TestThePythonExampleCreatesOrReusesASession(t *testing.T) {
	w := locally(t).needs(localNode)
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		testbed.Missing(t, "python3")
	}
	example, err := os.ReadFile(w.inRepository("examples/python/session.py"))
	w.check(err)
	w.check(os.WriteFile(w.base+"/session.py", example, 0o644))
	w.commit("echo x >file")
	python := func() outcome { return w.start("/usr/bin/python3", w.base+"/session.py").wait().exits(0) }
	python().prints("started on local\nexit code 0 files 1\nlanded ['report.txt']\n")
	w.ferry("session", "up", "example").exits(0)
	python().prints("reused on local\nexit code 0 files 2\nunchanged []\n")
	if sessions := w.sessions(); len(sessions) != 0 {
		t.Errorf("sessions are left: %v", sessions)
	}
}

func TestTheLibraryWorksFromAnotherModule(t *testing.T) {
	w := locally(t).needs(localNode, builtInSandbox)
	read := func(path string) string {
		text, err := os.ReadFile(w.inRepository(path))
		w.check(err)
		return string(text)
	}
	// With a workspace in place of a `replace`, ferry's packages need not be compiled again.
	version := regexp.MustCompile(`(?m)^go .*\n`).FindString(read("go.mod"))
	testbed.Write(t, w.base+"/scanner", map[string]string{
		"main.go": read("examples/scanner/main.go"),
		"go.mod":  "module example.com/scanner\n" + version,
		"go.work": fmt.Sprintf("%suse .\nuse %q\n", version, w.inRepository("")),
	})
	build := exec.Command("go", "build", "-o", "scanner", ".")
	build.Dir = w.base + "/scanner"
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	w.commit("echo TODO >open; echo done >closed")
	// The root package's tests compile the node from its embedded source.
	program, err := nodeProgram()
	w.check(err)
	w.untouched(func() {
		w.with("FERRY_NODE="+program).start(build.Dir+"/scanner").wait().exits(0).prints("./open\n").says("sending", "ready")
	})
	if sessions := w.sessions(); len(sessions) != 0 {
		t.Errorf("sessions are left: %v", sessions)
	}
}
