//go:build linux

package namespaces

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/cgroup"
)

func TestExitCodes(t *testing.T) {
	b := start(t, newConfig(t))
	b.prints(sh(`mkdir bin; echo 'echo plain $1' > bin/plain; chmod +x bin/plain; touch bin/data bin/true`), "")
	for _, c := range []struct {
		args   []string
		output string
		code   int
	}{
		{[]string{"sh", "-c", "exit 7"}, "", 7},
		{[]string{"sh", "-c", "kill -TERM $$"}, "", 143},
		{[]string{"sh", "-c", "(exit 3 &); sleep 0.05; exit 4"}, "", 4},
		{[]string{"true"}, "", 0},
		{[]string{"plain", "arg"}, "plain arg", 0},
		{[]string{"printf", "%s", "\xff"}, "\xff", 0},
		{[]string{"absent"}, "ferry: absent: command not found", 127},
		{[]string{""}, "ferry: : command not found", 127},
		{[]string{"./absent"}, "ferry: ./absent: no such file or directory", 127},
		{[]string{"data"}, "ferry: data: permission denied", 126},
		{[]string{"./bin"}, "ferry: ./bin: is a directory", 126},
	} {
		for _, terminal := range []*sandbox.Size{nil, {Rows: 24, Cols: 80}} {
			stdin, _ := pipe(t)
			output, code := b.run(sandbox.Command{Args: c.args, Env: []string{"PATH=bin:" + systemPath}, Stdin: stdin, Terminal: terminal})
			if output != c.output || code != c.code {
				t.Errorf("%q, terminal %v: exit %d with %q, want %d with %q", c.args, terminal, code, output, c.code, c.output)
			}
		}
	}
}

func TestBadCommands(t *testing.T) {
	b := start(t, newConfig(t))
	folder, err := os.Open(t.TempDir())
	must(t, err)
	defer func() { must(t, folder.Close()) }()
	for _, cmd := range []sandbox.Command{{}, {Args: []string{"true"}, Dir: "/absent"}, {Args: []string{"true"}, Stdin: folder}} {
		if _, err := b.Run(cmd); err == nil {
			t.Errorf("%+v started", cmd)
		}
	}
	b.prints(sandbox.Command{Args: []string{"pwd"}, Dir: "/tmp"}, "/tmp")
}

func TestLargeEnvironment(t *testing.T) {
	cmd := sh("echo ${#A} ${#C}")
	for _, name := range []string{"A=", "B=", "C="} {
		cmd.Env = append(cmd.Env, name+strings.Repeat("x", 100_000))
	}
	start(t, newConfig(t)).prints(cmd, "100000 100000")
}

func TestStreamsOpenByName(t *testing.T) {
	r, w := pipe(t)
	_, err := w.WriteString("in\n")
	must(t, err)
	cmd := sh("head -n 1 /dev/stdin > /dev/stdout; echo err > /dev/stderr")
	cmd.Stdin = r
	start(t, newConfig(t)).prints(cmd, "in\nerr")
}

func TestSignalReachesTheGroup(t *testing.T) {
	b := start(t, newConfig(t))
	p, out := b.begin(sh("sleep 9999 & echo ready; wait"))
	readUntil(t, out, "ready\n")
	must(t, p.Signal(syscall.SIGTERM))
	_, err := io.ReadAll(out) // sleep holds the pipe too
	must(t, err)
	if code := b.wait(p); code != 143 {
		t.Errorf("exit %d, want 143", code)
	}
	if err := p.Signal(syscall.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("a late signal gave %v", err)
	}
}

func (b box) onTerminal(script string) *sandbox.Process {
	b.t.Helper()
	p, err := b.Run(sandbox.Command{Args: sh(script).Args, Env: b.Env(), Terminal: &sandbox.Size{Rows: 24, Cols: 80}})
	must(b.t, err)
	b.t.Cleanup(func() { _ = p.Terminal().Close() })
	return p
}

func TestTerminal(t *testing.T) {
	b := start(t, newConfig(t))
	p := b.onTerminal("tty > /dev/stdout; stty size > /dev/tty; read line; stty size; read line")
	readUntil(t, p.Terminal(), "/dev/pts/0\r\n24 80\r\n")
	must(t, p.Resize(sandbox.Size{Rows: 50, Cols: 132}))
	_, err := p.Terminal().WriteString("\n")
	must(t, err)
	readUntil(t, p.Terminal(), "50 132\r\n")

	must(t, p.Terminal().SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := p.Terminal().Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past the deadline gave %v", err)
	}
	_, err = p.Terminal().WriteString("\x03")
	must(t, err)
	if code := b.wait(p); code != 130 {
		t.Errorf("exit %d after Ctrl-C, want 130", code)
	}
}

func TestSignalReachesTheForegroundJob(t *testing.T) {
	b := start(t, newConfig(t))
	p := b.onTerminal(`trap : TERM; set -m; sh -c 'echo ready; exec sleep 9999' || echo "job $?"`)
	readUntil(t, p.Terminal(), "ready")
	must(t, p.Signal(syscall.SIGTERM))
	readUntil(t, p.Terminal(), "job 143")
	b.wait(p)
	if _, err := io.ReadAll(p.Terminal()); !errors.Is(err, syscall.EIO) {
		t.Errorf("the terminal ended with %v", err)
	}
}

func TestTerminalBesideThreePipes(t *testing.T) {
	b := start(t, newConfig(t))
	cmd := sh("ls /proc/$$/fd; echo prompt > /dev/tty")
	cmd.Terminal = &sandbox.Size{Rows: 24, Cols: 80}
	cmd.Stdin, _ = pipe(t)
	p, out := b.begin(cmd)
	readUntil(t, p.Terminal(), "prompt")
	if fds, _ := io.ReadAll(out); string(fds) != "0\n1\n2\n" {
		t.Errorf("the command has descriptors %q", fds)
	}
}

func TestAStartFolderThatCannotBeEnteredHasItsOwnError(t *testing.T) {
	b := start(t, newConfig(t))
	b.prints(sh("mkdir -m 0 /tmp/closed; touch /tmp/file"), "")
	defer b.prints(sh("rmdir /tmp/closed"), "")
	causes := map[string]syscall.Errno{"/absent": syscall.ENOENT, "/tmp/closed": syscall.EACCES, "/tmp/file": syscall.ENOTDIR}
	for dir, want := range causes {
		_, err := b.Run(sandbox.Command{Args: []string{"true"}, Dir: dir})
		if refused, ok := errors.AsType[*sandbox.StartFolderError](err); !ok || refused.Dir != dir || !errors.Is(err, want) {
			t.Errorf("%s: got %#v, want a StartFolderError with %v", dir, err, want)
		}
	}
}

func TestWaitFailsWhenInitDies(t *testing.T) {
	first, err := boot(currentIdentity(), cgroup.NoLimits())
	must(t, err)
	s, err := finish(first, currentIdentity(), newConfig(t))
	must(t, err)
	defer func() { _ = s.Close() }()
	p, _ := box{s, t}.begin(sh("sleep 9999"))
	must(t, syscall.Kill(first.Process.(*initProcess).pid, syscall.SIGKILL))
	if code, err := p.Wait(); !errors.Is(err, sandbox.ErrEnded) {
		t.Errorf("got %d, %v", code, err)
	}
}
