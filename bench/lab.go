//go:build linux

package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
)

// A site is what all suites share.
type site struct {
	options
	// lifetime ends at an interrupt. That fails the command under way, and so its suite.
	lifetime context.Context
	scratch  string
	// module is the root of ferry's source, and ferry and ferryNode are built from it.
	module, ferry, ferryNode string
	// treeLock is held from the first use of a kept tree, since trips edit it.
	treeLock *state.Lock
}

func newSite(ctx context.Context, dir string, o options) *site {
	// Adopt ferry's detached processes, so that this one can wait for them and read their peak memory.
	must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	must(os.Chmod(dir, 0o755))
	o.rounds = max(o.rounds, 1)
	s := &site{options: o, lifetime: ctx, scratch: dir}
	s.ferry = filepath.Join(dir, "bin/ferry")
	s.ferryNode = filepath.Join(dir, "bin/ferry-node")
	builder := &lab{site: s, dir: dir, env: append(os.Environ(), "CGO_ENABLED=0")}
	module, _ := builder.run(".", "go", "list", "-m", "-f", "{{.Dir}}")
	s.module = strings.TrimSpace(module)
	builder.run(s.module, "go", "build", "-ldflags=-s -w", "-o", filepath.Dir(s.ferry)+"/", "./cmd/ferry", "./cmd/ferry-node")
	return s
}

// A lab is one suite's scratch folder, with a home, a config and a state folder of its own.
type lab struct {
	*site
	dir string
	// env is the whole environment of each command. A later entry beats an earlier one.
	env []string
	// peak is the largest resident size of any process since it was last reset,
	// and spent the processor time of them all. Both leave out a server's children.
	peak  int64
	spent time.Duration
	// busy, if set, says whether a server is still at work on the last command.
	busy func() bool
	// withheld has the files that the last trip kept at home or masked.
	withheld []ferry.Withheld

	names    int
	rows     []string
	chart    []barGroup
	cleanups []func()
}

func (s *site) newLab(name string) *lab {
	// A child inherits this process's peak memory, so reset that first.
	debug.FreeOSMemory()
	must(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	l := &lab{site: s, dir: filepath.Join(s.scratch, name)}
	l.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + l.path("home"), "FERRY_HOME=" + l.path("state"),
		"FERRY_NODE=" + s.ferryNode, "GIT_CONFIG_NOSYSTEM=1",
	}
	l.write(l.path("home/.gitconfig"), "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n")
	return l
}

// cleanup registers undo to be called when the suite ends, however it ends. The last one registered runs first.
func (l *lab) cleanup(undo func()) { l.cleanups = append(l.cleanups, undo) }

func (l *lab) close() {
	for _, undo := range slices.Backward(l.cleanups) {
		_ = attempt(undo) // a failed clean-up does not affect the figures
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

// newName returns a name that it has not returned before.
func (l *lab) newName(kind string) string {
	l.names++
	return kind + "-" + strconv.Itoa(l.names)
}

// forget gives ferry a new state folder, so that it reuses nothing that a node already has. It returns a function
// that switches back to this new folder later.
func (l *lab) forget() (resume func()) {
	setting := "FERRY_HOME=" + l.path(l.newName("state"))
	resume = func() {
		l.env = append(slices.DeleteFunc(l.env, func(v string) bool { return strings.HasPrefix(v, "FERRY_HOME=") }), setting)
	}
	resume()
	return resume
}

func (l *lab) write(path, content string) {
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	must(os.WriteFile(path, []byte(content), 0o644))
}

// configure sets the user's ferry config.
func (l *lab) configure(toml string) { l.write(l.path("home/.config/ferry/config.toml"), toml) }

// run returns a command's output and how long it took to exit. It must succeed.
func (l *lab) run(dir string, args ...string) (string, time.Duration) {
	cmd := exec.CommandContext(l.lifetime, args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = l.env
	// Output goes to a file. With a pipe, Run would wait for as long as a detached process holds it.
	out, err := os.CreateTemp(l.dir, "output")
	must(err)
	defer os.Remove(out.Name())
	defer out.Close()
	cmd.Stdout = out
	cmd.Stderr = out
	before := children()
	began := time.Now()
	err = cmd.Run()
	took := time.Since(began)
	text, _ := os.ReadFile(out.Name())
	check(err == nil, "%q: %v\n%s", args, err, text)
	l.account(cmd.ProcessState.SysUsage().(*syscall.Rusage))
	l.waitForStragglers(before)
	return string(text), took
}

// shell is run for a script, which stops at the first failure, in a pipe too.
func (l *lab) shell(dir, script string) (string, time.Duration) {
	return l.run(dir, "bash", "-ec", "set -o pipefail\n"+script)
}

func (l *lab) account(usage *syscall.Rusage) {
	l.peak = max(l.peak, usage.Maxrss<<10)
	l.spent += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// waitForStragglers waits for the processes that a command has left running, so that they do not slow the next one. It gives
// up after three seconds, since some are meant to stay.
func (l *lab) waitForStragglers(before []string) {
	for deadline := time.Now().Add(3 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		left := slices.DeleteFunc(children(), func(pid string) bool {
			return slices.Contains(before, pid) || l.reap(pid) || programOf(pid) == "ssh"
		})
		if len(left) == 0 && (l.busy == nil || !l.busy()) {
			return
		}
	}
}

// trip runs script through ferry, and returns the record and the time of the whole command.
func (l *lab) trip(tree, script string, flags ...string) (record ferry.Result, took time.Duration) {
	report := l.path("report.json")
	_, took = l.run(tree, slices.Concat([]string{l.ferry, "run", "-q", "--report", report}, flags, []string{"--", "sh", "-ec", script})...)
	content, err := os.ReadFile(report)
	must(err)
	must(json.Unmarshal(content, &record))
	l.withheld = slices.Concat(record.Withheld, record.Masked)
	return record, took
}
