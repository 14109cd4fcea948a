//go:build linux

package node

import (
	"github.com/ferry/ferry/internal/node/warm"
	"github.com/ferry/ferry/internal/node/workspace"
)

// seeds removes those of a store that have expired or that a reboot has made unreliable, and lets the budget have the others.
// It comes after the store's workspaces, since a layer stays while one of those lies over it.
func (c *collector) seeds(storeDir string, unwanted bool) {
	shelf := warm.ShelfOf(storeDir)
	boot := workspace.Boot()
	c.errs = append(c.errs, shelf.Trim(func(seed warm.Seed) bool {
		return unwanted || c.expired(shelf.Used(seed.ID)) || !seed.Synced && seed.Boot != boot
	}))
	for _, seed := range shelf.Seeds() {
		c.spare = append(c.spare, spare{dir: shelf.SeedDir(seed.ID), used: shelf.Used(seed.ID), store: storeDir})
	}
}

// freeLayers removes the layers that only what has just been discarded was using, and returns their bytes.
func (c *collector) freeLayers(discarded spare) int64 {
	if discarded.store == "" {
		return 0
	}
	shelf := warm.ShelfOf(discarded.store)
	before := shelf.Usage()
	c.errs = append(c.errs, shelf.Trim(nil))
	return before - shelf.Usage()
}
