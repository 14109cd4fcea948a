//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/disk"
)

func init() {
	register(suite{name: "trips", title: "The goals for a trip, over SSH", rank: 5, measure: tripGoals})
}

// tripGoals is the part of besidePeers that has goals, and takes a fraction of its time.
func tripGoals(l *lab) {
	node := l.startNode()
	all := l.sshPeers(node)
	ferryAnd := func(names ...string) []peer {
		others := slices.DeleteFunc(slices.Clone(all), func(p peer) bool { return !slices.Contains(names, p.name) })
		return append([]peer{l.ferryPeer(node)}, others...)
	}
	few, peers := l.generated(100), ferryAnd(gitPipeline, mutagenName)
	for _, p := range peers {
		p.first(few)
	}
	l.raceWarm(node, peers, "100 files", few, 0)
	l.countSyncs(few)

	goroot := l.goroot()
	l.raceFirst(node, ferryAnd(tarZstd), "GOROOT", goroot, l.contentsOf(goroot))
	l.raceWarm(node, ferryAnd(), "GOROOT", goroot, 2.5)
	l.trip(l.linux(), "true")
	l.raceWarm(node, ferryAnd(), "Linux", l.linux(), 2)
}

// countSyncs makes warm trips through the library, since only a process itself can tell on Linux which of its syncs
// would be full ones on macOS. It reports the most that any trip made, which includes one that merges packs.
func (l *lab) countSyncs(tree string) {
	for name, value := range map[string]string{"FERRY_HOME": l.path("counted"), "FERRY_CONFIG": os.DevNull, "FERRY_NODE": l.ferryNode} {
		defer os.Setenv(name, os.Getenv(name)) //nolint:errcheck // it cannot fail if the next line does not
		must(os.Setenv(name, value))
	}
	var counts [disk.Flushed + 1]atomic.Int64
	defer disk.Observe(func(_ int, strength disk.Strength) { counts[strength].Add(1) })()
	trip := roundTrip(tree, func() time.Duration {
		_, err := ferry.Run(l.lifetime, tree, ferry.Options{Command: []string{"sh", "-ec", warmScript}})
		must(err)
		return 0
	})
	var full, barriers []int64
	for range 20 {
		trip()
		full = append(full, counts[disk.Flushed].Swap(0))
		barriers = append(barriers, counts[disk.Ordered].Swap(0))
	}
	most := slices.Max(full[1:]) // the first trip is not warm
	l.row("warm trip, 100 files: full syncs at home", strconv.FormatInt(most, 10), "",
		fmt.Sprintf("with %d to %d barriers", slices.Min(barriers[1:]), slices.Max(barriers[1:])), "at most 4", most <= 4)
}
