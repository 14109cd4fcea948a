//go:build linux

package conformance

import "testing"

// everyObject lists the objects that git can find, and those in any pack or loose file that ferry shows.
const everyObject = `{
	git cat-file --batch-all-objects --batch-check='%(objectname)'
	own=$(mktemp -d); git init -q --bare $own
	for pack in $(find /.ferry/history/ /.ferry/lent/ -name '*.pack'); do git -C $own index-pack --stdin <$pack >/dev/null; done
	git -C $own cat-file --batch-all-objects --batch-check='%(objectname)'
} | sort -u`

// reachable lists, as everyObject does, what the revisions lead to at home.
func (w *world) reachable(revisions string) string {
	w.Helper()
	return w.sh("git rev-list --objects --no-object-names " + revisions + " | sort -u")
}

// commitBulk makes a first commit that is large enough to show if it is sent twice.
func (w *world) commitBulk() {
	w.Helper()
	w.commit("head -c 300000 /dev/urandom >bulk; seq 2000 >text")
}

func (w *world) sentLittle() {
	w.Helper()
	if sent := w.record("last").BytesSent; sent > 100_000 {
		w.Errorf("a warm trip sent %d bytes", sent)
	}
}

func TestPromise3ARunReadsOnlyTheHistoryThatItWasSent(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commitBulk()
		w.commit("echo earlier >>text")
		// Packing makes each version of the text a delta on the next.
		w.commit("echo later >>text")
		w.sh("git gc -q")
		w.run(everyObject).exits(0).prints(w.reachable("HEAD"))
		w.run(everyObject, "--fresh", "--ref", "HEAD~1", "--history", "1").exits(0).prints(w.reachable("-1 HEAD~1"))
		w.sh("echo amended >text; git commit -qa --amend -m amended")
		w.run("git fsck --no-dangling\n" + everyObject).exits(0).prints(w.reachable("HEAD"))
	}, short, inDocker, onVolume, inPod)
}

func TestPromise6AChangeOfHistorySendsOnlyWhatTheNodeLacks(t *testing.T) {
	w := locally(t)
	w.commitBulk()
	w.commit("echo second >>text")
	w.run("true").exits(0)
	for _, step := range []struct{ script, revisions string }{
		{"echo third >>text; git commit -qam third; git tag -a -m tag v1", "HEAD v1"},
		{"git switch -qc side; echo side >side; git add side; git commit -qm side", "HEAD v1"},
		{"git switch -q main", "HEAD v1"},
		{"git tag -d v1; git commit -q --amend -m reworded", "HEAD"},
		{"git reset -q --hard HEAD~2", "HEAD"},
		// The staged blob is one that the node has from a commit which no longer travels.
		{"git checkout -q side -- side", "HEAD side:side"},
		{"git switch -qf side", "HEAD main"},
	} {
		w.sh(step.script)
		w.run("git fsck --no-dangling\n" + everyObject).exits(0).prints(w.reachable(step.revisions))
		w.sentLittle()
	}
}

func TestPromise6OneMoreWithheldBlobSendsNoHistoryAgain(t *testing.T) {
	w := locally(t)
	w.commitBulk()
	w.run("true", "--withhold", "private").exits(0)
	w.commit("echo mine >private")
	w.run("git show HEAD:private | grep -c 'holds a secret'", "--withhold", "private").exits(0).prints("1\n")
	w.sentLittle()
	// The blob was withheld for its name, and travels where it has only another.
	w.sh("git mv private public; git commit -q --amend -m public")
	w.commit("git rm -q public")
	w.sh("cd $FERRY_HOME; rm -r checkouts; find repositories -maxdepth 2 -type f -delete") // home forgets its verdicts
	w.run("git show HEAD~1:public", "--withhold", "private").exits(0).prints("mine\n")
	w.sentLittle()
}

func TestPromise6OneMoreMaskedObjectCostsNeitherHistoryNorCaches(t *testing.T) {
	w := locally(t).needs(lastingWorkspace)
	w.sh("echo cache >.gitignore")
	w.commitBulk()
	w.run("echo warm >cache").exits(0)
	for _, script := range []string{settings, "echo more = 1 >>settings.py", "echo '# <token comment>' >>settings.py"} {
		w.commitPlanted(script)
		w.run("git log -p >/dev/null; git status --short; cat cache").exits(0).prints("warm\n")
		w.sentLittle()
		w.gc()
	}
}

func TestPromise3ASessionReadsNoHistoryThatOtherRunsBring(t *testing.T) {
	w := locally(t)
	w.commitBulk()
	w.commit("echo second >>text")
	w.up().exits(0)
	sent := w.reachable("HEAD")
	w.commit("echo third >>text")
	w.run("true").exits(0)
	w.exec(everyObject).exits(0).prints(sent)
	w.sh("git reset -q --hard HEAD~2")
	w.session("push").exits(0)
	w.exec(everyObject).exits(0).prints(w.reachable("HEAD"))
}

func TestPromise3ARunFromAnotherReadsOnlyThatOnesHistory(t *testing.T) {
	w := locally(t)
	w.commitBulk()
	w.run("echo held >held", "--hold", "--name", "first").exits(0)
	sent := w.reachable("HEAD")
	w.commit("echo later >>text")
	w.run("true").exits(0)
	w.run(everyObject, "--hold", "--from", "first").exits(0).prints(sent)
}

func TestPromise3RunsSideBySideEachReadTheirOwnHistory(t *testing.T) {
	w := locally(t, raced)
	w.commitBulk()
	w.sh("for i in 1 2 3 4 5; do echo $i >>text; git commit -qam $i; done; git gc -q")
	w.run("true").exits(0)
	started := map[string]*process{}
	for _, ref := range []string{"HEAD", "HEAD~1", "HEAD~2", "HEAD~3", "HEAD~4", "HEAD~5"} {
		started[ref] = w.start("ferry", "run", "--ref", ref, "--history", "2", "--", "sh", "-ec", everyObject)
	}
	for ref, p := range started {
		p.wait().exits(0).prints(w.reachable("-2 " + ref))
	}
}
