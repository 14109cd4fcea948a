//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferry/ferry"
)

func init() {
	register(suite{name: "attempts", title: "Eight attempts of a build, on `local`", rank: 6, measure: attemptsOfBuilds})
}

const (
	attemptCount = 8
	coldPeer     = "for one cold build"
)

// A cost is what a command has taken of the processors, and what the node then stores beside the trees.
type cost struct {
	processor time.Duration
	disk      int64
}

func attemptsOfBuilds(l *lab) {
	l.playOwnNode()
	for _, makeProject := range []func() project{l.rustProject, l.pnpmProject, l.goProject} {
		p := makeProject()
		l.forget()
		cold := l.costOf(p, func() { l.trip(p.dir, p.script) })
		again := l.costOf(p, func() { l.trip(p.dir, p.script) })
		// No sharing can save what each attempt's tools take to find that all is built.
		l.versus(p.name+", eight times in a warm workspace: processor time", attemptCount*again.processor, cold.processor, coldPeer, 0)
		l.costRows(p.name+", after one build", l.costOf(p, func() { l.attempts(p) }), cold)
		l.forget()
		l.costRows(p.name+", as `--setup` on a new node", l.costOf(p, func() { l.attempts(p, "--setup", "set -e; "+p.script) }), cold)
	}
}

// attempts has each attempt build the project, and fails unless all of them succeed.
func (l *lab) attempts(p project, flags ...string) {
	report := l.path("report.json")
	command := []string{l.ferry, "run", "-q", "--report", report, "-n", strconv.Itoa(attemptCount)}
	l.run(p.dir, slices.Concat(command, flags, []string{"--", "sh", "-ec", p.script})...)
	content, err := os.ReadFile(report)
	must(err)
	var records []ferry.Result
	must(json.Unmarshal(content, &records))
	failed := slices.ContainsFunc(records, func(r ferry.Result) bool { return r.ExitCode == nil || *r.ExitCode != 0 })
	check(len(records) == attemptCount && !failed, "not every attempt has built %s: %s", p.name, content)
}

func (l *lab) costOf(p project, do func()) cost {
	l.spent = 0
	before := children()
	do()
	// The time of a sandbox's processes is known only when its supervisor has ended, which may still be copying a seed.
	for len(children()) > len(before) && l.lifetime.Err() == nil {
		l.waitForStragglers(before)
	}
	spent := l.spent
	// du counts a file once, however many names it has.
	out, _ := l.shell(p.dir, `tracked=$(du -sk --exclude .git . | cut -f 1)
		cd "$FERRY_HOME"/node/stores/*/*
		all=$(du -sck --exclude .git --exclude history --exclude reserve warm workspaces | tail -n 1 | cut -f 1)
		echo $((all - tracked * $(ls -d workspaces/*/*/root | wc -l)))`)
	kibibytes, err := strconv.ParseInt(strings.TrimSpace(out), 10, 64)
	must(err)
	return cost{spent, kibibytes << 10}
}

func (l *lab) costRows(measure string, all, cold cost) {
	const goal = 1.5
	l.versus(measure+": processor time", all.processor, cold.processor, coldPeer, goal)
	times := float64(all.disk) / float64(cold.disk)
	l.row(measure+": disk", size(all.disk), size(cold.disk)+" "+coldPeer, fmt.Sprintf("%.2f×", times),
		fmt.Sprintf("at most %g×", goal), times <= goal)
}
