//go:build linux

package conformance

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func manyFiles(count int) string {
	return fmt.Sprintf(`for d in $(seq 10); do mkdir d$d; head -c %d /dev/urandom | split -b 1000 -a 4 - d$d/; done`, count*100)
}

func TestPromise6AWarmTripMovesOnlyWhatChanged(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit(manyFiles(1000) + "; head -c 300000 /dev/urandom >large")
		w.sh("head -c 300000 /dev/urandom >untracked")
		moved := func(script string, flags ...string) int64 {
			w.run(script, flags...).exits(0)
			r := w.record("last")
			return r.BytesSent + r.BytesReceived
		}
		if cold := moved("true"); cold < 1_600_000 {
			w.Fatalf("the first trip moved only %d bytes", cold)
		}
		for _, step := range []struct{ name, atHome, inside, flag string }{
			{"an edit on each side", "echo more >>d1/aaaa", "echo more >>d2/aaaa", "-q"},
			{"a new commit", "git commit -qam more", "true", "-q"},
			{"a large file moved on each side", "mv large moved", "mv untracked renamed", "-q"},
			{"a new workspace", "true", "test -s renamed", "--fresh"},
		} {
			if w.sh(step.atHome); moved(step.inside, step.flag) > 32<<10 {
				w.Errorf("%s moved %+v", step.name, w.record("last").BytesSent)
			}
		}
	}, short, onVolume)
}

func TestPromise6TheCountOfProcessesIsFixed(t *testing.T) {
	t.Parallel()
	calls := func(files int) (cold, warm []string) {
		w := newWorld(t, asUser)
		w.commit(manyFiles(files))
		w.sh(`mkdir ~/bin; printf '#!/bin/sh\necho "$*" >>~/calls; exec %s "$@"\n' "$(command -v git)" >~/bin/git; chmod +x ~/bin/git`)
		counting := w.with("PATH=" + w.home + "/bin:" + binDir + ":/usr/bin:/bin")
		trip := func() []string {
			w.sh("rm -f ~/calls; for file in d1/*; do echo more >>$file; done")
			counting.run("for file in d2/*; do echo more >>$file; done").exits(0)
			log, err := os.ReadFile(w.home + "/calls")
			w.check(err)
			// One look-up spares the hashing of files. Whether it is worth a process depends on how recently they were written.
			all := slices.Collect(strings.Lines(string(log)))
			others := slices.DeleteFunc(slices.Clone(all), func(call string) bool { return strings.Contains(call, "--batch-check") })
			if lookUps := len(all) - len(others); lookUps > 3 {
				t.Errorf("git looked objects up %d times for %d files", lookUps, files)
			}
			return others
		}
		return trip(), trip()
	}
	fewCold, fewWarm := calls(400)
	manyCold, manyWarm := calls(2000)
	if len(fewCold) != len(manyCold) {
		t.Errorf("on a first trip, git ran for few files as\n%s\nand for many as\n%s", fewCold, manyCold)
	}
	if len(fewWarm) != len(manyWarm) {
		t.Errorf("on a warm trip, git ran for few files as\n%s\nand for many as\n%s", fewWarm, manyWarm)
	}
}
