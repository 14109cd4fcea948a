//go:build linux

package conformance

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry"
)

// closesTerminalOn runs a program on a terminal, closes that once it shows text, and returns the program's exit code.
func (w *world) closesTerminalOn(text string, args ...string) int {
	w.Helper()
	master, slave, err := pty.Open()
	w.check(err)
	cmd := w.with("TERM=xterm").command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr.Setsid = true
	cmd.SysProcAttr.Setctty = true
	w.check(unix.IoctlSetWinsize(int(slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 30, Col: 200}))
	w.check(cmd.Start())
	w.check(slave.Close())
	var shown strings.Builder
	for reader := bufio.NewReader(master); !strings.Contains(shown.String(), text); {
		next, err := reader.ReadByte()
		if err != nil {
			w.Fatalf("%q ended before it showed %q:\n%s", args, text, &shown)
		}
		shown.WriteByte(next)
	}
	w.check(master.Close())
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

const exitHungUp = 128 + int(syscall.SIGHUP)

// talksUntilLetGo prints all the while, so that it would die of a broken pipe, and does half its work at the end.
const talksUntilLetGo = "echo half >work; until test -e /workspace/gate/open; do echo talking; sleep 0.02; done; echo whole >>work"

// gate returns the flag that mounts a folder for talksUntilLetGo, and the function that lets it go.
func (w *world) gate() (flag string, open func()) {
	w.needs(localNode)
	w.sh("mkdir ../gate")
	return "--mount=" + w.home + "/gate:gate", func() { w.check(os.WriteFile(w.home+"/gate/open", nil, 0o644)) }
}

func TestPromise4ClosingTheTerminalDetaches(t *testing.T) {
	hangsUp := func(w *world, args ...string) {
		w.Helper()
		if code := w.closesTerminalOn("talking", args...); code != exitHungUp {
			w.Fatalf("%q ended with %d, want %d", args, code, exitHungUp)
		}
		w.lacks("work")
	}
	t.Run("run and attach", func(t *testing.T) {
		w := locally(t)
		gate, open := w.gate()
		hangsUp(w, runArgs(talksUntilLetGo, []string{gate})...)
		hangsUp(w, "ferry", "attach")
		open()
		w.ferry("wait").exits(0)
		w.has("work", "half\nwhole\n")
	})
	t.Run("a pipeline", func(t *testing.T) {
		w := locally(t)
		gate, open := w.gate()
		w.closesTerminalOn("talking", "sh", "-c", `ferry run "$0" -- sh -ec "$1" | cat`, gate, talksUntilLetGo)
		open()
		w.ferry("wait").exits(0)
		w.has("work", "half\nwhole\n")
	})
	t.Run("attempts", func(t *testing.T) {
		w := locally(t)
		gate, open := w.gate()
		hangsUp(w, runArgs(talksUntilLetGo, []string{gate, "-n", "1"})...)
		open()
		w.ferry("wait").exits(0)
		w.ferry("apply").exits(0)
		w.has("work", "half\nwhole\n")
	})
	t.Run("session exec", func(t *testing.T) {
		w := locally(t)
		gate, open := w.gate()
		w.ferry("session", "up", "dev", gate).exits(0)
		defer w.ferry("session", "down", "dev")
		hangsUp(w, "ferry", "session", "exec", "dev", "--", "sh", "-ec", talksUntilLetGo)
		open()
		w.eventually("the command has finished", func() bool {
			return w.ferry("session", "exec", "dev", "--", "grep", "-q", "whole", "work").code == 0
		})
	})
}

func TestPromise4AHangUpSignalDetaches(t *testing.T) {
	everywhere(t, func(w *world) {
		p := w.pause("echo half >work")
		w.check(p.cmd.Process.Signal(syscall.SIGHUP))
		p.waitWithInputOpen().exits(exitHungUp).says("is running")
		w.lacks("work")
		w.stands(ferry.Running)
		w.ferry("attach").exits(0)
		w.has("work", "half\n")
	})
}
