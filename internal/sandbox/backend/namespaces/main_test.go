//go:build linux

package namespaces

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/cgroup"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/pid1"
	"github.com/ferry/ferry/internal/testbed"
)

func TestMain(m *testing.M) {
	if os.Args[0] == control.InitName {
		pid1.Main()
	}
	if len(os.Args) > 1 && probes[os.Args[1]] != nil {
		probes[os.Args[1]](os.Args[2:])
		syscall.Exit(0) // skips the race detector's pause
	}
	os.Exit(m.Run())
}

const ordinaryID = 54321

// startUnlimited starts a sandbox with no limits.
func startUnlimited(config sandbox.Config) (*sandbox.Sandbox, error) {
	return bootAndFinish(currentIdentity(), cgroup.NoLimits(), config)
}

func TestAllAgainAsAnOrdinaryUser(t *testing.T) {
	testbed.Long(t)
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as one")
	}
	dir, err := os.MkdirTemp("", "ferry-user-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	program := copyOfSelf(t, dir, 0o755)
	must(t, os.Chown(dir, ordinaryID, ordinaryID))

	cmd := exec.Command(program, "-test.v")
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "USER=tester", "PATH=" + os.Getenv("PATH"), "CI=" + os.Getenv("CI")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}}
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
}

func copyOfSelf(t *testing.T, dir string, mode os.FileMode) string {
	t.Helper()
	content, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	path := filepath.Join(dir, "sandbox.test")
	must(t, os.WriteFile(path, content, mode))
	must(t, os.Chmod(path, mode))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const systemPath = "/usr/bin:/bin"

// tempDir is a new folder that all can read, by its real path.
func tempDir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// newConfig lays out a node's folders in a private state folder. A test that starts a sandbox is left out of -short.
func newConfig(t testing.TB) sandbox.Config {
	t.Helper()
	testbed.Long(t)
	state := tempDir(t)
	must(t, os.Chmod(state, 0o700))
	config := sandbox.Config{
		Workspace: state + "/workspace", Home: state + "/home", Scratch: t.TempDir(), Hide: []string{state}, Path: systemPath,
	}
	host, _ := Identity()
	for _, dir := range []string{config.Workspace, config.Home} {
		must(t, os.Mkdir(dir, 0o755))
		must(t, os.Chown(dir, host.UID, host.GID))
	}
	return config
}

// newHome makes $HOME a folder of the test's.
func newHome(t *testing.T) string {
	t.Helper()
	home := tempDir(t)
	t.Setenv("HOME", home)
	return home
}

// writeScripts creates programs that print their own paths under dir.
func writeScripts(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		testbed.Write(t, dir, map[string]string{name: "#!/bin/sh\necho " + name + "\n"})
		must(t, os.Chmod(filepath.Join(dir, name), 0o755))
	}
}

// box is a sandbox that fails the test on any error.
type box struct {
	*sandbox.Sandbox
	t testing.TB
}

func start(t testing.TB, config sandbox.Config) box {
	t.Helper()
	config.Scratch = t.TempDir()
	s, err := startUnlimited(config)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return box{s, t}
}

func pipe(t testing.TB) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// begin starts a command with its stdout and stderr on one pipe.
func (b box) begin(cmd sandbox.Command) (*sandbox.Process, *os.File) {
	b.t.Helper()
	r, w := pipe(b.t)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(b.Env(), cmd.Env...), w, w
	p, err := b.Run(cmd)
	must(b.t, err)
	must(b.t, w.Close())
	return p, r
}

func (b box) wait(p *sandbox.Process) int {
	b.t.Helper()
	code, err := p.Wait()
	must(b.t, err)
	return code
}

func (b box) run(cmd sandbox.Command) (output string, code int) {
	b.t.Helper()
	p, r := b.begin(cmd)
	out, err := io.ReadAll(r)
	must(b.t, err)
	return strings.TrimSpace(string(out)), b.wait(p)
}

func sh(script string) sandbox.Command { return sandbox.Command{Args: []string{"sh", "-ec", script}} }

func probe(args ...string) sandbox.Command {
	return sandbox.Command{Args: append([]string{protocol.Program}, args...)}
}

// prints wants cmd to succeed with the given output.
func (b box) prints(cmd sandbox.Command, want string) {
	b.t.Helper()
	if got, code := b.run(cmd); got != want || code != 0 {
		b.t.Errorf("%q: exit %d with %q, want %q", cmd.Args, code, got, want)
	}
}

// refuses wants each script to run and fail.
func (b box) refuses(scripts ...string) {
	b.t.Helper()
	for _, script := range scripts {
		if got, code := b.run(sh(script)); code == 0 || code == notFound {
			b.t.Errorf("%q: exit %d with %q, want a refusal", script, code, got)
		}
	}
}

// readUntil reads r up to and including marker.
func readUntil(t testing.TB, r io.Reader, marker string) {
	t.Helper()
	var got []byte
	for next := make([]byte, 1); !strings.HasSuffix(string(got), marker); got = append(got, next...) {
		if _, err := io.ReadFull(r, next); err != nil {
			t.Fatalf("got %q, then %v; want %q", got, err, marker)
		}
	}
}

func BenchmarkStartRunClose(b *testing.B) {
	config := newConfig(b)
	config.Path = os.Getenv("PATH")
	for b.Loop() {
		b.StopTimer()
		config.Scratch = b.TempDir()
		b.StartTimer()
		s, err := startUnlimited(config)
		must(b, err)
		p, err := s.Run(sandbox.Command{Args: []string{"true"}, Env: s.Env()})
		must(b, err)
		box{s, b}.wait(p)
		must(b, s.Close())
	}
}
