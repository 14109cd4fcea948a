//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/state"
)

func init() {
	register(suite{name: "scale", title: "Ten times the files, on `local`", rank: 32, measure: scale})
	register(suite{name: "ageing", title: "After 500 warm trips, over SSH", rank: 34, measure: ageing})
}

func scale(l *lab) {
	const name, peer = "ten copies of GOROOT", "with one"
	l.playOwnNode()
	one, ten := l.goroot(), l.tenfold()
	first := func(tree string) time.Duration {
		l.shell(tree, "tar -c . | wc -c; sync") // into the page cache
		_, took := l.trip(tree, "true")
		l.expectSameInside(tree)
		return took
	}
	small := first(one)
	l.versus("first trip, "+name, first(ten), small, peer, 11)
	l.memoryRow("first trip, " + name)
	l.run(l.dir, "sync")
	l.peak = 0
	times := medians(l.rounds, l.warmTrip(ten), l.warmTrip(one))
	l.versus("warm trip, "+name, times[0], times[1], peer, 11)
	l.memoryRow("warm trip, " + name)
}

// ageing compares the aged state with a new one in turn, since the machine may
// not be as fast as it was 500 trips before.
func ageing(l *lab) {
	node, tree := l.startNode(), l.goroot()
	aged := l.forget()
	l.trip(tree, "true")
	data := state.Usage(filepath.Join(tree, ".git/objects/pack"))
	for range 500 {
		l.warmTrip(tree)()
		for _, name := range []string{editedAtHome, editedInside} {
			info, err := os.Stat(filepath.Join(tree, name))
			must(err)
			data += info.Size()
		}
	}
	workspaces, _ := filepath.Glob(filepath.Join(node.stores(), "*/*/workspaces"))
	check(len(workspaces) == 1, "the node has the stores %q", workspaces)
	stored := state.Usage(node.stores()) - state.Usage(workspaces[0])
	young := l.forget()
	l.trip(tree, "true")
	l.run(l.dir, "sync")
	times := medians(2*l.rounds, in(aged, l.warmTrip(tree)), in(young, l.warmTrip(tree)))
	l.versus("warm trip, GOROOT", times[0], times[1], "with a new state", 1.2)
	r := float64(stored) / float64(data)
	l.row("the node's store", size(stored), size(data)+" in git's pack and the edited files", fmt.Sprintf("%.2f×", r), "at most 2×", r <= 2)
}
