package warm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/state"
)

// How many seeds stay. Of those that serve the same heirs, the older ones are for when a run is undone.
const (
	maxSeeds        = 24
	maxAlikeKept    = 2
	maxAlikePending = 8
)

// worthKeeping returns those of seeds, which has the newest first, that newer ones do not replace.
func worthKeeping(seeds []Seed) (staying []Seed) {
	var kept []string
	for _, seed := range seeds {
		kept = append(kept, seed.Lineage.Kept...)
	}
	alike := map[string]int{}
	for _, seed := range seeds {
		isPending := slices.ContainsFunc(seed.Lineage.Pending, func(run string) bool { return !slices.Contains(kept, run) })
		key := fmt.Sprint(seed.Setting, seed.Lineage.Rights, seed.Lineage.Bar, seed.Trees)
		most := maxAlikeKept
		switch {
		case len(staying) >= maxSeeds, alike[key] >= maxAlikeKept:
			continue
		case isPending:
			key += " pending"
			most = maxAlikePending
		}
		if alike[key]++; alike[key] <= most {
			staying = append(staying, seed)
		}
	}
	return staying
}

// Trim removes the seeds that newer ones replace or that unwanted picks, if that is set, and then the
// layers that no seed and no workspace uses. It does nothing while the shelf is in use.
func (s Shelf) Trim(unwanted func(Seed) bool) error {
	lock, err := state.TryLock(s.dir(), state.Exclusive)
	if err != nil {
		return nil //nolint:nilerr // there is no shelf, or whoever has it trims it next
	}
	seeds := s.Seeds()
	if unwanted != nil {
		seeds = slices.DeleteFunc(seeds, unwanted)
	}
	var wanted []string
	for _, seed := range worthKeeping(seeds) {
		wanted = append(wanted, seed.ID)
		for _, folder := range seed.Folders {
			wanted = append(wanted, folder.Layer)
		}
	}
	wanted = append(wanted, s.layersInUse()...)
	// No layer may go while a seed that names it stays.
	trash, err := moveToTrash(s.SeedDir(""), wanted)
	if err == nil {
		var layers []string
		layers, err = moveToTrash(s.LayerDir(""), wanted)
		if len(layers) > 0 && err == nil {
			err = state.SyncDir(s.SeedDir(""))
		}
		trash = append(trash, layers...)
	}
	lock.Release()
	if err != nil {
		return err
	}
	for _, path := range trash {
		err = errors.Join(err, state.RemoveAll(path))
	}
	return err
}

// moveToTrash renames all in dir that is not wanted, and returns the new paths.
func moveToTrash(dir string, wanted []string) (trash []string, err error) {
	for _, name := range state.Names(dir) {
		path := filepath.Join(dir, name)
		switch {
		case slices.Contains(wanted, name):
		case strings.HasSuffix(name, state.TrashSuffix):
			trash = append(trash, path)
		default:
			if err := os.Rename(path, path+state.TrashSuffix); err != nil {
				return nil, err
			}
			trash = append(trash, path+state.TrashSuffix)
		}
	}
	return trash, nil
}

// layersInUse lists the layers that the store's workspaces lie over.
func (s Shelf) layersInUse() (layers []string) {
	pools := store.Pools(s.storeDir)
	for _, pool := range state.Names(pools) {
		for _, name := range state.Names(filepath.Join(pools, pool)) {
			bases, _ := LoadBases(filepath.Join(pools, pool, name)) // no run uses a workspace whose list is damaged
			for _, base := range bases {
				layers = append(layers, base.Layer)
			}
		}
	}
	return layers
}

// Usage returns the bytes that the shelf takes.
func (s Shelf) Usage() int64 { return state.Usage(s.dir()) }
