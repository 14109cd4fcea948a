// Package testbed gives tests the real programs that ferry works with.
package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// LeaveOut ends a test that is not among those that were asked for. scripts/test does not count it.
func LeaveOut(t testing.TB, reason string) {
	t.Helper()
	t.Skip("left out: " + reason)
}

// Long keeps a test out of `go test -short`, which is quick and needs only Go and git.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		LeaveOut(t, "the test is slow, or needs more than Go and git")
	}
}

// Missing ends a test that lacks a component: a failure in CI, a skip elsewhere.
func Missing(t testing.TB, component string) {
	t.Helper()
	Long(t)
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing, and CI requires it", component)
	}
	t.Skipf("skipped: needs %s", component)
}

// Tools is the folder in which scripts/test installs what is in no Debian package.
func Tools() string { return fmt.Sprint("/var/tmp/ferry-tools-", os.Getuid()) }

// Program returns the path of a program on PATH, or ends the test by Missing. Any but go and git make the test Long.
func Program(t testing.TB, name string) string {
	t.Helper()
	if name != "go" && name != "git" {
		Long(t)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Git is one installation of git.
type Git struct{ Path string }

// SystemGit returns the git on PATH.
func SystemGit(t testing.TB) Git {
	t.Helper()
	return Git{Program(t, "git")}
}

// NewGit returns the recent git that FERRY_TEST_NEW_GIT names, and makes the test Long.
func NewGit(t testing.TB) Git {
	t.Helper()
	Long(t)
	path := os.Getenv("FERRY_TEST_NEW_GIT")
	if path == "" {
		Missing(t, "a recent git, named by FERRY_TEST_NEW_GIT")
	}
	return Git{path}
}

// EachGit runs test once with the system's git and once with the recent one.
func EachGit(t *testing.T, test func(*testing.T, Git)) {
	t.Helper()
	t.Run("system git", func(t *testing.T) { test(t, SystemGit(t)) })
	t.Run("new git", func(t *testing.T) { test(t, NewGit(t)) })
}

// Failer is the part of testing.TB that property tests also have.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Command prepares git in dir, with a fixed identity and none of the user's config.
func (g Git) Command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(g.Path, args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + filepath.Dir(g.Path) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=/nonexistent", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	return cmd
}

// Run runs git in dir and returns its output. A failure ends the test.
func (g Git) Run(t Failer, dir string, args ...string) string {
	t.Helper()
	return g.Feed(t, dir, "", args...)
}

// Feed is Run with input.
func (g Git) Feed(t Failer, dir, stdin string, args ...string) string {
	t.Helper()
	cmd := g.Command(dir, args...)
	var stderr strings.Builder
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// Write creates files under dir, with their folders, from a map of path to content.
func Write(t Failer, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatalf("%v", err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatalf("%v", err)
		}
	}
}
