package watch

import (
	"context"
	"errors"
	"time"

	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/wire"
)

// persistence is how long a watch tries to reach its node again.
const persistence = 15 * time.Minute

// persist has rounds on one connection after another. The first must succeed at once.
func (w *watcher) persist(ctx context.Context) error {
	err := w.connect(ctx, ctx)
	var tried, wait time.Duration
	for w.known != nil && errors.Is(err, wire.ErrLost) && tried < persistence {
		if wait > 0 && w.ready {
			w.ready = false
			w.call.Notice("the connection was lost; edits wait on both sides, and ferry keeps trying")
		}
		sleep(ctx, wait)
		if ctx.Err() != nil {
			return w.connectForLastRound(ctx)
		}
		// The time is counted, not read from the clock, so that a laptop that slept all night does not give up.
		wait = min(2*wait+100*time.Millisecond, 3*time.Second)
		tried += wait
		rounds := w.rounds
		if err = w.connect(ctx, ctx); w.rounds > rounds {
			tried = 0
			wait = 0
		} else if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return w.connectForLastRound(ctx)
		}
	}
	return err
}

func (w *watcher) connectForLastRound(stopped context.Context) error {
	dialing, cancel := context.WithTimeoutCause(context.WithoutCancel(stopped), 10*time.Second, wire.ErrLost)
	defer cancel()
	return w.connect(dialing, stopped)
}

// connect has rounds on a new connection until that breaks, the sandbox ends, or ctx does.
func (w *watcher) connect(dialing, ctx context.Context) error {
	conn, err := follow.DialWatch(dialing, w.call, w.run)
	if err != nil {
		return err
	}
	w.node = newConnection(conn)
	defer conn.Close()
	// A round that has begun is seen through.
	work := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		if w.node.isEnding() {
			return errors.Join(w.lastRounds(work), link.ErrOver)
		}
		if err := w.round(work, false); err != nil && ctx.Err() != nil && w.rounds > 0 {
			return wire.ErrLost // a terminal's Ctrl-C reaches git too, so the last round starts afresh
		} else if err != nil {
			return err
		}
		if err := w.rest(ctx); err != nil {
			return err
		}
	}
	return w.lastRounds(work)
}

// lastRounds trusts no event. A second round sends what the first has merged.
func (w *watcher) lastRounds(ctx context.Context) error {
	for range 3 {
		if err := w.round(ctx, true); err != nil || w.retry.IsZero() || w.node.isEnding() {
			return err
		}
	}
	return nil
}

// rest waits for the next round. Events that keep coming and lead to nothing, as those of a build do, make it wait longer.
func (w *watcher) rest(ctx context.Context) error {
	const echoes, step, longest = 4, 20 * time.Millisecond, 400 * time.Millisecond
	w.fruitless++
	sleep(ctx, min(time.Duration(w.fruitless-echoes)*step, longest))
	began := time.Now()
	err := w.awaitWork(ctx)
	if time.Since(began) > longest/2 {
		w.fruitless = 0
	}
	return err
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// awaitWork returns when a round is worth its while, or ctx has ended.
func (w *watcher) awaitWork(ctx context.Context) error {
	for {
		due := w.retry
		for _, p := range w.pairs {
			if next := p.events.NextWhole(); w.pause == "" && (due.IsZero() || next.Before(due)) {
				due = next
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-w.node.Done():
			return wire.ErrLost
		case <-w.node.hints:
			w.node.stale = true
			return nil
		case <-time.After(time.Until(due)):
			return nil
		case <-w.bell:
			w.bell.AwaitQuiet()
		}
		for _, p := range w.pairs {
			if p.isStale() && w.pause == "" {
				return nil
			}
		}
	}
}
