//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry"
)

// A lab is a scratch folder with a build of ferry and a home of its own.
type lab struct {
	dir    string
	rounds int
	env    []string
	// serving says that some children stay, so that settle cannot wait for all.
	serving bool
	// peak is the largest resident size of any process since it was last reset.
	peak int64
}

func newLab(dir string, rounds int) *lab {
	// Ferry's detached processes become this one's, which can then wait for
	// them and read their peak memory.
	must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	must(os.Chmod(dir, 0o755))
	l := &lab{dir: dir, rounds: rounds, env: os.Environ()}
	const module = "github.com/ferry/ferry"
	l.run(".", "go", "build", "-o", l.path("ferry"), module+"/cmd/ferry")
	l.run(".", "env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", l.path("ferry-node"), module+"/cmd/ferry-node")
	l.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + l.path("home"), "FERRY_HOME=" + l.path("state"), "GIT_CONFIG_NOSYSTEM=1",
	}
	l.write(l.path("home/.gitconfig"), "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n")
	return l
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(path, content string) {
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	must(os.WriteFile(path, []byte(content), 0o644))
}

// run returns a command's output and how long it took to exit.
func (l *lab) run(dir string, args ...string) (string, time.Duration) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, l.env
	// A file, since a pipe would be waited for while a detached process holds it.
	out, err := os.Create(l.path("output"))
	must(err)
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	began := time.Now()
	err = cmd.Run()
	took := time.Since(began)
	text, _ := os.ReadFile(out.Name())
	if err != nil {
		must(fmt.Errorf("%q: %w\n%s", args, err, text))
	}
	l.peak = max(l.peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10)
	l.settle()
	return string(text), took
}

// settle waits for what a command has left running, so that it slows no other.
func (l *lab) settle() {
	if l.serving {
		time.Sleep(100 * time.Millisecond)
		return
	}
	for {
		var usage unix.Rusage
		if _, err := unix.Wait4(-1, nil, 0, &usage); err == unix.ECHILD {
			return
		}
		l.peak = max(l.peak, usage.Maxrss<<10)
	}
}

// trip runs script through ferry, and returns the record and the time of the whole command.
func (l *lab) trip(tree, script string, flags ...string) (record ferry.Result, took time.Duration) {
	report := l.path("report.json")
	_, took = l.run(tree, slices.Concat([]string{l.path("ferry"), "run", "-q", "--report", report}, flags, []string{"--", "sh", "-ec", script})...)
	content, err := os.ReadFile(report)
	must(err)
	must(json.Unmarshal(content, &record))
	return record, took
}

// medians runs the contestants in turn, so that a slow spell of the machine
// falls on all of them, after one round that does not count.
func medians(rounds int, contestants ...func() time.Duration) []time.Duration {
	times := make([][]time.Duration, len(contestants))
	for round := range rounds + 1 {
		for i, contestant := range contestants {
			if took := contestant(); round > 0 {
				times[i] = append(times[i], took)
			}
		}
	}
	middle := make([]time.Duration, len(times))
	for i := range times {
		slices.Sort(times[i])
		middle[i] = times[i][rounds/2]
	}
	return middle
}

func ms(d time.Duration) string { return fmt.Sprintf("%.0f ms", d.Seconds()*1000) }

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

func (l *lab) memoryRow(measure string) {
	row(measure+": peak memory of any process", fmt.Sprintf("%d MB", l.peak/1e6), "", "", "under 300 MB", l.peak < 300e6)
}
