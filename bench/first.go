//go:build linux

package main

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

func init() {
	register(suite{name: "first", title: "Other first trips, over SSH", rank: 20, measure: firstTrips})
}

// firstTrip sends a tree that the node has not seen, and returns its workspace. The timing starts with the connection
// open and ferry's program already on the node. Home has searched the tree for secrets, which searchCost times apart.
func (l *lab) firstTrip(node *sshNode, tree string) (workspace string, took time.Duration) {
	workspaces := func() []string {
		found, _ := filepath.Glob(filepath.Join(node.stores(), "*/*/workspaces/*/*/root", filepath.Base(tree)))
		return found
	}
	before := workspaces()
	l.forget()
	l.trip(tree, "true", "--no-workspace")
	l.run(tree, l.ferry, "plan", "--", "true")
	l.run(l.dir, "sync")
	node.traffic()
	_, took = l.trip(tree, "true")
	fresh := slices.DeleteFunc(workspaces(), func(path string) bool { return slices.Contains(before, path) })
	check(len(fresh) == 1, "a first trip made the workspaces %q", fresh)
	return fresh[0], took
}

func (n *sshNode) stores() string { return filepath.Join(n.Home, ".local/state/ferry/node/stores") }

func firstTrips(l *lab) {
	node, goroot := l.startNode(), l.goroot()
	for _, t := range []struct {
		name, dir string
		goal      float64
	}{
		{"Linux, loose objects", l.loose(l.linux()), 0.5},
		{"GOROOT, loose objects", l.loose(goroot), 0.5},
		{"GOROOT, 5,000 commits", l.longHistory(), 1},
	} {
		files := l.contentsOf(t.dir)
		times := race(1, min(l.rounds, 3), 8*time.Second, func() time.Duration {
			workspace, took := l.firstTrip(node, t.dir)
			files.less(l.withheld).expectIn(workspace, "ferry")
			return took
		}, func() time.Duration {
			clone := l.path(l.newName("clone"))
			l.run(l.dir, "sync")
			_, took := l.run(l.dir, "git", "-c", "checkout.workers=0", "clone", "-q", "--no-local", t.dir, clone)
			files.expectIn(clone, "git clone")
			return took
		})
		l.versus("first trip, "+t.name, times[0], times[1], "`git clone --no-local`", t.goal)
	}
	l.trip(l.longHistory(), `test "$(git rev-list --count HEAD)" = 5000`)
	l.sharing(node, l.longHistory())
}

// sharing measures new workspaces for a repository that the node has. The
// limit is two bytes a file.
func (l *lab) sharing(node *sshNode, tree string) {
	const limit = 32e3
	measure := func(name, dir string) {
		node.traffic()
		_, took := l.trip(dir, "true")
		moved := node.traffic()
		l.expectSameInside(dir)
		l.row(name, ms(took)+", "+size(moved), "", "", "no file contents on the stream", moved < limit)
	}
	l.cleanup(func() { must(os.RemoveAll(filepath.Join(tree, ".git/worktrees"))) })
	l.shell(tree, "git worktree add -q --detach "+l.path("second")+"; sleep 1; git -C "+l.path("second")+" status; sync")
	measure("first trip of a second worktree of that", l.path("second"))

	// The first run keeps its workspace, and must not be waited for.
	busy := l.busy
	l.busy = nil
	l.trip(tree, "sleep 600", "--detach", "--name", "first")
	measure("a second run while one is under way", tree)
	l.busy = busy
}
