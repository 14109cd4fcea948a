//go:build linux

package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
)

// bulky is the size of each file that a session must bring only once.
const bulky = 300_000

// bulkySession has a session with a commit, a hidden file and a protected file, each of which is bulky.
func bulkySession(t *testing.T) *world {
	w := locally(t)
	w.commit(fmt.Sprintf("seq 9 >text; head -c %d /dev/urandom >old", bulky))
	w.up().exits(0)
	w.exec(fmt.Sprintf(`for file in committed hidden .envrc; do head -c %d /dev/urandom >$file; done
		echo hidden >.gitignore; git add committed; git commit -qm first`, bulky)).exits(0)
	return w
}

// stores returns by how many bytes do makes the files at home grow.
func (w *world) stores(do func()) int64 {
	home := &runs.Home{Dir: w.stateDir}
	before := home.Usage()
	do()
	return home.Usage() - before
}

// pullsLittle pulls, and fails if anything bulky is sent or stored.
func (w *world) pullsLittle(what string, flags ...string) (pull ferry.Result) {
	w.Helper()
	stored := w.stores(func() { pull = decode[ferry.Result](w.session("pull", append(flags, "--json")...).exits(0)) })
	if stored > bulky/2 || pull.BytesReceived > bulky/2 || pull.BytesReceived == 0 {
		w.Errorf("%s: the pull has received %d bytes, and stored %d", what, pull.BytesReceived, stored)
	}
	return pull
}

func (w *world) hasWhatTheSessionHad(sums string, files ...string) {
	w.Helper()
	if got := w.sh("cksum " + strings.Join(files, " ")); got != sums {
		w.Errorf("home has\n%s, and the session had\n%s", got, sums)
	}
}

func TestPromise6ASessionBringsNothingTwice(t *testing.T) {
	w := bulkySession(t)
	first := decode[ferry.Result](w.session("pull", "--json").exits(0))
	if first.BytesReceived < 3*bulky {
		t.Fatalf("the first pull has received only %d bytes", first.BytesReceived)
	}
	w.exec("echo line >>text").exits(0)
	w.pullsLittle("one line")
	// That many commits make home merge the packs that it keeps.
	for round := range 18 {
		w.exec("echo line >>text; git commit -qam again").exits(0)
		if pull := w.pullsLittle(fmt.Sprint("commit ", round)); len(pull.Commits) != 1 {
			t.Errorf("a pull of one commit lists %+v", pull.Commits)
		}
	}
	w.sh("echo ours >other; git add other; git commit -qm ours other")
	w.session("push").exits(0)
	w.exec("echo line >>text; git commit -qam last").exits(0)
	w.ferry("diff", "dev", "--stat").exits(0)
	last := w.pullsLittle("after a push and a diff")
	w.sh("git fsck --connectivity-only; git cat-file -e " + last.Commits[0].Ref + ":committed")

	w.exec("echo more >>old").exits(0)
	w.session("pull", "--hold").exits(0)
	w.exec("echo line >>text").exits(0)
	w.pullsLittle("beside a held edit", "--hold")

	sums := w.exec("echo line >>text; cksum text old hidden .envrc").exits(0).stdout
	stored := w.stores(func() { w.session("down") })
	if end := w.record("dev"); end.State != ferry.Held || stored > bulky/2 || end.BytesReceived > bulky/2 {
		t.Errorf("the session is %s, has received %d bytes, and its end has stored %d", end.State, end.BytesReceived, stored)
	}
	w.ferry("apply", "dev", "text", "old", "hidden", ".envrc").exits(0)
	w.hasWhatTheSessionHad(sums, "text", "old", "hidden", ".envrc")
}

func TestPromise4NoPullDependsOnAnother(t *testing.T) {
	w := bulkySession(t)
	pull := func(flags ...string) string {
		return decode[ferry.Result](w.session("pull", append(flags, "--json")...).exits(0)).ID
	}
	forget := func(run string) {
		w.ferry("drop", run).exits(0)
		w.sh("git gc -q --prune=now")
		w.ferry("gc", "--max-age", "0s", "--budget", "1").exits(0)
	}
	landed := pull()
	w.exec("echo line >>text; git commit -qam second").exits(0)
	held := pull("--hold")
	sums := w.exec("echo line >>text; git commit -qam third; cksum text hidden").exits(0).stdout
	later := w.pullsLittle("after a held one", "--hold").ID
	forget(landed)
	forget(held)
	w.ferry("apply", later).exits(0)
	w.ferry("apply", later, "hidden").exits(0)
	w.hasWhatTheSessionHad(sums, "text", "hidden")
	w.sh("git fsck --connectivity-only; git cat-file -e refs/ferry/" + later + "/head:committed")
	w.ferry("undo", later).exits(0)
	forget(later)
	sums = w.exec("cksum .envrc").exits(0).stdout
	w.session("down")
	w.ferry("apply", "dev", ".envrc").exits(0)
	w.hasWhatTheSessionHad(sums, ".envrc")
}

func TestPromise4ALaterPullHasTheEditOfALargeFileThatADroppedOneBrought(t *testing.T) {
	w := locally(t)
	w.commit(fmt.Sprintf("head -c %d /dev/urandom >large", object.Large+1))
	w.up().exits(0)
	w.exec("echo more >>large; git commit -qam longer").exits(0)
	w.ferry("drop", decode[ferry.Result](w.session("pull", "--hold", "--json").exits(0)).ID).exits(0)
	sum := w.exec("cksum <large; git checkout -q HEAD~ large; git commit -qm back").exits(0).stdout
	later := w.pullsLittle("after a dropped edit")
	if got := w.sh("git show refs/ferry/" + later.ID + "/head~:large | cksum"); got != sum {
		t.Errorf("the commit's file has the sum %s, and had %s", got, sum)
	}
}

func TestPromise4ASessionSendsAgainWhatHomeHasLost(t *testing.T) {
	w := bulkySession(t)
	kept := w.stateDir + "/runs/" + w.record("dev").ID + "/brought"
	w.ferry("drop", decode[ferry.Result](w.session("pull", "--hold", "--json").exits(0)).ID).exits(0)
	const emptyPacks = "for pack in */pack/*.pack; do chmod u+w $pack; : >$pack; done"
	for _, harm := range []string{"rm -r objects-0", "truncate -s 9 list", emptyPacks} {
		w.sh("cd " + kept + "; " + harm)
		w.ferry("diff", "dev", "--stat").exits(0)
		w.ferry("drop", w.pullsLittle(harm, "--hold").ID).exits(0)
	}
	// This damage leaves a pack's size and times as they were.
	w.sh("cd " + kept + `; for pack in */pack/*.pack; do chmod u+w $pack; touch -r $pack ~/time
		dd if=/dev/zero of=$pack bs=1000 seek=1 count=800 conv=notrunc 2>&1; touch -r ~/time $pack; done`)
	sums := w.exec("cksum committed hidden .envrc").exits(0).stdout
	w.session("down")
	w.ferry("apply", "dev", "committed", "hidden", ".envrc").exits(0)
	w.hasWhatTheSessionHad(sums, "committed", "hidden", ".envrc")
}
