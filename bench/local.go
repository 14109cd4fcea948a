//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"time"
)

func init() {
	register(suite{name: "local", title: "Warm trips on `local`", rank: 30, measure: warmLocally})
	register(suite{name: "delay", title: "A distant node", rank: 25, measure: delayed})
}

// playOwnNode makes ferry start itself as the node, as it does for a user on `local`.
func (l *lab) playOwnNode() { l.env = append(l.env, "FERRY_NODE=") }

func warmLocally(l *lab) {
	_, err := exec.LookPath("bwrap")
	need(err)
	l.playOwnNode()
	few, goroot := l.generated(100), l.goroot()
	l.trip(few, "true")
	l.trip(goroot, "true")
	l.run(l.dir, "sync")
	times := medians(3*l.rounds, l.warmTrip(few),
		l.command(few, "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "true"))
	l.versus("warm trip, 100 files", times[0], times[1], "`bwrap … true`", 8)
	times = medians(l.rounds, l.warmTrip(goroot), l.command(goroot, "git", "status"))
	l.versus("warm trip, GOROOT", times[0], times[1], "`git status`", 0)
	l.landing(goroot, few)
	l.leftovers(goroot)
	l.countSyncs(few)
}

func (l *lab) landing(large, small string) {
	apply := func(tree string) func() time.Duration {
		return roundTrip(tree, func() time.Duration {
			l.trip(tree, warmScript, "--hold")
			return l.command(tree, l.ferry, "apply")()
		})
	}
	times := medians(l.rounds, apply(large), apply(small))
	l.versus("`ferry apply` of one file, GOROOT", times[0], times[1], "with 100 files", 0)
}

// in returns a contestant that calls resume, which picks a state folder, and then trip.
func in(resume func(), trip func() time.Duration) func() time.Duration {
	return func() time.Duration {
		resume()
		return trip()
	}
}

// leftovers compares two workspaces of one tree.
func (l *lab) leftovers(tree string) {
	l.write(l.path("home/.config/git/ignore"), "/node_modules/\n")
	full := l.forget()
	l.trip(tree, "for n in $(seq 500); do mkdir -p node_modules/$n; seq -f node_modules/$n/%g.js 200; done | xargs touch")
	bare := l.forget()
	l.trip(tree, "true")
	l.run(l.dir, "sync")
	times := medians(2*l.rounds, in(full, l.warmTrip(tree)), in(bare, l.warmTrip(tree)))
	full()
	l.trip(tree, `test "$(find node_modules -type f | wc -l)" = 100000`)
	l.versus("warm trip, GOROOT, 100,000 ignored files in the workspace", times[0], times[1], "with none", 1.1)
}

func delayed(l *lab) {
	const delay = 50 * time.Millisecond
	node, tree := l.startNode(), l.generated(100)
	with := func(delay time.Duration) func() time.Duration {
		return in(func() { node.SetDelay(delay) }, l.warmTrip(tree))
	}
	l.trip(tree, "true")
	times := medians(l.rounds, with(delay), with(0))
	trips := ratio(times[0]-times[1], delay)
	l.row("warm trip over SSH with 50 ms of delay, 100 files", ms(times[0]), ms(times[1])+" with none",
		fmt.Sprintf("%.1f round trips more", trips), "at most 4", trips <= 4)
}
