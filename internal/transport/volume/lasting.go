package volume

import (
	"context"
	"io"
	"slices"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/protocol"
)

// The container of a run with a tracked tree stays when it stops, until home has the run's result. If it was killed, the node
// reads that tree through whichever process of home's follows the run. With none, it leaves the capture to the next.

// serveLasting lets the node copy folders out of a run's container. stop is nil if the run has no container that lasts.
func (c *container) serveLasting(v *engine.Volume, run string) (stop func()) {
	name := engine.Lasting(c.env.StateDir, run)
	if name == "" {
		return nil
	}
	// If there is no relay when the node needs one, it says so.
	stop, _ = startRelay(v, engine.LastingRelay(run), func(requests io.Reader, answer io.Writer) {
		v.ServeCopies(context.Background(), name, requests, answer)
	})
	return stop
}

// Release removes the run's container, if that lasts.
func (c *container) Release(ctx context.Context, run string) error {
	if engine.Lasting(c.env.StateDir, run) == "" {
		return nil
	}
	v, err := c.open(ctx)
	if err != nil {
		return err
	}
	return v.RemoveLasting(ctx, run)
}

// endedAndUnwanted is Ended, but for the runs whose containers last. It removes those of the runs that home is done with.
func (c *container) endedAndUnwanted(ctx context.Context, v *engine.Volume, done protocol.Collect, runs []string) ([]string, error) {
	ended, err := c.Ended(ctx, runs)
	for _, run := range ended {
		if err == nil && (slices.Contains(done.Settled, run) || slices.Contains(done.Dropped, run)) {
			err = v.RemoveLasting(ctx, run)
		}
	}
	return slices.DeleteFunc(ended, func(run string) bool { return engine.Lasting(c.env.StateDir, run) != "" }), err
}
