package warm

import (
	"context"

	"github.com/ferry/ferry/internal/state"
)

// Hold keeps every layer on the shelf until the lock is released, also one that no seed and no workspace names yet.
func (s Shelf) Hold(ctx context.Context) (*state.Lock, error) {
	return state.Acquire(ctx, s.dir(), state.Shared)
}
