package steer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// Keep is the life of a run's companion. It hands the run renewed logins, serves its ports, and tells the user of its
// events. It returns when the run has ended or is gone from the state folder, and at
// once if there is nothing to keep or another process is at it. It never changes the run's record.
func Keep(ctx context.Context, c *call.Call, run *runs.Run) error {
	if !follow.NeedsCompanion(run) {
		return nil
	}
	lock, err := follow.TryLock(run.Path(follow.CompanionLock))
	if errors.Is(err, state.ErrBusy) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Release()

	onRecord, forgotten := context.WithCancel(ctx)
	defer forgotten()
	live, ended := context.WithCancel(onRecord)
	defer ended()
	go watchRecord(onRecord, c, run, ended, forgotten)

	teller := newTeller(onRecord, c, run)
	var ending *protocol.Ending
	if run.State == runs.Running {
		var watching sync.WaitGroup
		watching.Go(func() { teller.watch(live) })
		ending = follow.Accompany(live, c, run)
		ended()
		watching.Wait()
	}
	if onRecord.Err() == nil {
		teller.tellEnd(ending)
	}
	return nil
}

// watchRecord calls ended when the run's result has come home, and forgotten when
// the run is dropped or the state folder deleted. No connection need be up for either.
func watchRecord(ctx context.Context, c *call.Call, run *runs.Run, ended, forgotten func()) {
	const looksPerRead = 10
	ticks := time.NewTicker(follow.LookEvery)
	defer ticks.Stop()
	for look := 1; ; look++ {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
		if !state.Exists(run.Path("record")) {
			forgotten()
		} else if look%looksPerRead == 0 {
			if now := reread(c, run); now != nil && now.State != runs.Running {
				ended()
			}
		}
	}
}

// reread returns the run as its record has it now, or nil if that cannot be read.
func reread(c *call.Call, run *runs.Run) *runs.Run {
	if !state.Exists(run.Path("record")) {
		return nil
	}
	now, err := c.Home.Find(run.ID, "")
	if err != nil {
		return nil
	}
	return now
}
