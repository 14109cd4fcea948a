package egress

import (
	"context"
	"sync"
)

// A Keeper is for a process at home that outlives its calls, as an MCP server does.
// It has each run's tunnels served once, on a connection that no call's end cuts.
type Keeper struct {
	// Lifetime ends them all.
	Lifetime context.Context
	kept     sync.Map
}

type keeperKey struct{}

// WithKeeper returns a context whose calls leave their tunnels to keeper.
func WithKeeper(ctx context.Context, keeper *Keeper) context.Context {
	return context.WithValue(ctx, keeperKey{}, keeper)
}

// KeeperOf returns nil for a call that serves its tunnels itself.
func KeeperOf(ctx context.Context) *Keeper {
	keeper, _ := ctx.Value(keeperKey{}).(*Keeper)
	return keeper
}

// Claim reports whether the caller is the one to serve run, which it is until Release.
func (k *Keeper) Claim(run string) bool {
	_, taken := k.kept.LoadOrStore(run, true)
	return !taken
}

// Release lets the next call on run serve it.
func (k *Keeper) Release(run string) { k.kept.Delete(run) }
