//go:build linux

package conformance

import (
	"os"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// onSmallDisk runs a script at home with the state folder on a tmpfs of 30 MB.
func onSmallDisk(t *testing.T, script string) outcome {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("mkdir $FERRY_HOME; echo old >f")
	w.wrapper = []string{testbed.Program(t, "unshare"), "--mount"}
	return w.start("sh", "-ec", `mount -t tmpfs -o size=30m tmpfs "$FERRY_HOME"; `+script).wait()
}

func TestPromise4ADiskThatIsFullForAMomentCostsNoOutput(t *testing.T) {
	o := onSmallDisk(t,
		`ferry run -- sh -c 'head -c 100M /dev/zero >/tmp/big; seq 50000; rm /tmp/big; echo free; echo work >>f' >../out 2>&1
		grep -c '^[0-9]*$' ../out; grep -x free ../out; ferry logs | grep -c '^[0-9]*$'`)
	o.exits(0).prints("50000\nfree\n50000\n")
	o.has("f", "old\nwork\n")
}

func TestPromise4ACommandInASessionPrintsOnAFullDisk(t *testing.T) {
	onSmallDisk(t, `ferry session up dev; trap 'rm -f $FERRY_HOME/filler; ferry session down dev >&2' EXIT
		cat /dev/zero >$FERRY_HOME/filler || :
		ferry session exec dev -- echo hello`).exits(0).prints("hello\n")
}

// Each of these is a script that damages the file $1.
var damages = map[string]string{
	"emptied":     `chmod u+w $1; : >$1`,
	"overwritten": `chmod u+w $1; printf 'xxxxxxxx' | dd of=$1 bs=1 seek=$(($(wc -c <$1) / 2)) conv=notrunc status=none`,
	"deleted":     `rm -f $1`,
}

// rot damages the file $1 as a failing disk does, with no change to its time.
var rot = "touch -r $1 time; " + damages["overwritten"] + "; touch -r time $1"

// damage applies a script to each file that globs match under the state folder.
func (w *world) damage(script, globs string) {
	w.Helper()
	w.awaitIdleNode()
	w.sh("cd " + w.stateDir + "; for file in " + globs + "; do test -f $file; set -- $file; " + script + "; done")
}

func TestDamagedCachesAreSentAgain(t *testing.T) {
	t.Parallel()
	for name, script := range damages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, asUser)
			w.commit("seq 500 >old; for i in $(seq 40); do echo $i >file$i; done")
			w.commit("git rm -q old")
			w.sh("seq 600 >staged; git add staged; seq 700 >untracked")
			const look = "git show HEAD~1:old :staged; cat untracked; git status --short"
			w.run("true").exits(0)
			for _, globs := range []string{
				"node/stores/*/*/manifests/* node/stores/*/*/latest",
				"node/stores/*/*/manifests/*",
				"node/stores/*/*/history/*/objects/pack/*.pack node/stores/*/*/blobs/pack/*.idx",
				"node/stores/*/*/history/*/objects/pack/*.idx node/stores/*/*/blobs/pack/*.pack",
				"node/stores/*/*/history/*/contents node/stores/*/*/workspaces/*/*/lent/*/pack/*.pack",
				"repositories/*/manifests/* repositories/*/blobs/pack/*.pack node/stores/*/*/blobs/pack/*.pack",
			} {
				w.damage(script, globs)
				want := w.sh(look)
				w.run(look + "; echo more >>untracked").exits(0).prints(want)
			}
			w.sh("test $(grep -c more untracked) = 6")
			w.gc()
		})
	}
}

func TestDamageThatLeavesNoTraceIsMendedWithinTheRunOrByDoctor(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commitBulk()
	w.run("true").exits(0)
	const packs = "node/stores/*/*/history/*/objects/pack/*.pack"
	w.damage(rot, packs)
	w.run("cksum bulk", "--fresh").exits(0).prints(w.sh("cksum bulk"))
	w.damage(rot, packs)
	if report := w.ferry("doctor").exits(0).stdout; !strings.Contains(report, "damaged") {
		t.Errorf("doctor names no damage:\n%s", report)
	}
	w.run("git fsck").exits(0)
}

