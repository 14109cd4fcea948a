//go:build linux

package supervisor

import (
	"io"
	"time"

	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/protocol"
)

// GlancePatience is how long a supervisor waits for a scan before it answers with what it knows.
const GlancePatience = time.Second

// answerProbe says how the run is doing. It does not count as a use of a session.
func (r *run) answerProbe(stream io.ReadWriter, probe *protocol.Probe) {
	var status protocol.Status
	if probe.Glance != nil {
		status.Glances = []protocol.Glance{r.glance(*probe.Glance)}
	}
	if probe.Peek != nil {
		status.Peek = new(r.peek(*probe.Peek))
	}
	_ = job.Reply(stream, protocol.Reply{Status: &status}) // the relay may have given up
}

// peek shows a run's own command, whatever else has been started in its sandbox. A session has none.
func (r *run) peek(asked protocol.PeekRequest) protocol.Peek {
	id, console := "", r.main
	if r.main.HasStarted() && r.live.isSession() {
		if latestID, latest := r.jobs.Latest(); latest != nil {
			id = latestID
			console = latest
		}
	}
	if id != asked.Job {
		asked.Offsets = [2]int64{}
	}
	peek := console.Peek(asked)
	peek.Job = id
	return peek
}

// glance has all that the relay cannot read in the run's folder.
func (r *run) glance(asked protocol.GlanceRequest) protocol.Glance {
	glance := protocol.Glance{Run: r.folder.ID()}
	if !r.main.HasStarted() {
		return glance
	}
	differences := r.counter.changes(asked.Counting, GlancePatience)
	for _, found := range differences {
		glance.Trees = append(glance.Trees, protocol.NewTreeGlance(found.Against, found.Changes, asked.ListBytes/len(differences)))
	}
	glance.Reports.Network = r.live.gateway.Report()
	glance.Reports.Usage = r.live.Meter().Usage()
	glance.Activity = r.activity()
	return glance
}
