//go:build linux

package conformance

import (
	"strings"
	"testing"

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

func TestAFullDiskChangesNothingAtHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("head -c 3000000 /dev/urandom >committed; mkdir $FERRY_HOME")
	// The small disk exists only in a mount namespace of the command's own.
	w.wrapper = []string{
		testbed.Program(t, "unshare"), "--mount", "sh", "-c", `mount -t tmpfs -o size=1m tmpfs "$FERRY_HOME" && exec "$@"`, "sh",
	}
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
	w := locally(t).needs(localNode)
	w.sh("mkdir -p $FERRY_HOME/bin ~/other/runs; chmod 755 $FERRY_HOME; touch -d '60 days ago' $FERRY_HOME/bin/tool")
	w.run("true").exits(0)
	w.ferry("gc", "--max-age", "0").exits(0)
	if got := w.sh("stat -c %a $FERRY_HOME; ls $FERRY_HOME/bin | grep -v ^ferry-node-"); got != "755\ntool\n" {
		t.Errorf("got %q", got)
	}
	w.with("FERRY_HOME="+w.home+"/other").ferry("gc").refuses(82, `already holds "runs"`)
}

func TestGlobsMayBeSpeltAsAShellsPaths(t *testing.T) {
	w := locally(t)
	w.commit("mkdir 'a[1]'; for file in top 'a[1]/near' 'a[1]/full' 'a[1]/sent'; do echo $file >$file; done")
	w.in("a[1]").run("ls . ..", "--withhold", "./near", "--withhold", "../top", "--withhold", w.dir+"/*/full").
		exits(0).prints(".:\nsent\n\n..:\na[1]\n")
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

func TestEditsComeHomeFromACommandThatFilledTheDiskThroughTmp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("mkdir $FERRY_HOME")
	w.wrapper = []string{
		testbed.Program(t, "unshare"), "--mount", "sh", "-c", `mount -t tmpfs -o size=8m tmpfs "$FERRY_HOME" && exec "$@"`, "sh",
	}
	w.run("echo new >file; cat /dev/zero >/tmp/filler 2>/dev/null").exits(1)
	w.has("file", "new\n")
}