func TestDamageThatLeavesNoTraceAtHomeIsNamedAndMended(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("echo old >file")
	w.sh("head -c 300000 /dev/urandom >bulk")
	w.run("true").exits(0)
	spoil := func() {
		w.damage(rot, "$(ls -S repositories/*/blobs/pack/*.pack | head -1)")
		w.check(os.RemoveAll(w.nodeDir + "/node/stores"))
	}
	spoil()
	w.run("cksum bulk").exits(82).prints("").says("cached copy", "nothing was started")
	if listed := w.ferry("ls").stdout; strings.Contains(listed, "finished") {
		w.Errorf("a run that never started waits to be fetched:\n%s", listed)
	}
	w.run("cksum bulk").exits(0).prints(w.sh("cksum bulk"))
	spoil()
	if report := w.ferry("doctor").exits(0).stdout; !strings.Contains(report, "damaged") {
		t.Errorf("doctor names no damage:\n%s", report)
	}
	w.run("cksum bulk").exits(0).prints(w.sh("cksum bulk"))
}

func TestPromise4ADamagedResultIsCollectedAnewAndHeld(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("echo old >file")
	for name, script := range map[string]string{"emptied": damages["emptied"], "deleted": damages["deleted"], "rotten": rot} {
		id := w.detach("seq 900 >" + name)
		w.awaitEnd(id)
		w.damage(script, "node/runs/"+id+"/objects-0/pack/*.pack")
		w.untouched(func() { w.ferry("wait", id).exits(83).says("collected anew") })
		w.ferry("apply", id).exits(0)
		w.has(name, w.sh("seq 900"))
	}
}

func TestPromise4ARunIsFoundWithoutItsSpec(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("echo old >file")
	id := w.detach("echo new >file")
	w.awaitEnd(id)
	w.damage(damages["deleted"], "node/runs/"+id+"/spec")
	w.ferry("wait", id).exits(0)
	w.has("file", "new\n")
}

func TestAStateFolderThatHasLostItsFormatIsStillFerrys(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	w.run("echo held >file", "--hold").exits(0)
	for _, script := range []string{damages["deleted"], damages["emptied"]} {
		w.damage(script, "format")
		w.ferry("diff").exits(0)
	}
	w.ferry("apply").exits(0)
	w.has("file", "held\n")
}

func TestPromise4ADamagedOutcomeNeverBringsAnotherRunsEdits(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("echo old >file")
	lose := func(script, files string) string {
		id := w.detach(script)
		w.awaitEnd(id)
		w.damage(damages["emptied"], "node/runs/"+id+"/"+files)
		return id
	}
	spared := lose("echo spared >spared; exit 3", "outcome")
	lost := lose("echo lost >lost", "outcome*")
	w.run("echo later >file", "--hold").exits(0)
	w.untouched(func() { w.ferry("wait", lost).exits(82).says("is damaged") })
	w.ferry("wait", spared).exits(3)
	w.has("spared", "spared\n")
	w.has("file", "old\n")

	idle := lose("echo idle >idle", "outcome*")
	w.untouched(func() { w.ferry("wait", idle).exits(83) })
	w.ferry("apply", idle).exits(0)
	w.has("idle", "idle\n")
}

func TestANodesFolderThatIsDeletedDuringARunIsNamedAndUsedAgain(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file")
		p := w.pause("echo new >file")
		w.check(os.RemoveAll(w.nodeDir))
		if o := p.wait().exits(82); strings.Contains(o.stderr, "the command removed") || !strings.Contains(o.stderr, "deleted") {
			w.Errorf("it says:\n%s", o.stderr)
		}
		w.has("file", "old\n")
		w.run("echo again >file").exits(0)
		w.has("file", "again\n")
	}, asUser, overSSH)
}

func TestGCRemovesATreeDeeperThanTheLimitOnOpenFiles(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("echo deep >.gitignore")
	w.run("mkdir -p $(yes deep | head -300 | tr '\\n' /); chmod 0 deep/deep").exits(0)
	w.awaitIdleNode()
	w.wrapper = []string{"sh", "-c", `ulimit -n 128 && exec "$@"`, "sh"}
	w.clearsOnNode(everyStore, w.gcAll)
}
