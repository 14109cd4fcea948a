//go:build linux

package conformance

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
)

// age makes every file at or under the paths look unused for eight days.
func (w *world) age(paths ...string) {
	then := time.Now().Add(-8 * 24 * time.Hour)
	for _, path := range paths {
		w.check(filepath.WalkDir(path, func(path string, _ fs.DirEntry, _ error) error {
			_ = os.Chtimes(path, then, then) // it may just have gone
			return nil
		}))
	}
}

// awaitIdleNode waits for supervisors, which tidy up after ferry has returned.
func (w *world) awaitIdleNode() {
	w.Helper()
	w.eventually("no supervisor is left", func() bool { return !slices.ContainsFunc(w.globOnNode(everyRun), state.Busy) })
}

// gc cleans up, which must succeed in every place.
func (w *world) gc(flags ...string) (freed int64) {
	w.Helper()
	for _, place := range decode[[]ferry.Freed](w.ferry(append([]string{"gc", "--json"}, flags...)...)) {
		if freed += place.Bytes; place.Error != nil {
			w.Errorf("%s: %v", place.Where, place.Error)
		}
	}
	return freed
}

func (w *world) gcAll() {
	w.Helper()
	w.gc("--max-age", "0", "--budget", "0")
}

// remembers wants exactly the runs with these names, newest first.
func (w *world) remembers(want ...string) {
	w.Helper()
	var got []string
	for _, r := range decode[[]ferry.Result](w.ferry("ls", "--json")) {
		got = append(got, r.Name)
	}
	if !slices.Equal(got, want) {
		w.Errorf("the runs are %q, want %q", got, want)
	}
}

func TestGCRemovesWhatIsOld(t *testing.T) {
	everywhere(t, func(w *world) {
		w.needs(lastingRunFiles)
		w.commit("echo old >file")
		w.run("echo 1 >file", "--name", "old").exits(0)
		w.awaitIdleNode()
		w.age(w.stateDir + "/runs")
		w.age(w.globOnNode(everyRun)...)
		w.run("echo 2 >file", "--name", "recent").exits(0)
		w.awaitIdleNode()
		w.gc()
		w.remembers("recent")
		if runs, workspaces := w.globOnNode(everyRun), w.globOnNode(everyWorkspace); len(runs) != 1 || len(workspaces) != 1 {
			w.Errorf("the node has %q and %q", runs, workspaces)
		}
		w.age(w.globOnNode("node/stores")...)
		w.clearsOnNode(everyStore, func() { w.gc() })
		w.ferry("undo", "recent").exits(0)
		w.run("cat file").exits(0).prints("1\n")
	}, short)
}

func TestGCKeepsToABudgetOldestFirst(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("")
		for _, name := range []string{"first", "second", "third"} {
			w.run("head -c 1000000 /dev/urandom >made", "--name", name).exits(0)
			w.sh("rm made")
		}
		w.awaitIdleNode()
		if freed := w.gc("--budget", "2500KB"); freed < 1e6 {
			w.Errorf("%d bytes were freed", freed)
		}
		w.remembers("third", "second")
		if w.gc("--budget", "500KB"); state.Usage(w.nodeDir+"/node") > 500e3 {
			w.Errorf("the node keeps %d bytes", state.Usage(w.nodeDir+"/node"))
		}
	})
}

func TestPromise4GCKeepsLiveHeldAndUncollectedResults(t *testing.T) {
	everywhere(t, func(w *world) {
		w.needs(lastingRunFiles)
		w.commit("echo committed >file")
		w.sh("echo uncommitted >>file")
		w.run("echo held >>file", "--hold", "--name", "held").exits(0)
		w.awaitEnd(w.detach("echo uncollected >a", "--name", "uncollected"))
		live := w.start(runArgs("echo live >b; echo paused; cat; git fsck", []string{"--name", "live"})...)
		live.await("paused")
		w.gcAll()
		live.wait().exits(0)
		w.awaitIdleNode()
		w.gcAll()
		w.remembers("uncollected", "held")
		w.ferry("wait", "uncollected").exits(0)
		w.ferry("apply", "held").exits(0)
		w.has("file", "committed\nuncommitted\nheld\n")
		w.has("a", "uncollected\n")
		w.has("b", "live\n")
		w.awaitIdleNode()
		w.clearsOnNode(everyRun, w.gcAll)
	}, onVolume)
}

func TestPromise4GCKeepsWhatNeverLandedOfAnUndoneRun(t *testing.T) {
	w := locally(t)
	w.commit("")
	w.run("touch a b", "--hold", "--name", "part").exits(0)
	w.sh("ferry apply part a; ferry undo")
	w.run("touch a .envrc", "--name", "protected").exits(0)
	w.sh("ferry undo")
	w.run("mkfifo pipe", "--name", "empty").exits(0)
	w.gcAll()
	w.remembers("protected", "part")
	w.sh("ferry apply part; ferry undo part")
	w.gcAll()
	w.remembers("protected")
}

