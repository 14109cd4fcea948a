package fleet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// A line is the runs from this home that wait for the same nodes. Each holds a
// lock on a ticket named by when it came, and only the first asks the nodes.
type line struct {
	dir    string
	ticket string
	lock   *state.Lock
	// join takes the ticket, once. A run that fails to still waits, only not in order.
	join func()
}

// newLine tells lines apart by what their runs need too, such as a program, since not all nodes may have it.
func newLine(stateDir string, nodes []config.Node, needs string, waiting func()) *line {
	names := []string{needs}
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	l := &line{
		dir:    filepath.Join(stateDir, "lines", state.Key(names...)),
		ticket: fmt.Sprintf("%020d-%d", time.Now().UnixNano(), os.Getpid()),
	}
	l.join = sync.OnceFunc(func() {
		l.lock, _ = state.Acquire(context.Background(), filepath.Join(l.dir, l.ticket), state.Exclusive)
		waiting()
	})
	return l
}

func (l *line) leave() {
	if l.lock != nil {
		_ = os.Remove(filepath.Join(l.dir, l.ticket))
		l.lock.Release()
	}
}

// anyoneAhead also removes the tickets of processes that have died.
func (l *line) anyoneAhead() bool {
	for _, ticket := range state.Names(l.dir) {
		if ticket >= l.ticket {
			break
		}
		if state.Busy(filepath.Join(l.dir, ticket)) {
			return true
		}
		_ = os.Remove(filepath.Join(l.dir, ticket))
	}
	return false
}

func (l *line) awaitTurn(ctx context.Context) error {
	for l.anyoneAhead() {
		if err := l.stand(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

type deadlineKey struct{}

// WaitUntil returns a context under which a run gives up its wait for a place at
// deadline. Unlike a context's own deadline, it cuts no transfer and stops no command.
func WaitUntil(ctx context.Context, deadline time.Time) context.Context {
	return context.WithValue(ctx, deadlineKey{}, deadline)
}

// stand waits in line for d at most.
func (l *line) stand(ctx context.Context, d time.Duration) error {
	if deadline, limited := ctx.Value(deadlineKey{}).(time.Time); limited {
		d = min(d, time.Until(deadline))
		if d <= 0 {
			return fault.New(fault.NoNode, "every node is full, and no place came free in time; the command was not started").
				WithHint("try again when a run has ended")
		}
	}
	l.join()
	return pause(ctx, d)
}
