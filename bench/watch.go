//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

func init() {
	register(suite{name: "watch", title: "Under `ferry watch`, over SSH", rank: 36, measure: watching})
}

// restFor is long enough for three of each side's whole scans of GOROOT.
const restFor = 2 * time.Minute

func watching(l *lab) {
	node, tree := l.startNode(), l.goroot()
	l.trip(tree, "true")
	l.run(l.dir, "sync")
	warm := medians(l.rounds, l.warmTrip(tree))[0]

	l.busy = nil
	l.trip(tree, "sleep 3600", "-d", "--name", "watched")
	l.cleanup(func() { l.run(tree, l.ferry, "stop", "watched") })
	inside, _ := filepath.Glob(node.Home + "/.local/state/ferry/node/stores/*/*/workspaces/*/*/root/" + filepath.Base(tree))
	check(len(inside) == 1, "the node has the workspaces %q", inside)
	watch := l.startWatch(tree)
	times := medians(2*l.rounds, crossing(tree, inside[0], editedAtHome), crossing(inside[0], tree, editedInside))
	l.versus("an edit goes out, GOROOT", times[0], warm, "warm trip", 0.5)
	l.versus("an edit comes home, GOROOT", times[1], warm, "warm trip", 0.5)

	pids := slices.Concat(children(), childrenOf(strconv.Itoa(watch)))
	for _, pid := range node.Pids() {
		pids = append(pids, strconv.Itoa(pid))
	}
	before := processorTime(pids)
	select {
	case <-time.After(restFor):
	case <-l.lifetime.Done():
		must(l.lifetime.Err())
	}
	used := processorTime(pids) - before
	share := 100 * ratio(used, restFor)
	const measure = "processor time in two minutes at rest, home and node"
	l.row(measure, ms(used), "", fmt.Sprintf("%.2f%% of a core", share), "under 1%", share < 1)
}

// startWatch returns the process id of a watch, once that has both sides in step.
func (l *lab) startWatch(tree string) int {
	log, err := os.Create(l.path("watch.log"))
	must(err)
	defer log.Close()
	cmd := exec.CommandContext(l.lifetime, l.ferry, "watch", "watched")
	cmd.Dir = tree
	cmd.Env = l.env
	cmd.Stderr = log
	must(cmd.Start())
	l.cleanup(func() {
		must(cmd.Process.Signal(os.Interrupt))
		must(cmd.Wait())
	})
	await("the watch to begin", func() bool {
		said, _ := os.ReadFile(log.Name())
		return strings.Contains(string(said), "in step")
	})
	return cmd.Process.Pid
}

// crossing returns a contestant that appends to a file in one tree, and waits until the other tree has that.
func crossing(from, to, name string) func() time.Duration {
	return func() time.Duration {
		time.Sleep(300 * time.Millisecond) // the last round's records are being saved
		line := fmt.Sprintln(time.Now().UnixNano())
		file, err := os.OpenFile(filepath.Join(from, name), os.O_APPEND|os.O_WRONLY, 0)
		must(err)
		began := time.Now()
		_, err = file.WriteString(line)
		must(err)
		must(file.Close())
		await("an edit to cross", func() bool {
			arrived, _ := os.ReadFile(filepath.Join(to, name))
			return strings.HasSuffix(string(arrived), line)
		})
		return time.Since(began)
	}
}

func await(what string, isDone func() bool) {
	for began := time.Now(); !isDone(); time.Sleep(500 * time.Microsecond) {
		check(time.Since(began) < time.Minute, "waited in vain for %s", what)
	}
}

// processorTime adds up what some processes have used, with the children that they have waited for.
func processorTime(pids []string) (used time.Duration) {
	const tick = 10 * time.Millisecond
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil {
			continue // it has ended, and counts for its parent
		}
		// After the program's name, utime, stime, cutime and cstime are the fields 11 to 14.
		for _, field := range strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[11:15] {
			ticks, err := strconv.Atoi(field)
			must(err)
			used += time.Duration(ticks) * tick
		}
	}
	return used
}
