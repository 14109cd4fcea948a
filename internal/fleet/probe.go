package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
)

const (
	// lagLimit is how long a probe may lag behind the first that answered.
	lagLimit = 1500 * time.Millisecond
	// A node that was too slow within slowMemory gets only shortLagLimit.
	shortLagLimit = 100 * time.Millisecond
	slowMemory    = time.Minute
	// setUpLimit bounds a node that has answered but is still being set up.
	setUpLimit = 2 * time.Minute
)

var errSlow = errors.New("it did not answer in time")

// A candidate is a node that has answered a probe, with the stream still open.
type candidate struct {
	standing
	node config.Node
	conn *transport.Conn
}

// probe asks all nodes at once. Once one has answered, those that have shown no
// sign of life get only a little longer, so that a dead one costs little.
func (p *Placer) probe(ctx context.Context, group []config.Node) (candidates []candidate) {
	request := protocol.Request{Probe: &protocol.Probe{Program: p.Start.Program, NeedsGPUs: p.Start.Sandbox.GPUs}}
	if len(p.Start.Stores) > 0 {
		request.Probe.Store = &p.Start.Stores[0]
	}
	type answer struct {
		candidate
		err error
	}
	answers := make(chan answer)
	started := time.Now()
	timers := make([]*probeTimer, len(group))
	for i, node := range group {
		ctx, timer := newProbeTimer(ctx, p.Dialer.StateDir, node)
		timers[i] = timer
		go func() {
			conn, reply, err := p.Dialer.For(node).Dial(ctx, request, timer.markAlive)
			if err == nil && reply.Status == nil {
				conn.Close()
				err = transport.ErrNoStatus
			}
			found := answer{candidate{node: node, conn: conn}, err}
			timer.end(err)
			if err == nil {
				found.standing = standing{Status: *reply.Status, maxRuns: node.MaxRuns, luck: rand.Float64() / 100}
			}
			answers <- found
		}()
	}
	for range group {
		found := <-answers
		if errors.Is(found.err, errSlow) {
			continue // it may yet be needed, if the others fail
		} else if found.err != nil {
			p.PassOver(found.node, found.err)
			continue
		}
		candidates = append(candidates, found.candidate)
		if len(candidates) == 1 {
			for _, timer := range timers {
				timer.limit(time.Since(started))
			}
		}
	}
	return candidates
}

// A probeTimer cancels one probe that lags too far behind the others.
type probeTimer struct {
	// stamp is the file whose time says when the node was last too slow.
	stamp  string
	cancel context.CancelCauseFunc
	alive  atomic.Bool
}

func newProbeTimer(ctx context.Context, stateDir string, node config.Node) (context.Context, *probeTimer) {
	t := &probeTimer{stamp: filepath.Join(stateDir, "ssh", "silent-"+state.Key(node.Name, node.Destination()))}
	ctx, t.cancel = context.WithCancelCause(ctx)
	return ctx, t
}

// markAlive spares a node that has answered, and is being set up.
func (t *probeTimer) markAlive() { t.alive.Store(true) }

func (t *probeTimer) wasSlowLately() bool {
	info, err := os.Stat(t.stamp)
	return err == nil && time.Since(info.ModTime()) < slowMemory
}

// limit starts the clock, given how long the first answer took: on a slow link
// or a busy machine, all are slow.
func (t *probeTimer) limit(first time.Duration) {
	wait := max(lagLimit, 2*first)
	if t.wasSlowLately() {
		wait = max(shortLagLimit, first)
	}
	time.AfterFunc(wait, func() {
		if !t.alive.Load() {
			t.cancel(errSlow)
		}
	})
	time.AfterFunc(setUpLimit, func() { t.cancel(errSlow) })
}

// end remembers the outcome. The memory is not renewed, so that once a minute
// the node gets a full chance.
func (t *probeTimer) end(err error) {
	t.cancel(nil)
	if err == nil {
		_ = os.Remove(t.stamp)
	} else if errors.Is(err, errSlow) && !t.wasSlowLately() {
		_ = os.WriteFile(t.stamp, []byte{'\n'}, 0o600)
	}
}
