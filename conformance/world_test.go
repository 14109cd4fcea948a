//go:build linux

package conformance

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// patience only keeps a hang from stalling the suite. No test depends on speed.
const patience = 2 * time.Minute

// A world is one user, with a home, a state folder and an empty project folder.
type world struct {
	*testing.T
	backend              backend
	base, home, stateDir string
	// dir is where commands start.
	dir string
	// nodeDir is the state folder of the node that runs go to.
	nodeDir string
	env     []string
	// uid is who commands run as, or zero for the test's own user.
	uid int
	// wrapper is put before every command.
	wrapper []string
	// engine is the one that runs go to, if any.
	engine *enginebed.Engine
	// rootInside says that the world's user is uid 0 in a container.
	rootInside bool
}

const gitConfig = `[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
[protocol "file"]
allow = always
`

// environment is all that a test's commands start with. Nothing comes from the user who runs the tests.
func environment(home, stateDir string) []string {
	return append(testbed.NoMetadata(),
		"PATH="+binDir+":/usr/local/bin:/usr/bin:/bin",
		"HOME="+home,
		"FERRY_HOME="+stateDir,
		"LANG=C.UTF-8",
		"GIT_CONFIG_NOSYSTEM=1",
		"GORACE=halt_on_error=1 atexit_sleep_ms=0", // nobody reads a supervisor's stderr, so a race must end it
	)
}

// newWorld returns a world whose runs go to b. Every test gets its world here, so this is where tiers and back ends are chosen.
func newWorld(t *testing.T, b backend, marks ...mark) *world {
	admit(t, b, marks)
	testbed.Program(t, "git")
	base, err := os.MkdirTemp("", "ferry")
	if err != nil {
		t.Fatal(err)
	}
	// A supervisor may still be tidying up.
	t.Cleanup(func() {
		for try := 0; state.RemoveAll(base) != nil && try < 50; try++ {
			time.Sleep(20 * time.Millisecond)
		}
	})
	w := &world{T: t, backend: b, base: base, home: base + "/home", stateDir: base + "/state", dir: base + "/home/project"}
	w.nodeDir = w.stateDir
	w.env = environment(w.home, w.stateDir)
	testbed.Write(t, w.home, map[string]string{".gitconfig": gitConfig})
	w.check(os.Mkdir(w.dir, 0o755))
	b.setUp(w)
	// A test that fails may leave a detached run behind.
	t.Cleanup(func() {
		if t.Failed() {
			w.start("sh", "-c", `ferry ls --all | awk '$3 == "running" { print $1 }' | xargs -rn 1 ferry stop`).wait()
		}
	})
	return w
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// become hands the world to another user.
func (w *world) become(uid int) {
	w.uid = uid
	w.check(filepath.WalkDir(w.base, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, uid, uid) }))
}

// in returns the world as seen from another folder.
func (w *world) in(dir string) *world {
	moved := *w
	moved.dir = filepath.Join(w.dir, dir)
	return &moved
}

// with returns the world with more variables.
func (w *world) with(env ...string) *world {
	changed := *w
	changed.env = slices.Concat(w.env, env)
	return &changed
}

// withPath returns the world with dir first on its PATH.
func (w *world) withPath(dir string) *world {
	changed := w.with()
	changed.prependPath(dir)
	return changed
}

// prependPath puts dir first on the world's PATH.
func (w *world) prependPath(dir string) {
	for i, variable := range w.env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			w.env[i] = "PATH=" + dir + ":" + path
		}
	}
}

func (w *world) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w.Cleanup(cancel)
	// env finds the program by the world's PATH, and becomes it.
	args = slices.Concat(w.wrapper, []string{"/usr/bin/env"}, args)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = w.dir
	cmd.Env = w.env
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	cmd.WaitDelay = 5 * time.Second
	if w.uid != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(w.uid), Gid: uint32(w.uid)}
	}
	return cmd
}

// An outcome is a program that has ended.
type outcome struct {
	*world
	args           []string
	stdout, stderr string
	code           int
}

// exits ends the test unless the program ended with code.
func (o outcome) exits(code int) outcome {
	o.Helper()
	if o.code != code {
		o.Fatalf("%q: exit code %d, want %d\nstdout:\n%.4000s\nstderr:\n%.4000s", o.args, o.code, code, o.stdout, o.stderr)
	}
	return o
}

// says wants each of texts in stderr.
func (o outcome) says(texts ...string) outcome {
	o.Helper()
	for _, text := range texts {
		if !strings.Contains(o.stderr, text) {
			o.Errorf("%q: stderr lacks %q:\n%.4000s", o.args, text, o.stderr)
		}
	}
	return o
}

// prints wants exactly this on stdout.
func (o outcome) prints(want string) outcome {
	o.Helper()
	if diff := cmp.Diff(want, o.stdout); diff != "" {
		o.Errorf("%q: stdout (-want +got):\n%.4000s\nstderr:\n%.4000s", o.args, diff, o.stderr)
	}
	return o
}

