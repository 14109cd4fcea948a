package ferry

import (
	"math"

	"github.com/ferry/ferry/internal/protocol"
)

// preparePod sets t.placer.Start.Pod. The agent and the network are prepared by then.
func (t *trip) preparePod() {
	t.placer.Start.Pod = protocol.Pod{Closed: !t.reachesOut(), Advisory: t.network.advisory, Seconds: int64(math.Ceil(t.Timeout.Seconds()))}
}