func TestGCNeverFailsARun(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("echo 0 >file")
		stop := w.home + "/stop"
		cleaning := w.start("sh", "-ec", "until test -e "+stop+"; do ferry gc --max-age 0 --budget 0 >/dev/null; done")
		rounds := 8
		if w.backend.name == inPod.name {
			rounds = 3 // each run waits for a pod
		}
		for i := range rounds {
			w.run("true").exits(0)
			w.run("git fsck; echo $(($(cat file) + 1)) >file").exits(0)
			w.has("file", fmt.Sprintln(i+1))
		}
		w.sh("touch " + stop)
		cleaning.wait().exits(0)
	})
}

func TestGCRunsByItselfAndSparesTheRunJustMade(t *testing.T) {
	everywhere(t, func(w *world) {
		w.needs(lastingRunFiles)
		w.commit("echo old >file")
		w.configure("[gc]\nbudget = 1")
		w.run("echo 1 >file", "--name", "old").exits(0)
		stamp := w.nodeDir + "/node/collected"
		w.eventually("the node's clock has started", func() bool { return state.Exists(stamp) })
		old := w.globOnNode(everyRun)[0]
		w.age(stamp, old, w.stateDir+"/collected", w.stateDir+"/runs")
		w.run("echo 2 >file", "--name", "recent").exits(0)
		w.eventually("the node has cleaned up", func() bool { return !state.Exists(old) })
		w.remembers("recent")
		w.ferry("undo").exits(0)
		w.has("file", "1\n")
	})
}

func TestSmallPacksAreMerged(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	const trips = 24
	for i := range trips {
		w.commit(fmt.Sprintf("echo %d >committed", i))
		w.sh(fmt.Sprintf("echo %d >>file", i))
		w.run("true").exits(0)
	}
	w.awaitIdleNode()
	atHome, _ := filepath.Glob(w.stateDir + "/repositories/*/blobs/pack/*.pack")
	for place, packs := range map[string][]string{
		"home": atHome, "blobs": w.globOnNode("node/stores/*/*/blobs/pack/*.pack"),
		"history": w.globOnNode("node/stores/*/*/history/*/objects/pack/*.pack"),
	} {
		if len(packs) == 0 || len(packs) > 17 {
			t.Errorf("%s: %d packs after %d trips", place, len(packs), trips)
		}
	}
	w.run("git fsck; git log -p; git diff").exits(0).prints(w.sh("git log -p; git diff"))
}

func TestPromise4GCKeepsWhatTheSourcesOfACutOffRunNeed(t *testing.T) {
	w := locally(t).needs(lastingRunFiles).needs(localNode)
	w.commit("echo old >file; mkdir ../lib; echo old >../lib/file")
	id := w.detach("echo new >file; echo new >../lib/file"+atGate, "--source", "../lib")
	w.awaitGate()
	w.killSupervisors()
	w.awaitIdleNode()
	w.gcAll()
	w.ferry("wait", id).exits(82).says("cut off")
	w.has("file", "new\n")
	w.has("../lib/file", "new\n")
	w.awaitIdleNode()
	w.clearsOnNode(everyStore, w.gcAll)
}

func TestGCTellsARenamedNodeOfDroppedRuns(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	id := w.detach("echo new >file")
	w.awaitIdleNode()
	w.check(os.Rename(w.sshConfig(), w.sshConfig()+".away"))
	w.ferry("drop", "--force", id).exits(0)
	w.check(os.Rename(w.sshConfig()+".away", w.sshConfig()))
	w.ferry("nodes", "rm", "far").exits(0)
	w.ferry("nodes", "add", "big", "far", "--ssh-config", w.sshConfig(), "--state-dir", node.dir).exits(0)
	w.clearsOnNode(everyRun, w.gcAll)
}

func TestGCNamesTheFolderThatOnlyRootCanRemove(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	w.run("true").exits(0)
	w.awaitIdleNode()
	run := w.globOnNode(everyRun)[0]
	w.check(os.MkdirAll(run+"/scratch/of-root", 0o755))
	for range 2 {
		failure := decode[[]ferry.Freed](w.ferry("gc", "--json", "--max-age", "0"))[1].Error
		if want := fmt.Sprintf("remove %q as root", run+state.TrashSuffix); failure == nil || !strings.Contains(failure.Message, want) {
			t.Errorf("the error is %v, want one with %q", failure, want)
		}
	}
}

func TestADamagedRunIsDroppedByForce(t *testing.T) {
	for _, file := range []string{"record", "result"} {
		t.Run(file, func(t *testing.T) {
			w := locally(t)
			w.commit("echo old >file")
			w.run("echo new >file", "--name", "damaged").exits(0)
			id := w.record("last").ID
			w.run("echo newer >file", "--from", id, "--hold", "--name", "later").exits(0)
			w.check(os.WriteFile(w.stateDir+"/runs/"+id+"/"+file, []byte("junk"), 0o600))
			w.ferry("drop", id).exits(82).says("damaged", "ferry drop --force "+id)
			w.ferry("drop", "--force", id).exits(0)
			w.gcAll()
			w.remembers("later")
			w.ferry("apply", "later").exits(0)
			w.has("file", "newer\n")
		})
	}
}
