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
