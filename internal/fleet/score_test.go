package fleet

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/ferry/ferry/internal/protocol"
)

func TestTheBestNodeIsChosen(t *testing.T) {
	type status = protocol.Status
	for name, c := range map[string]struct {
		nodes       []standing
		best, limit int
	}{
		"load counts per core":       {[]standing{{Status: status{Load: 2, CPUs: 2}}, {Status: status{Load: 8, CPUs: 64}}}, 1, 1},
		"a run counts before load":   {[]standing{{Status: status{Running: 1}}, {Status: status{Load: 0.5}}}, 1, 1},
		"the repository tips a tie":  {[]standing{{}, {Status: status{HasStore: true}, luck: 0.009}}, 1, 1},
		"but does not outweigh runs": {[]standing{{}, {Status: status{HasStore: true, Running: 1}}}, 0, 1},
		"recent runs tip a tie":      {[]standing{{ahead: 1}, {luck: 0.009}}, 1, 1},
		"but not against warmth":     {[]standing{{}, {Status: status{HasStore: true}, ahead: 50}}, 1, 1},
		"luck breaks a tie":          {[]standing{{luck: 0.005}, {luck: 0.001}}, 1, 1},
		"a lead raises the limit":    {[]standing{{Status: status{Running: 1}}, {Status: status{Running: 5}}}, 0, 6},
		"max_runs caps the limit":    {[]standing{{maxRuns: 2}, {Status: status{Running: 5}}}, 0, 2},
		"a full node is left out":    {[]standing{{Status: status{Running: 1}, maxRuns: 1}, {Status: status{Running: 9}}}, 1, 0},
		"all are full":               {[]standing{{Status: status{Running: 3}, maxRuns: 2}}, -1, 0},
		"there are none":             {nil, -1, 0},
	} {
		if best, limit := choose(c.nodes); best != c.best || limit != c.limit {
			t.Errorf("%s: node %d with limit %d, want %d with %d", name, best, limit, c.best, c.limit)
		}
	}
}

func TestABurstThatSawIdleNodesSpreadsEvenlyInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var taken [3]int
		views := make([][]standing, 30)
		for i := range views {
			for node := range taken {
				luck := rapid.Float64Range(0, 0.01).Draw(t, "luck")
				views[i] = append(views[i], standing{Status: protocol.Status{HasStore: node == 0}, luck: luck})
			}
		}
		for len(views) > 0 {
			i := rapid.IntRange(0, len(views)-1).Draw(t, "run")
			if best, limit := choose(views[i]); taken[best] >= limit {
				views[i][best].Running = taken[best]
			} else {
				taken[best]++
				views = append(views[:i], views[i+1:]...)
			}
		}
		if max(taken[0], taken[1], taken[2]) > 11 {
			t.Fatalf("the nodes took %v", taken)
		}
	})
}
