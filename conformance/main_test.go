//go:build linux

// Package conformance tests the ferry command as users meet it, with real git
// and real sandboxes. A test that calls everywhere runs unchanged on every back
// end that ferry offers.
package conformance

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

// A backend is one way for a run to get to a sandbox.
type backend struct {
	name string
	// setUp changes a new world so that its runs go there.
	setUp func(*world)
}

// ordinaryUID is a user that is not root and has no account.
const ordinaryUID = 54321

var (
	asRoot = backend{"local as root", func(w *world) {
		if os.Geteuid() != 0 {
			testbed.Missing(w, "root")
		}
	}}
	asUser = backend{"local as a user", func(w *world) {
		if os.Geteuid() == 0 {
			w.become(ordinaryUID)
		}
	}}

	// backends is added to by the file that sets up each other one.
	backends = []backend{asRoot, asUser}
)

// everywhere runs test on every back end, but on a container's only if it is in its share.
func everywhere(t *testing.T, test func(*world)) {
	on(t, test, slices.Concat(backends, containerBackends(t))...)
}

// on runs test on some back ends.
func on(t *testing.T, test func(*world), some ...backend) {
	t.Parallel()
	for _, b := range some {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, b))
		})
	}
}

// locally returns a world for a test of what happens at home alone.
func locally(t *testing.T) *world {
	t.Parallel()
	return newWorld(t, asUser)
}

var (
	// binDir holds ferry, and is readable by all.
	binDir string
	// parts are other programs that this test binary plays, by the name or
	// variable that they are started with. Each returns if it is not meant.
	parts []func()
	// atExit stops what tests have started for all of them to share.
	atExit     []func()
	atExitLock sync.Mutex
)

func stopAtExit(server io.Closer) {
	atExitLock.Lock()
	defer atExitLock.Unlock()
	atExit = append(atExit, func() { _ = server.Close() })
}

func TestMain(m *testing.M) {
	for _, play := range parts {
		play()
	}
	code, err := runAll(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runAll(m *testing.M) (code int, err error) {
	if binDir, err = os.MkdirTemp("", "ferry-bin"); err != nil {
		return 0, err
	}
	defer func() { _ = state.RemoveAll(binDir) }()
	race := os.Getenv("FERRY_TEST_RACE") != ""
	build := exec.Command("go", "build", "-ldflags=-w", fmt.Sprint("-race=", race), "-o", filepath.Join(binDir, "ferry"), "../cmd/ferry")
	if race {
		build.Env = append(build.Environ(), "CGO_ENABLED=1")
	}
	if out, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building ferry: %w\n%s", err, out)
	}
	if err := os.Chmod(binDir, 0o755); err != nil {
		return 0, err
	}
	code = m.Run()
	for _, stop := range atExit {
		stop()
	}
	return code, nil
}
