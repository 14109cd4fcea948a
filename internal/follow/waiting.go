package follow

import (
	"context"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// A run's set-up and its check may keep a caller waiting for minutes. The functions in this file say so.

// ExplainSetUp tells the user if the run is still setting up a second from now, unless stop is called first.
func ExplainSetUp(ctx context.Context, c *call.Call, run *runs.Run) (stop func()) {
	if run.Surroundings.Setup == "" || run.IsSession() {
		return func() {}
	}
	return soon(ctx, func(ctx context.Context) {
		if list, err := Jobs(ctx, c, run, protocol.JobSignal{}); err == nil && list.SettingUp {
			c.Notice("waiting for the set-up of run %[1]s; `ferry logs -f %[1]s` shows its output", run.ID)
		}
	})
}

// FetchEnded is Fetch for a run whose command is known to have ended.
func FetchEnded(ctx context.Context, c *call.Call, run *runs.Run) error {
	if run.Surroundings.HasCheck {
		// Fetch reads the record anew.
		asked := &runs.Run{Record: runs.Record{ID: run.ID, Node: run.Node}}
		stop := soon(ctx, func(ctx context.Context) {
			if ended, err := HasEnded(ctx, c, asked); err == nil && !ended {
				c.Notice("the command of run %s has ended; waiting for its check", asked.ID)
			}
		})
		defer stop()
	}
	return Fetch(ctx, c, run)
}

// soon calls work after a second. stop calls that off, and returns when work is not running.
func soon(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-time.After(time.Second):
			work(ctx)
		case <-ctx.Done():
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