// A process is a program that is running.
type process struct {
	*world
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr strings.Builder
	// rawStdout is the pipe under stdout.
	rawStdout io.Closer
}

func (w *world) start(args ...string) *process {
	w.Helper()
	p := &process{world: w, cmd: w.command(args...)}
	stdout, err := p.cmd.StdoutPipe()
	w.check(err)
	p.stdin, err = p.cmd.StdinPipe()
	w.check(err)
	p.stdout = bufio.NewReader(stdout)
	p.rawStdout = stdout
	p.cmd.Stderr = &p.stderr
	w.check(p.cmd.Start())
	return p
}

// await reads stdout up to a line that is exactly line.
func (p *process) await(line string) {
	p.Helper()
	for {
		got, err := p.stdout.ReadString('\n')
		if got == line+"\n" {
			return
		} else if err != nil {
			o := p.wait()
			p.Fatalf("%q ended with %d before it printed %q:\n%s", o.args, o.code, line, o.stderr)
		}
	}
}

// wait closes stdin and returns what has not been read of stdout.
func (p *process) wait() outcome {
	_ = p.stdin.Close()
	return p.waitWithInputOpen()
}

func (p *process) waitWithInputOpen() outcome {
	stdout, _ := io.ReadAll(p.stdout)
	_ = p.cmd.Wait()
	return outcome{p.world, p.cmd.Args, string(stdout), p.stderr.String(), p.cmd.ProcessState.ExitCode()}
}

// ferry runs the command at home.
func (w *world) ferry(args ...string) outcome {
	w.Helper()
	return w.start(append([]string{"ferry"}, args...)...).wait()
}

// sh runs a script at home, which must succeed, and returns its output.
func (w *world) sh(script string) string {
	w.Helper()
	return w.start("sh", "-ec", script).wait().exits(0).stdout
}

func runArgs(script string, flags []string) []string {
	return slices.Concat([]string{"ferry", "run"}, flags, []string{"--", "sh", "-ec", script})
}

// run runs a script inside.
func (w *world) run(script string, flags ...string) outcome {
	w.Helper()
	return w.start(runArgs(script, flags)...).wait()
}

// pause starts a run that does script and then stays until its wait is called.
func (w *world) pause(script string, flags ...string) *process {
	w.Helper()
	p := w.start(runArgs(script+"\necho paused; cat >/dev/null", flags)...)
	p.await("paused")
	return p
}

// during runs a script inside, and another at home before the first has ended.
func (w *world) during(inside, atHome string, flags ...string) outcome {
	w.Helper()
	p := w.pause(inside, flags...)
	w.sh(atHome)
	return p.wait()
}

// commit makes the project a repository, runs script in it, and commits all.
func (w *world) commit(script string) {
	w.Helper()
	w.sh("git init -q\n" + script + "\ngit add -A && git commit -q --allow-empty -m commit")
}

// has wants the file at path to hold exactly content.
func (w *world) has(path, content string) {
	w.Helper()
	if got, err := os.ReadFile(filepath.Join(w.dir, path)); err != nil || string(got) != content {
		w.Errorf("%q holds %.1000q (%v), want %.1000q", path, got, err, content)
	}
}

// lacks wants nothing at path.
func (w *world) lacks(path string) {
	w.Helper()
	if state.Exists(filepath.Join(w.dir, path)) {
		w.Errorf("%q exists", path)
	}
}

func decode[T any](o outcome) (value T) {
	o.Helper()
	o.check(json.Unmarshal([]byte(o.exits(0).stdout), &value))
	return value
}

// record returns a run's record.
func (w *world) record(run string) ferry.Result {
	w.Helper()
	return decode[ferry.Result](w.ferry("show", run, "--json"))
}

// fingerprint describes everything under dir, .git too: names, bytes, modes, and the times of files.
func fingerprint(dir string) map[string]string {
	all := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		info, statErr := os.Lstat(path)
		if err != nil || statErr != nil {
			return nil //nolint:nilerr // what cannot be read is left out of both fingerprints
		}
		all[path] = info.Mode().String()
		if target, err := os.Readlink(path); err == nil {
			all[path] += " " + target
		} else if info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			all[path] += fmt.Sprintf(" %d %x", info.ModTime().UnixNano(), sha256.Sum256(content))
		}
		return nil
	}) // the function returns no error
	return all
}

// untouched wants do to change nothing under the current folder.
func (w *world) untouched(do func()) {
	w.Helper()
	before := fingerprint(w.dir)
	do()
	if diff := cmp.Diff(before, fingerprint(w.dir)); diff != "" {
		w.Errorf("the checkout changed (-before +after):\n%.4000s", diff)
	}
}

// eventually waits for a condition that nothing signals.
func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for began := time.Now(); !holds(); {
		waited := time.Since(began)
		if waited > patience {
			w.Fatalf("waited in vain until %s", what)
		}
		// A look may start a process, so a long wait looks less often.
		time.Sleep(min(10*time.Millisecond+waited/10, 250*time.Millisecond))
	}
}
