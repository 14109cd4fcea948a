package ferry

import (
	"context"
	"sync"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/runs"
)

// keepTunnels is openTunnels under a Keeper. A second follower serves them until
// the run ends, and f none, so that what goes through them outlasts f.
func (f *follower) keepTunnels(keeper *egress.Keeper) (end func(), err error) {
	id := f.run.ID
	if !keeper.Claim(id) {
		return func() {}, nil
	}
	ctx, cancel := context.WithCancel(keeper.Lifetime)
	kept := &follower{call: f.withoutPhases(), run: f.run}
	closeTunnels, err := kept.serveTunnels(ctx)
	if err != nil {
		cancel()
		keeper.Release(id)
		return nil, err
	}
	ended := make(chan struct{})
	release := func() {
		cancel()
		closeTunnels()
		keeper.Release(id)
		close(ended)
	}
	var handOver sync.Once
	f.tunnels.handOver = func() {
		handOver.Do(func() {
			// f goes on changing its record.
			kept.run = &runs.Run{Record: runs.Record{ID: id, Node: f.run.Node}}
			view := link.NewView(false, false)
			view.Background = true
			kept.connect(Streams{}, view)
			go func() {
				defer release()
				_ = kept.attach(ctx) // the next call on the run tries again
			}()
		})
	}
	if f.run.State != "" {
		f.tunnels.handOver()
	}
	return func() {
		handOver.Do(release)
		// The next run may want the same ports at once.
		if f.link.Ending != nil && !f.run.IsSession() {
			cancel()
			<-ended
		}
	}, nil
}

// withoutPhases returns k for work beside its own, of which only notices are news.
func (k *call) withoutPhases() *call {
	aside, client := *k, *k.client
	if aside.client = &client; client.Notify != nil {
		client.Notify = func(event Event) {
			if event.Notice != "" {
				k.client.Notify(event)
			}
		}
	}
	return &aside
}
