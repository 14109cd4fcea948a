package fleet

import (
	"math"

	"github.com/ferry/ferry/internal/protocol"
)

// warmth is how much it counts that a node has the repository: less than one run.
const warmth = 0.5

// A standing is what is known of a node that could take a run.
type standing struct {
	protocol.Status
	maxRuns int
	// ahead is how many more recent runs it has had than the node with the fewest.
	ahead int
	// luck breaks ties, and is too small to do more.
	luck float64
}

func (s standing) full() bool { return s.GPUsTaken || s.maxRuns > 0 && s.Running >= s.maxRuns }

// score is lower for a better node. Runs in flight count beside the load,
// which takes a minute to show them.
func (s standing) score() float64 {
	score := max(s.Load, 0)/float64(max(s.CPUs, 1)) + float64(s.Running) + s.luck
	// At most less than warmth, so that one run after another stays on a warm node.
	score += min(0.1*float64(s.ahead), 0.4)
	if s.HasStore {
		score -= warmth
	}
	return score
}

// choose returns the best node, or -1 if all are full, and the limit to claim a
// place with. The node refuses the claim if others have meanwhile taken so many
// places that it is no longer the best. That keeps a burst of runs even, though
// they all saw the same idle nodes, with no lock between them.
func choose(nodes []standing) (best, limit int) {
	best = -1
	runnerUp := math.Inf(1)
	for i, node := range nodes {
		switch {
		case node.full():
		case best < 0:
			best = i
		case node.score() < nodes[best].score():
			runnerUp = nodes[best].score()
			best = i
		default:
			runnerUp = min(runnerUp, node.score())
		}
	}
	if best < 0 {
		return -1, 0
	}
	limit = nodes[best].maxRuns
	if lead := runnerUp - nodes[best].score(); lead < 1e6 {
		if even := nodes[best].Running + 1 + int(lead); limit == 0 || even < limit {
			limit = even
		}
	}
	return best, limit
}
