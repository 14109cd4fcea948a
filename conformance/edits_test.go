//go:build linux

package conformance

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
)

const (
	makeLarge = "head -c 6000000 /dev/urandom >large"
	// fewBytes is far less than one copy of that file.
	fewBytes = 1 << 20
)

// largeEdit returns the nth of a series of overwrites, insertions and appends.
func largeEdit(n int) string {
	return []string{
		fmt.Sprintf("printf edit%d | dd of=large bs=1 seek=%d conv=notrunc 2>/dev/null", n, 100_000*n),
		fmt.Sprintf("{ head -c %d large; echo more; tail -c +%[1]d large; } >.git/next; mv .git/next large", 100_000*n),
		"echo more >>large",
	}[n%3]
}

// usedBytes adds up the files in the state folders and the checkout, and counts hard links once.
func (w *world) usedBytes() (total int64) {
	seen := map[uint64]bool{}
	for _, dir := range []string{w.stateDir, w.nodeDir, w.dir} {
		_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() && !seen[info.Sys().(*syscall.Stat_t).Ino] {
				seen[info.Sys().(*syscall.Stat_t).Ino] = true
				total += info.Size()
			}
			return nil // a file may go meanwhile
		})
	}
	return total
}

// storesLittle fails if do leaves a further copy of a large file.
func (w *world) storesLittle(do func()) {
	w.Helper()
	before := w.usedBytes()
	do()
	if grown := w.usedBytes() - before; grown > fewBytes {
		w.Errorf("%d more bytes are stored:\n%s", grown, w.sh("find "+w.stateDir+" -size +1M -printf '%i %p\n' | sort"))
	}
}

// movedLittle fails if the last run has sent or received a large file whole.
func (w *world) movedLittle() ferry.Result {
	w.Helper()
	record := w.record("last")
	if record.BytesSent > fewBytes || record.BytesReceived > fewBytes {
		w.Errorf("%d bytes were sent, and %d received", record.BytesSent, record.BytesReceived)
	}
	return record
}

func TestPromise6ALargeFileTravelsAsEdits(t *testing.T) {
	for name, prepare := range map[string]string{
		"untracked": "true",
		"committed": "git add large; git commit -qm large",
		"packed":    "git add large; git commit -qm large; git gc -q",
		"LFS":       "git lfs install --local; git lfs track large; git add .; git commit -qm large",
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.commit("true")
			w.sh(makeLarge + "; " + prepare)
			w.run("true").exits(0)
			var before string
			w.storesLittle(func() {
				for n := 0; n < 6; n += 2 {
					before = w.sh(largeEdit(n) + "; cksum large")
					seen := w.run("cksum large; " + largeEdit(n+1) + "; cksum large").exits(0).stdout
					if after := w.sh("cksum large"); seen != before+after {
						t.Fatalf("the sandbox saw %q, and home %q and %q", seen, before, after)
					}
					w.movedLittle()
				}
			})
			w.ferry("gc").exits(0)
			w.ferry("undo").exits(0)
			if now := w.sh("cksum large"); now != before {
				t.Errorf("the undo left %q, not %q", now, before)
			}
		})
	}
}

func TestPromise4AnEditOutlivesItsBaseInGit(t *testing.T) {
	w := locally(t)
	w.commit("true")
	before := w.sh(makeLarge + "; git add large; git commit -qm large; cksum large")
	w.run("true").exits(0)
	after := w.run(largeEdit(1)+"; git commit -qam edit; cksum large", "--hold").stdout
	id := w.movedLittle().ID
	w.ferry("apply", id).exits(0)
	w.sh("git for-each-ref --format='delete %(refname)' | git update-ref --stdin; git rm -qrf --cached .; " +
		"git reflog expire --expire=now --all; git gc -q --prune=now")
	w.ferry("gc").exits(0)
	w.ferry("diff", "--stat", id).exits(0)
	for _, step := range [][2]string{{"undo", before}, {"apply", after}} {
		w.ferry(step[0], id)
		if now := w.sh("cksum large"); now != step[1] {
			t.Errorf("%s left %q, not %q", step[0], now, step[1])
		}
	}
}

func TestALargeFileTravelsWholeWithoutASoundBase(t *testing.T) {
	w := locally(t)
	w.commit("true")
	w.needs(localNode)
	w.sh(makeLarge)
	spoil := func(under string) string {
		return fmt.Sprintf(`for f in $(find %q -path '*/%s/*' -name '*.pack' -size +4M); do
			chmod u+w $f; touch -r $f "$HOME/time"
			echo damage | dd of=$f bs=1 seek=3000000 conv=notrunc 2>/dev/null; touch -r "$HOME/time" $f
		done`, w.stateDir, under)
	}
	w.run("true").exits(0)
	w.sh(spoil("stores"))
	want := w.sh(largeEdit(1) + "; cksum large")
	w.run("cksum large").exits(0).prints(want)
	if sent := w.record("last").BytesSent; sent < 6e6 {
		t.Errorf("only %d bytes were sent", sent)
	}
	w.during(largeEdit(2)+"; cksum large >sum", spoil("repositories")).exits(0)
	w.has("sum", w.sh("cksum large"))
	if received := w.record("last").BytesReceived; received < 6e6 {
		t.Errorf("only %d bytes were received", received)
	}
}

func TestASessionExchangesEditsOfALargeFile(t *testing.T) {
	w := locally(t)
	w.commit("true")
	w.sh(makeLarge)
	w.ferry("session", "up", "job").exits(0)
	inside := func(script string) string {
		return w.ferry("session", "exec", "job", "--", "sh", "-ec", script).exits(0).stdout
	}
	inStep := func() bool { return inside("cksum large") == w.sh("cksum large") }
	w.storesLittle(func() {
		for n := 0; n < 4; n += 2 {
			inside(largeEdit(n))
			w.ferry("session", "pull", "job").exits(0)
			w.sh(largeEdit(n + 1))
			w.ferry("session", "push", "job").exits(0)
			if !inStep() {
				t.Fatal("the two sides differ")
			}
		}
		watch := w.watch("job")
		for n := 4; n < 8; n += 2 {
			inside(largeEdit(n))
			w.eventually("the edit has landed", inStep)
			w.sh(largeEdit(n + 1))
			w.eventually("the edit has arrived", inStep)
		}
		w.check(watch.cmd.Process.Signal(syscall.SIGINT))
		watch.end()
		w.eventually("the watch has deleted the files that it replaced", func() bool {
			return w.sh("find "+w.nodeDir+" -name 'stage-watch-*' 2>/dev/null || true") == ""
		})
	})
}

func TestASessionOfTheLastReleaseTakesALargeFileWhole(t *testing.T) {
	w := locally(t)
	upgrade := w.installRelease()
	w.commit("true")
	w.sh(makeLarge)
	w.up().exits(0)
	upgrade()
	want := w.sh(largeEdit(1) + "; cksum large")
	w.ferry("session", "push", "dev").exits(0)
	w.exec("cksum large").exits(0).prints(want)
	want = w.exec(largeEdit(2) + "; cksum large").exits(0).stdout
	w.ferry("session", "pull", "dev").exits(0)
	if got := w.sh("cksum large"); got != want {
		t.Errorf("home has %q, not %q", got, want)
	}
}
