//go:build linux

package conformance

import (
	"encoding/binary"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed/agebed"
)

// growPast copies the world's runs until there are total.
func (w *world) growPast(total int) []agebed.Copy {
	copies, err := agebed.Grow(w.stateDir, filepath.Join(w.stateDir, "node"), total)
	w.check(err)
	if w.uid != 0 {
		w.check(exec.Command("chown", "-hR", fmt.Sprint(w.uid), w.stateDir+"/runs", w.stateDir+"/node/runs").Run())
	}
	return copies
}

func TestPromise4ManyPastRunsHideNoWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asUser)
	w.commit("echo old >a; echo old >b")
	w.run("echo new >a; echo new >b", "--name", "first").exits(0)
	copies := w.growPast(60)
	oldest := copies[len(copies)-1].ID
	w.ferry("ls").exits(0).says("lists 50 more runs")
	if !state.Exists(w.stateDir + "/index/runs") {
		w.Fatal("ls has left no index")
	}
	// The oldest run of all comes to be held, and is listed.
	w.ferry("undo", oldest[:9]).exits(0)
	w.ferry("apply", oldest, "a").exits(0)
	for _, harm := range []string{"true", "truncate -s 99 index/runs", "rm -r index"} {
		w.sh("cd " + w.stateDir + "; " + harm)
		if listed := w.ferry("ls").exits(0).says("lists 49 more runs").stdout; !strings.Contains(listed, oldest) {
			w.Errorf("after %q, ls leaves out the held run:\n%s", harm, listed)
		}
	}
	w.ferry("drop", copies[20].ID).exits(0)
	w.ferry("ls").exits(0).says("lists 48 more runs")
	if all := decode[[]ferry.Result](w.ferry("ls", "--json").exits(0)); len(all) != 59 {
		w.Errorf("ls --json has %d runs", len(all))
	}
	w.ferry("gc", "--max-age", "0s").exits(0)
	if listed := w.ferry("ls").exits(0); strings.Count(listed.stdout, "\n") != 2 || listed.stderr != "" {
		w.Errorf("after gc, ls prints:\n%s%s", listed.stdout, listed.stderr)
	}
	w.ferry("apply").exits(0)
	w.has("b", "new\n")
}

// opensIn counts how often do opens a file in one of the folders that match pattern.
func (w *world) opensIn(pattern string, do func()) (opens int) {
	events, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	w.check(err)
	defer func() { _ = unix.Close(events) }()
	folders, _ := filepath.Glob(pattern)
	for _, folder := range folders {
		// The closes keep two opens of one file from being merged into one event.
		_, err := unix.InotifyAddWatch(events, folder, unix.IN_OPEN|unix.IN_CLOSE)
		w.check(err)
	}
	do()
	buffer := make([]byte, 1<<20)
	size, _ := unix.Read(events, buffer) // it fails if there is no event
	for rest := buffer[:max(size, 0)]; len(rest) > 0; {
		if binary.NativeEndian.Uint32(rest[4:])&unix.IN_OPEN != 0 {
			opens++
		}
		rest = rest[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(rest[12:]):]
	}
	return opens
}

func TestPromise6PastRunsCostOnlyCleanUp(t *testing.T) {
	t.Parallel()
	type counts struct{ ls, find, trip, gc int }
	opensWith := func(past int) (opens counts) {
		w := newWorld(t, asUser)
		w.commit("echo old >file")
		w.run("echo new >file", "--name", "first").exits(0)
		w.growPast(past)
		w.ferry("ls").exits(0)
		atHome, onNode := w.stateDir+"/runs/*", w.stateDir+"/node/runs/*"
		opens.ls = w.opensIn(atHome, func() { w.ferry("ls").exits(0) })
		opens.find = w.opensIn(atHome, func() { w.ferry("show", "first").exits(0) })
		opens.trip = w.opensIn(atHome, func() { w.run("echo newer >file").exits(0) })
		opens.gc = w.opensIn(onNode, func() { w.ferry("gc", "--max-age", "0s").exits(0) })
		return opens
	}
	few, many := opensWith(15), opensWith(45)
	if few.ls == 0 || many.ls > few.ls || many.find > few.find || many.trip > few.trip || many.gc > 4*few.gc {
		t.Errorf("the opens of runs' files are %+v with 15 runs, and %+v with 45", few, many)
	}
}
