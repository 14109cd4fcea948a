package fleet

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/state"
)

const (
	// patience is how long a probe may lag behind the first that answered.
	patience = 1500 * time.Millisecond
	// A node that was silent within silentMemory gets only impatience.
	impatience   = 100 * time.Millisecond
	silentMemory = time.Minute
	// wakeLimit bounds a node that has answered but is still being set up.
	wakeLimit = 2 * time.Minute
)

var errSlow = errors.New("it did not answer in time")

// A silence is one probe's wait for its answer.
type silence struct {
	stamp  string
	cancel context.CancelCauseFunc
	alive  atomic.Bool
}

func newSilence(ctx context.Context, stateDir string, node config.Node) (context.Context, *silence) {
	s := &silence{stamp: filepath.Join(stateDir, "ssh", "silent-"+state.Key(node.Name, node.SSH))}
	ctx, s.cancel = context.WithCancelCause(ctx)
	return ctx, s
}

func (s *silence) broken() { s.alive.Store(true) }

func (s *silence) recent() bool {
	info, err := os.Stat(s.stamp)
	return err == nil && time.Since(info.ModTime()) < silentMemory
}

// limit starts the clock, given how long the first answer took: on a slow link
// or a busy machine, all are slow.
func (s *silence) limit(first time.Duration) {
	wait := max(patience, 2*first)
	if s.recent() {
		wait = max(impatience, first)
	}
	time.AfterFunc(wait, func() {
		if !s.alive.Load() {
			s.cancel(errSlow)
		}
	})
	time.AfterFunc(wakeLimit, func() { s.cancel(errSlow) })
}

// end remembers the outcome. The memory is not renewed, so that once a minute
// the node gets a full chance.
func (s *silence) end(err error) {
	if s.cancel(nil); err == nil {
		_ = os.Remove(s.stamp)
	} else if errors.Is(err, errSlow) && !s.recent() {
		_ = os.WriteFile(s.stamp, []byte{'\n'}, 0o600)
	}
}
