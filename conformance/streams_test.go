//go:build linux

package conformance

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/ferry/ferry"
)

func TestStreamsPassByteForByte(t *testing.T) {
	everywhere(t, func(w *world) {
		// More than a node's log holds, so that the command has to wait for its reader.
		data := make([]byte, 24<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		cmd := w.command(runArgs(`cat; printf 'a\r\n\0' >&2`, []string{"-q"})...)
		var stdout, stderr bytes.Buffer
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(data), &stdout, &stderr
		if err := cmd.Run(); err != nil || !bytes.Equal(stdout.Bytes(), data) || stderr.String() != "a\r\n\x00" {
			w.Errorf("got %d bytes, stderr %q, error %v", stdout.Len(), &stderr, err)
		}
	}, raced, inDocker, onVolume)
}

func TestJoinedOutputsKeepTheirOrder(t *testing.T) {
	everywhere(t, func(w *world) {
		const script = `for i in $(seq 200); do echo out $i; echo err $i >&2; done`
		if got := w.sh("ferry run -q -- sh -c '" + script + "' 2>&1"); got != w.sh("exec 2>&1; "+script) {
			w.Errorf("got:\n%.300s", got)
		}
	})
}

func TestExitCodesAreAShells(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("touch plain")
		w.run("exit 7").exits(7)
		w.run("kill -TERM $$").exits(128 + 15)
		w.ferry("run", "--", "no-such-program").exits(127).says("no-such-program")
		w.ferry("run", "--", "./plain").exits(126)
		w.ferry("run", "printf", "%s|", "-v", "a b", "$HOME", "'", "\xff").exits(0).prints("-v|a b|$HOME|'|\xff|")
	})
}

func TestATimeoutStopsTheCommandAndKeepsItsEdits(t *testing.T) {
	everywhere(t, func(w *world) {
		w.run("echo x >file; sleep 600", "--timeout", "3s").exits(124).says("timeout")
		w.has("file", "x\n")
	}, inDocker)
}

func TestAReaderThatLeavesBreaksThePipeAndEditsStillLand(t *testing.T) {
	everywhere(t, func(w *world) {
		if got := w.sh(`ferry run -q -- sh -c 'echo x >file; exec yes' | head -1`); got != "y\n" {
			w.Errorf("got %q", got)
		}
		w.has("file", "x\n")
		if r := w.record("last"); *r.ExitCode != 128+int(syscall.SIGPIPE) {
			w.Errorf("the command ended with %d", *r.ExitCode)
		}
	})
}

func TestSignalsReachTheCommand(t *testing.T) {
	everywhere(t, func(w *world) {
		p := w.start(runArgs(`trap 'echo caught >file; exit 5' TERM; echo ready; sleep 600 & wait`, nil)...)
		p.await("ready")
		w.check(p.cmd.Process.Signal(syscall.SIGTERM))
		p.waitWithInputOpen().exits(5)
		w.has("file", "caught\n")
	})
}

func TestASecondInterruptKillsAndEditsSoFarComeHome(t *testing.T) {
	everywhere(t, func(w *world) {
		p := w.start(runArgs(`echo x >file; trap 'echo caught' INT; echo ready; while :; do sleep 0.1 || :; done`, nil)...)
		p.await("ready")
		w.check(p.cmd.Process.Signal(os.Interrupt))
		p.await("caught")
		w.check(p.cmd.Process.Signal(os.Interrupt))
		p.waitWithInputOpen().exits(128 + 9)
		w.has("file", "x\n")
	}, raced, inPodman)
}

func TestAFullStdoutStallsNoSignal(t *testing.T) {
	everywhere(t, func(w *world) {
		p := w.start(runArgs(`echo ready; exec yes`, nil)...)
		p.await("ready")
		w.check(p.cmd.Process.Signal(syscall.SIGTERM))
		// Nothing reads the output until the command is seen to have ended.
		w.eventually("the command has ended", func() bool { return w.record("last").Finished })
		p.waitWithInputOpen().exits(128 + 15)
	})
}

// A screen is a terminal with a program on it.
type screen struct {
	*world
	master *os.File
	exited func() int

	mu   sync.Mutex
	seen []byte
}

func (w *world) onScreen(args ...string) *screen {
	w.Helper()
	master, slave, err := pty.Open()
	w.check(err)
	defer slave.Close()
	w.Cleanup(func() { _ = master.Close() })
	w.check(pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 100}))
	cmd := w.with("TERM=xterm", "NO_COLOR=1").command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	w.check(cmd.Start())
	s := &screen{world: w, master: master, exited: func() int {
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	}}
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := master.Read(buffer)
			s.mu.Lock()
			s.seen = append(s.seen, buffer[:n]...)
			if s.mu.Unlock(); err != nil {
				return
			}
		}
	}()
	return s
}

