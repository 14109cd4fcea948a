package ferry

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/sandbox"
)

// maxAttempts bounds the processes and connections of one call.
const maxAttempts = 256

// Attempts runs the command n times side by side from one snapshot, across the
// nodes that options.On allows, and holds every result. Each attempt has its
// number, from 1, in FERRY_ATTEMPT and in its Events. None gets input; output,
// which may be nil, says where each one's goes. Signals reach them all, and closing Leave leaves them all.
//
// An error means that none was started. Otherwise there are n Results, each
// with its own Error: one attempt's failure does not stop the others.
func (c *Client) Attempts(ctx context.Context, n int, options Options, output func(attempt int) (stdout, stderr io.Writer)) ([]*Result, error) {
	if err := checkAttempts(n, options); err != nil {
		return nil, publicError(err)
	}
	options.Hold, options.Streams = new(true), Streams{Signals: options.Signals, Leave: options.Leave}
	return do(ctx, c, func(k *call) ([]*Result, error) {
		lead := newTrip(options)
		defer lead.close()
		if err := lead.takeForAll(ctx, k, options); err != nil {
			return nil, err
		}
		signals, stop := broadcast(options.Signals, n)
		defer stop()
		results := make([]*Result, n)
		var running sync.WaitGroup
		for i := range results {
			streams := Streams{Signals: signals[i], Leave: options.Leave}
			if output != nil {
				streams.Stdout, streams.Stderr = output(i + 1)
			}
			t, underWay := lead.attempt(i+1, streams), make(chan struct{})
			t.started = sync.OnceFunc(func() { close(underWay) })
			running.Go(func() {
				defer t.started()
				defer t.close()
				results[i], _ = conclude(t.run, t.travel(ctx, func(context.Context) error { return nil }))
				t.notify(Event{Phase: Done, Result: results[i]})
			})
			// What the first brings to a node, the others need not send there.
			if i == 0 {
				<-underWay
			}
		}
		running.Wait()
		return results, nil
	})
}

func checkAttempts(n int, options Options) error {
	switch {
	case sandbox.Inside():
		return cannotInPlace("-n")
	case n < 1 || n > maxAttempts:
		return fault.New(fault.Usage, "-n takes 1 to %d attempts, not %d", maxAttempts, n).WithHint("give a number in that range; for more, start several batches")
	case options.Branch != "":
		return fault.New(fault.Usage, "-n holds every result, so --branch has none to take").WithHint("put the best on a branch later: ferry apply RUN --branch NAME")
	}
	return checkCommand(options.Command)
}

func (t *trip) takeForAll(ctx context.Context, k *call, options Options) error {
	if err := t.plan(ctx, k, options); err != nil {
		return err
	}
	take, err := t.ready(ctx)
	if err != nil {
		return err
	}
	for _, port := range t.run.Tunnels.Publish {
		if port.Local != 0 {
			return fault.New(fault.Usage, "attempts cannot share port %d of this machine", port.Local).WithHint("-p 0:%d gives each a free one", port.Port)
		}
	}
	ctx, stop := t.untilSignal(ctx)
	defer stop()
	defer t.time("snapshot")()
	return take(ctx)
}

// attempt returns a trip of its own with the cargo of t, which is taken.
func (t *trip) attempt(number int, streams Streams) *trip {
	k, s := *t.call, *t.settings
	k.attempt, s.Streams = number, streams
	one := &trip{follower: follower{call: &k, run: k.home.Adopt(t.run.Record), spareTime: t.spareTime}, settings: &s, cargo: t.cargo, placer: t.placer}
	one.placer.Selection = t.placer.Clone()
	if one.run.Attempt = number; one.run.Name != "" {
		one.run.Name += fmt.Sprint("-", number)
	}
	one.connect(streams, link.NewView(true, true))
	maps.Copy(one.timings, t.timings)
	return one
}

// broadcast passes each signal on to n listeners, until stop is called.
func broadcast(from <-chan os.Signal, n int) (to []chan os.Signal, stop func()) {
	for range n {
		to = append(to, make(chan os.Signal, 8))
	}
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case signal := <-from:
				for _, listener := range to {
					select {
					case listener <- signal:
					default: // it has ended
					}
				}
			}
		}
	}()
	return to, func() { close(done) }
}
