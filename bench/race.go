//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

func init() {
	register(suite{name: "peers", title: "Beside the peers, over SSH", rank: 10, measure: besidePeers})
}

func besidePeers(l *lab) {
	node := l.startNode()
	peers := slices.Concat([]peer{l.ferryPeer(node)}, l.peers(node))
	var cold []barGroup
	for _, t := range []struct {
		name, dir string
		goal      float64
	}{{"GOROOT", l.goroot(), 2.5}, {"Linux", l.linux(), 2}} {
		files := l.contentsOf(t.dir)
		name := fmt.Sprintf("%s (%s files)", t.name, grouped(len(files)))
		cold = append(cold, barGroup{"First trip, " + name, l.raceFirst(node, peers, t.name, t.dir, files)})
		l.chart = append(l.chart, barGroup{"Warm round trip, " + name, l.raceWarm(node, peers, t.name, t.dir, t.goal)})
	}
	l.chart = append(l.chart, cold...)
	few := l.generated(100)
	l.raceFirst(node, peers, "100 files", few, l.contentsOf(few))
	l.raceWarm(node, peers, "100 files", few, 0)
}

func (l *lab) raceFirst(node *sshNode, peers []peer, name, tree string, files contents) []bar {
	moved, contestants := make([]int64, len(peers)), make([]func() time.Duration, len(peers))
	for i, p := range peers {
		contestants[i] = func() time.Duration {
			node.traffic()
			l.withheld = nil
			copied, took := p.first(tree)
			if !p.offline {
				moved[i] = node.traffic()
			}
			files.less(l.withheld).expectIn(copied, p.name)
			return took
		}
	}
	times := race(1, min(l.rounds, 3), 8*time.Second, contestants...)
	return l.against("first trip, "+name, peers, times, moved)
}

func (l *lab) raceWarm(node *sshNode, peers []peer, name, tree string, goal float64) []bar {
	peers = slices.DeleteFunc(slices.Clone(peers), func(p peer) bool { return p.warm == nil })
	moved, contestants := make([]int64, len(peers)), make([]func() time.Duration, len(peers))
	for i, p := range peers {
		contestants[i] = roundTrip(tree, func() time.Duration {
			node.traffic()
			took := p.warm(tree)
			moved[i] = node.traffic()
			return took
		})
	}
	l.run(l.dir, "sync")
	times := medians(l.rounds, append(contestants, l.command(tree, "git", "status"))...)
	l.versus("warm trip, "+name, times[0], times[len(peers)], "`git status`", goal)
	return l.against("warm trip, "+name, peers, times, moved)
}

// against adds a row for each peer but the first, which is ferry.
func (l *lab) against(measure string, peers []peer, times []time.Duration, moved []int64) (bars []bar) {
	cell := func(i int) string {
		if moved[i] < 1000 {
			return ms(times[i])
		}
		return ms(times[i]) + ", " + size(moved[i])
	}
	for i, p := range peers {
		bars = append(bars, bar{p.name, times[i]})
		if i == 0 {
			continue
		}
		name := p.name
		if p.detail != "" && strings.HasPrefix(measure, "first") {
			name += ", " + p.detail
		}
		r := ratio(times[0], times[i])
		goal, met := goalAgainst(p, measure, r)
		l.row(measure, cell(0), cell(i)+": "+name, fmt.Sprintf("%.2f×", r), goal, met)
	}
	return bars
}

// goalAgainst returns the goal, if there is one, for ferry's time as the multiple r of a peer's.
func goalAgainst(p peer, measure string, r float64) (goal string, met bool) {
	const smallWarmTrip = "warm trip, 100 files"
	switch {
	case p.name == gitPipeline && measure == smallWarmTrip:
		return "at most 0.65×", r <= 0.65
	case p.name == mutagenName && measure == smallWarmTrip, p.name == tarZstd && !strings.HasSuffix(measure, "100 files"):
		return "under 1×", r < 1
	}
	return "", false
}