// shows waits for text, and forgets all up to its end.
func (s *screen) shows(text string) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Logf("on the screen: %q", s.seen)
		}
	}()
	s.eventually("the screen shows "+text, func() (found bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if _, rest, found := bytes.Cut(s.seen, []byte(text)); found {
			s.seen = rest
			return true
		}
		return false
	})
}

func (s *screen) types(keys string) {
	s.Helper()
	_, err := s.master.WriteString(keys)
	s.check(err)
}

func TestAFullScreenProgramHasATerminal(t *testing.T) {
	everywhere(t, func(w *world) {
		s := w.onScreen("sh", "-c", `before=$(stty -g); "$@"; echo "code $?"; test "$before" = "$(stty -g)" && echo restored`, "sh",
			"ferry", "run", "--", "sh", "-c", `
			test -t 0 && test -t 1 && test -t 2 && echo "on $TERM $(stty size </dev/tty)"
			trap 'echo "now $(stty size)"; resized=1' WINCH; echo listening
			until [ "$resized" ]; do sleep 0.05; done
			stty raw -echo; echo raw; head -c 3 | od -An -tx1 >keys; stty sane
			echo cooked; exec sleep 600`)
		s.shows("on xterm 30 100\r\n")
		s.shows("listening")
		w.check(pty.Setsize(s.master, &pty.Winsize{Rows: 50, Cols: 132}))
		s.shows("now 50 132")
		s.shows("raw")
		s.types("\x03\x1d\x1d\r") // Ctrl-C is a key to a raw program, and Ctrl-] twice is one
		s.shows("cooked")
		s.types("\x03")
		s.shows("code 130")
		s.shows("restored")
		w.has("keys", " 03 1d 0d\n")
	}, inDocker)
}

func TestALongTransferShowsProgressOnlyOnATerminal(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	w.run("true").exits(0)
	// The node has to ask for a file this large, and reports while it waits for it.
	node.SetDelay(600 * time.Millisecond)
	const large = "head -c 1048576 /dev/urandom >large"
	w.sh(large)
	s := w.onScreen(runArgs("true", nil)...)
	s.shows("\rferry: sending [")
	s.shows("of 1.0 MiB")
	s.shows("changed nothing")
	if w.sh(large); strings.Contains(w.run("true").exits(0).stderr, "sending") {
		t.Error("progress went to a pipe")
	}
}

func TestARedirectedStreamStaysOffTheTerminal(t *testing.T) {
	w := locally(t)
	s := w.onScreen("sh", "-c", `
		ferry run -q -- sh -c 'test -t 0 && test -t 1 && echo apart >&2' 2>../errors &&
		echo piped | ferry run -q -- sh -c 'test ! -t 1 && cat'; echo "code $?"`)
	s.shows("piped\r\ncode 0")
	w.has("../errors", "apart\n")
	if out := w.run("test -t 1 && echo terminal", "-t").exits(0).stdout; !strings.Contains(out, "terminal\r\n") {
		t.Errorf("-t gave %q", out)
	}
}

func TestTheEscapeKeyDetachesAndAttachRedraws(t *testing.T) {
	everywhere(t, func(w *world) {
		s := w.onScreen(runArgs(`trap 'echo drawn' WINCH; printf '\033[?1049;2004h\033[?2004l'; echo first
			until read -r line; do :; done; echo "$line" >file`, nil)...)
		s.shows("first")
		s.types("\x1dd")
		s.shows("ferry attach")
		if code, state := s.exited(), w.record("last").State; code != 0 || state != ferry.Running {
			w.Fatalf("after detaching: exit code %d, state %s", code, state)
		}
		s = w.onScreen("ferry", "attach")
		s.shows("\x1b[?1049h")
		s.shows("drawn")
		s.types("typed\r")
		s.shows("landed")
		w.has("file", "typed\n")
	}, raced)
}

// On a busy machine a program is slow to ask for the size, and many paint only if it has changed.
func TestAttachRedrawsAProgramThatIsSlowToLook(t *testing.T) {
	w := locally(t)
	s := w.onScreen(runArgs(`
		size=$(stty size)
		trap 'sleep 0.3; test "$(stty size)" = "$size" || drawn=yes' WINCH
		echo first
		until test "${drawn-}"; do sleep 0.1; done
		echo drawn
		until test "$(stty size)" = "$size"; do sleep 0.1; done
		echo restored`, nil)...)
	s.shows("first")
	s.types("\x1dd")
	s.exited()
	s = w.onScreen("ferry", "attach")
	s.shows("drawn")
	s.shows("restored")
}
