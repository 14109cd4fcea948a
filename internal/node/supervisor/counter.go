//go:build linux

package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/node/supervisor/transfer"
	"github.com/ferry/ferry/internal/protocol"
)

// A counter finds a sandbox's changes for those who glance at it. It does nothing until it is asked,
// and however many ask, one scan runs at a time. The zero value knows no changes until it is opened.
type counter struct {
	mu sync.Mutex
	// scan and shut are set by open.
	scan func() ([]transfer.Difference, error)
	// shut makes a scan under way give up soon, and lets no other begin.
	shut context.CancelFunc
	// found is the outcome of the last scan, which is recent until stale.
	found []transfer.Difference
	stale time.Time
	// running is closed when the scan under way ends, and next when the one after it does. Either may be nil.
	running, next chan struct{}
}

// open lets scan run, whenever it can take turn.
func (c *counter) open(turn sync.Locker, scan func(context.Context) ([]transfer.Difference, error)) {
	ctx, cancel := context.WithCancel(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shut = cancel
	c.scan = func() ([]transfer.Difference, error) {
		turn.Lock()
		defer turn.Unlock()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return scan(ctx)
	}
}

// changes returns nil if they are not known within patience. A slow scan goes on, for those who ask later.
func (c *counter) changes(counting protocol.Counting, patience time.Duration) []transfer.Difference {
	if counting == protocol.CountNothing {
		return nil
	}
	if scanned := c.order(counting); scanned != nil {
		select {
		case <-scanned:
		case <-time.After(patience):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// The last scan stands in for a slow one, unless it is so old that it would mislead.
	const oldest = 10 * time.Second
	if time.Since(c.stale) > oldest {
		return nil
	}
	return c.found
}

// order returns a channel that is closed when a scan has found what counting asks for, or nil if there is none to wait for.
func (c *counter) order(counting protocol.Counting) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.scan == nil || counting == protocol.CountRecent && time.Now().Before(c.stale):
		return nil
	case c.running == nil:
		c.running = make(chan struct{})
		go c.work(c.scan)
		return c.running
	case counting == protocol.CountRecent:
		return c.running
	case c.next == nil:
		c.next = make(chan struct{})
	}
	return c.next
}

// work scans until nobody waits for another scan.
func (c *counter) work(scan func() ([]transfer.Difference, error)) {
	// Clients that keep asking get a twentieth of the time at most.
	const restPerScan, longestRest = 20, 10 * time.Second
	for more := true; more; {
		began := time.Now()
		found, _ := scan() // after an error the changes are not known
		c.mu.Lock()
		c.found = found
		c.stale = time.Now().Add(min(restPerScan*time.Since(began), longestRest))
		close(c.running)
		c.running = c.next
		c.next = nil
		more = c.running != nil
		c.mu.Unlock()
	}
}
