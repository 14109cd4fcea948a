//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

const (
	// tidyEvery is the number of runs after which a user commits and cleans up.
	tidyEvery = 25
	// budget is the clean-up's limit for each of three places: home, the local node and the SSH node.
	budget = 8 << 20
	places = 3
	// residue is the most state that may remain after the final clean-up.
	residue = 256 << 10
)

func (l *lane) tidy() {
	l.peak("KiB of one user's state at most, before a clean-up", l.usage()>>10)
	script := fmt.Sprint("rm -rf out/run*; git add -A -- . ':!blob*'; git commit -qm more; ferry gc --budget ", budget)
	if err := l.shell(script); err != nil {
		l.find("user %d cannot clean up: %v", l.uid, err)
	}
	used := l.usage()
	l.peak("KiB of one user's state at most, after a clean-up", used>>10)
	if used > places*budget {
		l.find("user %d has %d KiB of state after a clean-up to %d KiB in each of %d places", l.uid, used>>10, budget>>10, places)
	}
}

// stateFiles returns the size of each state file, at home and on the SSH node. The node's program is left out,
// since it does not grow.
func (l *lane) stateFiles() map[string]int {
	sizes := map[string]int{}
	for _, dir := range []string{l.state, l.farState} {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
			if info, err := os.Lstat(path); err == nil && !info.IsDir() && !strings.HasPrefix(entry.Name(), protocol.ProgramPrefix) {
				sizes[path] = int(info.Size())
			}
			return nil
		})
	}
	return sizes
}

func (l *lane) usage() (bytes int) {
	for _, size := range l.stateFiles() {
		bytes += size
	}
	return bytes
}

// strayChanges lists the changes to the checkout that neither a command nor the user has made.
func (l *lane) strayChanges() (stray []string) {
	for line := range strings.Lines(l.call(nil, "git", "status", "--porcelain", "--ignored", "-uall").stdout) {
		name := strings.TrimSpace(line[2:])
		startsName := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if !slices.ContainsFunc([]string{"out/run", "blob", "journal", "mine"}, startsName) {
			stray = append(stray, strings.TrimSpace(line))
		}
	}
	return stray
}

func (l *lane) checkLeftovers() {
	var left []process
	// A supervisor takes a moment to tidy up. The shared SSH connection stays for minutes, by design.
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		left = append(l.processesHere(), l.processesOnNode()...)
		left = slices.DeleteFunc(left, func(p process) bool { return strings.HasSuffix(p.args[0], "[mux]") })
		if len(left) == 0 {
			break
		}
	}
	for _, p := range left {
		l.find("user %d has a process left: %.200q", l.uid, p.args)
	}
	l.age(48 * time.Hour)
	if o := l.call(nil, "ferry", "gc", "--max-age", "0"); o.code != 0 || strings.Contains(o.stdout, "not cleaned") {
		l.find("user %d cannot clean up: %s", l.uid, o)
	}
	for _, dir := range []string{l.temp(), l.farTemp()} {
		if names := state.Names(dir); len(names) > 0 {
			l.find("user %d has temporary files left in %s: %q", l.uid, dir, names)
		}
	}
	files, used := slices.Sorted(maps.Keys(l.stateFiles())), l.usage()
	l.peak("KiB of one user's state at most, at the end", used>>10)
	if used > residue {
		l.find("user %d has %d KiB of state left, in %d files such as %q", l.uid, used>>10, len(files), files[max(len(files)-10, 0):])
	}
	for _, path := range files {
		if strings.Contains(path, "/tmp_") || strings.Contains(path, state.TrashSuffix) || strings.Contains(path, "/scratch/") {
			l.find("user %d has a temporary file left: %s", l.uid, path)
		}
	}
}

// age makes the state look older. Clean-up spares recent temporary files, which a live process may be writing.
func (l *lane) age(by time.Duration) {
	then := unix.NsecToTimeval(time.Now().Add(-by).UnixNano())
	for _, dir := range []string{l.state, l.farState} {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			_ = unix.Lutimes(path, []unix.Timeval{then, then}) // what stays new is reported as left
			return nil
		})
	}
}

// mounts lists the mount points of every process's namespace, once each.
func mounts() map[string]bool {
	points := map[string]bool{}
	tables, _ := filepath.Glob("/proc/[0-9]*/mounts")
	for _, table := range tables {
		content, _ := os.ReadFile(table) // it may have ended
		for line := range strings.Lines(string(content)) {
			points[strings.Fields(line)[1]] = true
		}
	}
	return points
}

// checkShared looks at what belongs to no one user.
func checkShared(t *tally, engine *enginebed.Engine, before map[string]bool) {
	for _, list := range [][]string{{"ps", "--all", "--format", "{{.Names}} {{.Status}}"}, {"volume", "ls", "--quiet"}} {
		if left, err := engine.Call(list...); err != nil || left != "" {
			t.find("`docker %s` is not empty (%v):\n%s", list[0], err, left)
		}
	}
	for point := range mounts() {
		// A node that has been restarted has a new boot id mounted by the test bed.
		if !before[point] && !strings.HasSuffix(point, "/boot_id") {
			t.find("a mount is left: %s", point)
		}
	}
}
