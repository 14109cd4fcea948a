//go:build linux

package conformance

import (
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed"
)

// refuses wants one line that holds text, and a hint.
func (o outcome) refuses(code int, text string) {
	o.Helper()
	lines := strings.Split(strings.TrimSuffix(o.exits(code).stderr, "\n"), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], text) || !strings.HasPrefix(lines[1], " hint: ") || o.stdout != "" {
		o.Errorf("%q: want one line with %q and a hint, got:\n%s%s", o.args, text, o.stdout, o.stderr)
	}
}

func TestBadInputGetsOneLineAndAHint(t *testing.T) {
	w := locally(t)
	w.commit("touch file")
	w.sh(`mkdir ~/old; printf '#!/bin/sh\n[ "$1" = version ] && echo git version 2.30.1 || exit 129\n' >~/old/git; chmod +x ~/old/git`)
	w.untouched(func() {
		w.ferry("run").refuses(2, "no command")
		w.ferry("run", "--").refuses(2, "no command")
		w.ferry("rnu").refuses(2, `unknown command "rnu"`)
		w.run("touch ran", "--nonsense").refuses(2, "--nonsense")
		w.run("touch ran", "--timeout", "soon").refuses(2, "soon")
		w.run("touch ran", "-C", "missing\x1b[2J").refuses(2, `missing\x1b[2J`)
		w.run("touch ran", "-C", "file").refuses(2, "not a directory")
		w.run("touch ran", "-C", ".git").refuses(2, "no working tree")
		w.run("touch ran", "-e", "=x").refuses(2, "no name")
		w.run("touch ran", "--report", "missing/report.json").refuses(2, "report")
		w.run("touch ran", "--on", "nowhere").refuses(2, `no node "nowhere"`)
		w.ferry("apply").refuses(2, "no run")
		w.with("PATH="+binDir).run("touch ran").refuses(2, "git is not on PATH")
		w.with("PATH="+w.home+"/old:"+binDir).run("touch ran").refuses(2, "git 2.30.1 is too old")
		w.with("FERRY_HOME="+w.dir+"/file/state").run("touch ran").refuses(82, "state folder")
	})
}

func TestStateOfANewerFormatIsRefusedAndKept(t *testing.T) {
	w := locally(t)
	w.run("true").exits(0)
	w.sh("echo 2 >$FERRY_HOME/format")
	w.ferry("ls").refuses(85, `format "2"`)
	w.run("true").refuses(85, `format "2"`)
	w.has("../../state/format", "2\n")
}

func TestAFullDiskChangesNothingAtHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("head -c 3000000 /dev/urandom >committed; mkdir $FERRY_HOME")
	// The small disk exists only in a mount namespace of the command's own.
	w.wrapper = []string{testbed.Program(t, "unshare"), "--mount", "sh", "-c", `mount -t tmpfs -o size=1m tmpfs "$FERRY_HOME" && exec "$@"`, "sh"}
	w.untouched(func() { w.run("touch ran").refuses(82, "no space left") })
	w.sh("head -c 3000000 /dev/urandom >untracked")
	w.untouched(func() { w.run("touch ran").refuses(82, "no space left") })
}

func TestOutputThatCannotBeWrittenIsAnError(t *testing.T) {
	w := locally(t)
	w.start("sh", "-c", "ferry run -- sh -c 'touch made; echo lost' >/dev/full").wait().exits(82).says("output could not be written")
	w.has("made", "")
	w.ferry("logs").exits(0).prints("lost\n")
}

func TestAStateFolderThatHoldsOtherThingsKeepsThem(t *testing.T) {
	w := locally(t)
	w.sh("mkdir -p $FERRY_HOME/bin ~/other/runs; chmod 755 $FERRY_HOME; touch -d '60 days ago' $FERRY_HOME/bin/tool")
	w.run("true").exits(0)
	w.ferry("gc", "--max-age", "0").exits(0)
	if got := w.sh("stat -c %a $FERRY_HOME; ls $FERRY_HOME/bin"); got != "755\ntool\n" {
		t.Errorf("got %q", got)
	}
	w.with("FERRY_HOME="+w.home+"/other").ferry("gc").refuses(82, `already holds "runs"`)
}

func TestGlobsMayBeSpeltAsAShellsPaths(t *testing.T) {
	w := locally(t)
	w.commit("mkdir 'a[1]'; for file in top 'a[1]/near' 'a[1]/full' 'a[1]/sent'; do echo $file >$file; done")
	w.in("a[1]").run("ls . ..", "--withhold", "./near", "--withhold", "../top", "--withhold", w.dir+"/*/full").exits(0).prints(".:\nsent\n\n..:\na[1]\n")
}

func TestADiffEndsQuietlyWhenItsReaderLeaves(t *testing.T) {
	w := locally(t)
	w.run("seq 100000 >long", "--hold").exits(0)
	if out := w.sh("{ ferry diff | head -1; } 2>&1"); out != "diff --git a/long b/long\n" {
		t.Errorf("got %q", out)
	}
}

func TestACaptureThatFillsTheDiskIsFinishedLater(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("mkdir $FERRY_HOME")
	w.wrapper = []string{testbed.Program(t, "unshare"), "--mount"}
	w.start("sh", "-c", `mount -t tmpfs -o size=3m tmpfs "$FERRY_HOME" &&
		ferry run -- sh -c 'head -c 4000000 /dev/urandom >large; exit 7'; echo $?
		mount -o remount,size=64m "$FERRY_HOME" && ferry wait; echo $?; test -s large`).wait().exits(0).prints("82\n7\n")
}

func TestDoctorAndVersion(t *testing.T) {
	w := locally(t)
	var names []string
	for _, check := range decode[[]ferry.Check](w.ferry("doctor", "--json")) {
		names = append(names, check.Name)
	}
	if got := strings.Join(names, " "); got != "git state config local" {
		t.Errorf("doctor checked %s", got)
	}
	if out := w.with("PATH=" + binDir).ferry("doctor").exits(2).stdout; !strings.Contains(out, "hint: install git") {
		t.Errorf("with no git, doctor printed:\n%s", out)
	}
	if out := w.ferry("version").exits(0).stdout; !strings.Contains(out, "state format 1") {
		t.Errorf("version printed %q", out)
	}
}

func TestEditsComeHomeFromACommandThatFilledTheDiskThroughTmp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("mkdir $FERRY_HOME")
	w.wrapper = []string{testbed.Program(t, "unshare"), "--mount", "sh", "-c", `mount -t tmpfs -o size=8m tmpfs "$FERRY_HOME" && exec "$@"`, "sh"}
	w.run("echo new >file; cat /dev/zero >/tmp/filler 2>/dev/null").exits(1)
	w.has("file", "new\n")
}
