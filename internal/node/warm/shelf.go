// Package warm keeps what runs have built, so that a new workspace can start from it.
//
// A seed is a copy of a workspace's caches, dependency folders and build folders, as a run left them. It never changes, and
// no sandbox can write to it. [Judge] says who may start from it. Each store has a shelf of them:
//
//	warm/seeds/ID/note       the Seed; the folder's time is its last use
//	warm/seeds/ID/stat-N     the stat cache of tree N, which has each file's content and time
//	warm/layers/ID           the copy of one folder; several seeds and workspaces may use it
//
// Whoever makes or reads a seed holds the shelf's lock shared, and Trim holds it exclusively. A seed's own
// lock is held exclusively until it is complete. One that is unlocked and not complete never will be, so
// a kill at any point leaves only what Trim removes.
package warm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/node/clone"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A Shelf has the seeds of one store.
type Shelf struct{ storeDir string }

// ShelfOf returns the shelf of the store in a folder. It may not exist yet.
func ShelfOf(storeDir string) Shelf { return Shelf{storeDir} }

func (s Shelf) dir() string { return filepath.Join(s.storeDir, "warm") }

// SeedDir is the folder of a seed. Whoever holds its lock may discard it.
func (s Shelf) SeedDir(id string) string { return filepath.Join(s.dir(), "seeds", id) }

// LayerDir is the folder of a layer.
func (s Shelf) LayerDir(id string) string { return filepath.Join(s.dir(), "layers", id) }

func (s Shelf) notePath(id string) string { return filepath.Join(s.SeedDir(id), "note") }

func (s Shelf) cachePath(id string, index int) string {
	return filepath.Join(s.SeedDir(id), fmt.Sprint("stat-", index))
}

// NewID returns a name for a seed or a layer.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// A Seed describes what one workspace held at one time. One whose Lineage is barred has no
// Folders, and only serves to tell a later run why it is cold.
type Seed struct {
	ID      string
	Setting Setting
	Lineage Lineage
	// Trees has the names of the workspace's trees, in order.
	Trees   []string
	Folders []Folder

	Made     time.Time
	Complete bool
	// Boot is the boot that wrote it. No other can rely on it, unless it is Synced.
	Boot   string
	Synced bool
}

// A Folder is one that flows from a workspace to another.
type Folder struct {
	// Path leads to it from the workspace's own folder.
	Path string
	Kind Kind
	// Links are the symlinks beside a LentLayer, by their names.
	Links map[string]string

	// Layer and Size are set in a complete Seed.
	Layer string
	Size  clone.Size
}

// A Kind says what a Folder is. Its values are stored.
type Kind int

// The kinds of folder.
const (
	// Cache is in the private home.
	Cache Kind = iota
	// LentLayer has what commands wrote over a lent cache or dependency folder.
	LentLayer
	// Portable is in a tree, and works wherever that tree is.
	Portable
	// Placed is in a tree, and may record that tree's path.
	Placed
)

// InTree reports whether a folder of the kind lies in a tree.
func (k Kind) InTree() bool { return k >= Portable }

// Seeds lists the seeds that are complete or are being made, newest first.
func (s Shelf) Seeds() (seeds []Seed) {
	for _, id := range state.Names(s.SeedDir("")) {
		// The lock is looked at first, since a seed may become complete at any time.
		making := state.Busy(s.SeedDir(id))
		if seed, err := state.Load[Seed](s.notePath(id)); err == nil && seed.ID == id && (seed.Complete || making) {
			seeds = append(seeds, seed)
		}
	}
	slices.SortFunc(seeds, func(a, b Seed) int { return b.Made.Compare(a.Made) })
	return seeds
}

// Used returns when a seed was last made or started from.
func (s Shelf) Used(id string) time.Time {
	info, err := os.Stat(s.SeedDir(id))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Await returns when nothing is making the seed, if there is one.
func (s Shelf) Await(ctx context.Context, id string) error {
	for pause := time.Millisecond; id != "" && state.Busy(s.SeedDir(id)); pause = min(2*pause, 10*time.Millisecond) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
	return nil
}

// ErrGone is the error for a seed that was removed, or was never finished.
var ErrGone = errors.New("the seed is gone")

// Open waits until a seed is complete, and keeps its layers on the shelf until the lock is released.
func (s Shelf) Open(ctx context.Context, id string) (Seed, *state.Lock, error) {
	if err := s.Await(ctx, id); err != nil {
		return Seed{}, nil, err
	}
	lock, err := state.Acquire(ctx, s.dir(), state.Shared)
	if err != nil {
		return Seed{}, nil, err
	}
	seed, err := state.Load[Seed](s.notePath(id))
	if err != nil || !seed.Complete {
		lock.Release()
		return Seed{}, nil, ErrGone
	}
	_ = os.Chtimes(s.SeedDir(id), time.Time{}, time.Now()) // at worst it expires early
	return seed, lock, nil
}

// StatCache returns the stat cache of a seed's tree, which is empty if it cannot be read.
func (s Shelf) StatCache(id string, index int) *tree.Item {
	return tree.LoadCache(s.cachePath(id, index))
}

// Inquire returns what home must be asked, if lineages are to be judged.
func Inquire(lineages ...Lineage) (inquiry protocol.Inquiry) {
	for _, l := range lineages {
		inquiry.Pending = append(inquiry.Pending, l.Pending...)
		inquiry.Kept = append(inquiry.Kept, l.Kept...)
	}
	slices.Sort(inquiry.Pending)
	slices.Sort(inquiry.Kept)
	return protocol.Inquiry{Pending: slices.Compact(inquiry.Pending), Kept: slices.Compact(inquiry.Kept)}
}

// Choose returns the seeds that heir may start from, best first. One whose trees have the names
// in trees comes before a newer one. If there is none, the verdict is that on the newest.
func Choose(seeds []Seed, heir Heir, trees []string) (allowed []Seed, refusal Verdict) {
	var others []Seed
	for _, seed := range seeds {
		switch verdict := Judge(seed, heir); {
		case verdict.Reason == Allowed && slices.Equal(seed.Trees, trees):
			allowed = append(allowed, seed)
		case verdict.Reason == Allowed:
			others = append(others, seed)
		// What was built in a sandbox of the same kind says more.
		case refusal.Reason == Allowed, refusal.Reason == OtherSandbox:
			refusal = verdict
		}
	}
	if allowed = append(allowed, others...); len(allowed) > 0 {
		return allowed, Verdict{}
	}
	return nil, refusal
}
