//go:build linux

// Package conformance tests the ferry command as users meet it, with real git
// and real sandboxes.
//
// A test gets its world from locally, everywhere or on. Marks in that call put it in a
// tier or on more back ends, and world.needs declares what it requires of a back end.
// FERRY_TEST_BACKEND=docker runs the whole suite on that back end; allBackends has the names.
package conformance

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/state"
)

var (
	// binDir holds ferry, and is readable by all.
	binDir string
	// packagesDir is for the Python and TypeScript packages, and is readable by all too. In binDir, they would be lent to every run.
	packagesDir string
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
	if err := checkChoice(); err != nil {
		return 0, err
	}
	if binDir, err = os.MkdirTemp("", "ferry-bin"); err != nil {
		return 0, err
	}
	defer func() { _ = state.RemoveAll(binDir) }()
	build := exec.Command("go", "build", "-ldflags=-w", fmt.Sprint("-race=", race != ""), "-o", binDir, "../cmd/ferry")
	if race != "" {
		build.Env = append(build.Environ(), "CGO_ENABLED=1")
	}
	if out, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building ferry: %w\n%s", err, out)
	}
	if err := os.Chmod(binDir, 0o755); err != nil {
		return 0, err
	}
	if packagesDir, err = os.MkdirTemp("", "ferry-packages"); err != nil {
		return 0, err
	}
	defer func() { _ = state.RemoveAll(packagesDir) }()
	if err := os.Chmod(packagesDir, 0o755); err != nil {
		return 0, err
	}
	code = m.Run()
	for _, stop := range atExit {
		stop()
	}
	if race == "marked" && worlds.Load() == 0 {
		return 0, errors.New("no test that is marked raced has run")
	}
	return code, checkNoCompanionIsLeft()
}
