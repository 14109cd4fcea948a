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
