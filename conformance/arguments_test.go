//go:build linux

package conformance

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAReportIsNotWrittenThroughALinkThatTheCommandMade(t *testing.T) {
	w := locally(t)
	w.commit("echo .env >.gitignore; echo A=1 >.env; mkdir ~/lib; echo mine >~/lib/file; ln -s kept.json ~/link.json")
	w.run("ln -s .env report.json; ln -s .envrc later.json", "--report", "report.json").exits(0)
	w.run("true", "-n", "1", "--report", "later.json").exits(0)
	w.run("ln -s file ../lib/report.json", "--source", "../lib", "--report", "../lib/report.json").exits(0)
	w.run("ln -s .env run.har").exits(0)
	w.ferry("traffic", "--har", "run.har").exits(0)
	w.has(".env", "A=1\n")
	w.lacks(".envrc")
	w.has("../lib/file", "mine\n")
	w.run("true", "--report", "../link.json").exits(0)
	w.sh("for report in report.json later.json ~/lib/report.json ~/kept.json; do grep -q exit_code $report; done")
}

func TestAFileCannotColourItsOwnDiff(t *testing.T) {
	w := locally(t).with("TERM=xterm", "PAGER=cat")
	w.run(`printf '\033[31m\033[41mred on red\n' >file`, "--hold").exits(0)
	if shown := w.diffOnTerminal(); !strings.Contains(shown, `+\x1b[31m\x1b[41mred on red`) {
		t.Errorf("the terminal got %q", shown)
	}
}

func TestAZeroLimitInAFlagIsNotPassedOver(t *testing.T) {
	w := locally(t)
	w.sh(`printf '[run]\ntimeout = "1ms"\n' >.ferry.toml`)
	w.run("sleep 0.2", "--timeout", "0").exits(0)
	w.with("FERRY_TIMEOUT=1ms").run("sleep 0.2", "--timeout", "0").exits(0)
	w.up().exits(0)
	w.exec("sleep 0.1", "--timeout", "0").exits(0)
	u := w.serveMCP("--timeout", "0")
	u.runs("sleep 0.1", nil)
	limited := u.finish(u.call("run", arguments{"command": shell("sleep 100"), "timeout_seconds": 1}))
	wantSame(w, "a caller's own timeout", limited.TimedOut, true)
	w.ferry("mcp", "--idle", "0").refuses(2, "every session expires")
	w.run("true", "--max-size", "0").refuses(2, "more than 0")
}

func TestANodesKeyStartsAtTheFolderOfC(t *testing.T) {
	w := locally(t)
	// The key is absent, so the check contacts nothing.
	added := w.in("..").ferry("nodes", "add", "big", "127.0.0.1:1", "-C", "project", "--identity", "key", "--ssh-config", "none")
	added.exits(0).says(w.dir + "/key")
	w.sh(`grep -q '"none"' ~/.config/ferry/config.toml`)
}

func TestAReportOnAStreamFollowsWhatIsThere(t *testing.T) {
	w := locally(t)
	got := w.sh("echo earlier >~/log; ferry run -q --report /dev/stdout -- echo output >>~/log; head -3 ~/log")
	if got != "earlier\noutput\n{\n" {
		t.Errorf("the log starts with %q", got)
	}
}

func TestASignalEndsTheWaitForAPipe(t *testing.T) {
	w := locally(t)
	for flag, value := range map[string]string{"--env-file": "../pipe", "--file": "../pipe:notes"} {
		w.sh("rm -f ~/pipe; mkfifo ~/pipe")
		p := w.start(runArgs("touch ran", []string{flag, value})...)
		writer, err := os.OpenFile(w.home+"/pipe", os.O_WRONLY, 0) // returns once ferry reads
		w.check(err)
		giveUp := time.AfterFunc(10*time.Second, func() { _ = writer.Close() })
		w.check(p.cmd.Process.Signal(syscall.SIGTERM))
		p.wait().refuses(128+int(syscall.SIGTERM), "while reading "+flag)
		giveUp.Reset(0)
	}
}
