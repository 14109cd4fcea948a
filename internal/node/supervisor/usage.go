//go:build linux

package supervisor

import (
	"slices"

	"github.com/ferry/ferry/internal/activity"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
)

// watchMeter stops the run when its meter says so, and keeps the figures on disk in case the supervisor dies.
// The function that it returns ends that, and returns the last figures. The sandbox must be closed by then.
func (r *run) watchMeter() (end func() runfolder.Tokens) {
	meter := r.live.Meter()
	ending, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for {
			select {
			case <-ending:
				return
			case <-meter.Changed():
			}
			sofar := runfolder.Tokens{Usage: meter.Usage(), Stop: meter.Stop()}
			if sofar.Usage != nil {
				sofar.Usage.Partial = true // more may be used before the next save
			}
			r.folder.SaveTokens(sofar)
			if sofar.Stop != "" && !r.main.IsHalted() {
				r.main.Stop()
			}
		}
	}()
	return func() runfolder.Tokens {
		close(ending)
		<-ended
		last := runfolder.Tokens{Usage: meter.Usage(), Stop: meter.Stop()}
		r.folder.SaveTokens(last)
		return last
	}
}

// activity says what a session's commands are doing, or a run's own command. Beside that, only an agent that waits counts.
func (r *run) activity() protocol.Activity {
	own, others := r.main.Activity(), r.jobs.Activity()
	switch {
	case r.live.isSession():
		return activity.Combine(append(own, others...))
	case slices.Contains(others, activity.Verdict{Activity: protocol.Waiting, OfAgent: true}):
		return protocol.Waiting
	case len(own) == 0:
		return ""
	}
	return own[0].Activity
}
