package runs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A Run is a Record and the folder that it lives in.
type Run struct {
	Record
	// Applied has, for each tree, the changes that a landing in this process has
	// landed, or that an undo has taken back. It is nil if there was neither.
	Applied [][]tree.Change
	// Lapsed has, by tree, the paths that such a landing has passed over, though their change is no longer to be seen.
	Lapsed map[int][]string

	dir     string
	damaged bool
	// dropped has the results that Drop has removed, so that its caller can say what they were.
	dropped []Result
}

// NewRun returns a run with a new id. Nothing is stored until Save.
func (h *Home) NewRun() *Run {
	id := make([]byte, 6)
	_, _ = rand.Read(id)
	return h.run(hex.EncodeToString(id))
}

// Adopt is NewRun with all but the id and the timings taken from record.
func (h *Home) Adopt(record Record) *Run {
	r := h.NewRun()
	record.ID = r.ID
	record.Timings = r.Timings
	r.Record = record
	r.migrateNotes()
	return r
}

func (h *Home) run(id string) *Run {
	return &Run{Record: Record{ID: id, Timings: map[string]time.Duration{}}, dir: filepath.Join(h.Dir, "runs", id)}
}

// Path returns the path of a file in the run's folder.
func (r *Run) Path(name string) string { return filepath.Join(r.dir, name) }

// ObjectsDir is the folder of the content of tree i's result.
func (r *Run) ObjectsDir(i int) string { return r.Path(fmt.Sprint("objects-", i)) }

// RestoredDir is the folder of those files of tree i's result whose masked secrets have been put back.
func (r *Run) RestoredDir(i int) string { return r.Path(fmt.Sprint("restored-", i)) }

// AttachmentPath is where a file that came home beside the trees lies.
func (r *Run) AttachmentPath(name string) string { return r.Path("attachment-" + name) }

// LandingDir is the folder of what undo needs for tree i.
func (r *Run) LandingDir(i int) string { return r.Path(fmt.Sprint("landing-", i)) }

// Create stores a new run, and makes it its checkout's last unless it is a visit.
func (h *Home) Create(r *Run) error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	h.identifyAll(r)
	needed := []string{filepath.Dir(r.dir)}
	for _, t := range r.Trees {
		if packs := filepath.Join(h.storeDir(t.Sent.Vault), "blobs", "pack"); state.Exists(packs) {
			needed = append(needed, packs)
		}
	}
	if err := state.SaveAfter(r.Path("record"), &r.Record, needed...); err != nil || r.Visit {
		return err
	}
	return h.MakeLast(r)
}

// Enlist completes the first Save of a run: it makes the run's folder durable, and the run its checkout's last.
func (h *Home) Enlist(r *Run) error {
	if err := h.EnlistAside(r); err != nil {
		return err
	}
	return h.MakeLast(r)
}

// EnlistAside is Enlist for a run that is not to become the last.
func (h *Home) EnlistAside(r *Run) error { return state.SyncDir(filepath.Dir(r.dir)) }

// MakeLast makes a run the one that verbs act on in its checkout when none is named.
func (h *Home) MakeLast(r *Run) error {
	checkout := h.Checkout(r.Dir)
	if err := checkout.Create(); err != nil {
		return err
	}
	return state.Write(checkout.Path("last"), []byte(r.ID), state.Disposable)
}

// Save stores the record. After Create, the caller must hold the run's lock.
func (r *Run) Save() error { return state.Save(r.Path("record"), &r.Record, state.Durable) }

// Lock waits for the sole right to change the run, and reads its record anew.
func (r *Run) Lock(ctx context.Context) (*state.Lock, error) {
	lock, err := r.lock(ctx)
	if err != nil || !r.isPast() || r.State == Unchanged { // no event leads on from Unchanged
		return lock, err
	}
	if err := r.unindex(ctx); err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

// lock is Lock that leaves the index alone.
func (r *Run) lock(ctx context.Context) (*state.Lock, error) {
	lock, err := state.Acquire(ctx, r.dir, state.Exclusive)
	if err != nil {
		return nil, err
	}
	if err := r.load(); err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

func (r *Run) load() error {
	record, err := state.Load[Record](r.Path("record"))
	if errors.Is(err, os.ErrNotExist) {
		return fault.New(fault.Usage, "run %s has been dropped", r.ID).WithKind(fault.NoRun).WithHint("`ferry ls` lists the runs")
	} else if _, unread := errors.AsType[*os.PathError](err); unread {
		return err
	} else if err != nil {
		r.damaged = true
		return fault.New(fault.Transfer, "%w", err).
			WithKind(fault.Damaged).
			WithHint("give the run up with `ferry drop --force %s`; until then `ferry gc` keeps every snapshot", r.ID)
	}
	r.Record = record
	if r.Timings == nil {
		r.Timings = map[string]time.Duration{}
	}
	return r.noteKilledLanding()
}

// noteKilledLanding brings the record up to date if a landing or undo was killed after its files were in place.
func (r *Run) noteKilledLanding() error {
	if r.Intent == noIntent || r.CountLanded() == r.LandedBefore || r.CheckLanded() != nil {
		return nil //nolint:nilerr // the verbs that write report what CheckLanded has found
	}
	r.NoteLanding()
	return r.Apply(Recovered{HasCommits: slices.ContainsFunc(r.Trees, func(t Tree) bool { return len(t.Commits) > 0 })})
}

// LandedPaths lists the changes to tree i that stand applied, also for a run
// that has been dropped.
func (r *Run) LandedPaths(i int) []string {
	if dropped, err := state.Load[tombstone](r.Path("dropped")); err == nil && i < len(dropped.Landed) {
		return dropped.Landed[i]
	}
	paths, _ := landing.Landed(r.LandingDir(i))
	return paths
}

// CheckLanded returns an error if what stands applied cannot be told.
func (r *Run) CheckLanded() error {
	for i, t := range r.Trees {
		_, err := landing.Landed(r.LandingDir(i))
		if err == nil && t.Stands && !landing.HasRecord(r.LandingDir(i)) {
			err = fmt.Errorf("the landing record in %s is gone", r.LandingDir(i))
		}
		if err != nil {
			return fault.New(fault.Transfer, "what run %s has written here cannot be told: %w; nothing was written", r.ID, err).
				WithKind(fault.Damaged).
				WithHint("`ferry diff %s` prints its edits, which `git apply -R` takes back; "+
					"the files that it replaced are in %s/saved-*.tar, unless they had 4 MiB or more",
					r.ID, r.LandingDir(i))
		}
	}
	return nil
}

// CountLanded counts the changes that stand applied.
func (r *Run) CountLanded() (count int) {
	for i := range r.Trees {
		count += len(r.LandedPaths(i))
	}
	return count
}

// SaveResults stores what came back, durably.
func (r *Run) SaveResults(results []Result) error {
	return state.Save(r.Path("result"), &results, state.Durable)
}

// SaveReceived stores the record of a run whose result has just arrived, and with it the results and the folders of their content.
// After a crash the record says that the result is here only if all of it is.
func (r *Run) SaveReceived(results []Result, folders []string) error {
	needed := append(folders, r.dir)
	if r.State == Held {
		path := r.Path("result")
		// No record refers to new results, so they can wait for the record's sync. Those that replace others cannot.
		durability := state.Disposable
		if state.Exists(path) {
			durability = state.Durable
		}
		if err := state.Save(path, &results, durability); err != nil {
			return err
		}
		needed = append(needed, path)
	}
	return state.SaveAfter(r.Path("record"), &r.Record, needed...)
}

// Results returns what came back, one for each tree.
func (r *Run) Results() ([]Result, error) {
	if !r.Collected || r.State == Unchanged {
		return make([]Result, len(r.Trees)), nil
	}
	if r.dropped != nil {
		return r.dropped, nil
	}
	results, err := state.Load[[]Result](r.Path("result"))
	if _, unread := errors.AsType[*os.PathError](err); err != nil && !unread || errors.Is(err, os.ErrNotExist) {
		err = fault.New(fault.Transfer, "%w", err).WithKind(fault.Damaged).WithHint("give the run up with `ferry drop --force %s`", r.ID)
	}
	for _, result := range results {
		protocol.MigrateNotes(result.Notes, protocol.NotCaptured)
	}
	return results, err
}

// Damaged reports whether the run's record or result is of no use.
func (r *Run) Damaged() bool {
	_, err := r.Results()
	return r.damaged || err != nil
}

// A tombstone is what outlives a run: for later runs that went on from it, and
// to tell its node that the result is not wanted.
type tombstone struct {
	// Node has no name if the record was damaged.
	Node   config.Node
	Landed [][]string
}

// DropDamaged locks and deletes a run without reading its record.
func (r *Run) DropDamaged(ctx context.Context) error {
	lock, err := state.Acquire(ctx, r.dir, state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	return r.Drop()
}

// Drop deletes a run that the caller has locked.
func (r *Run) Drop() error {
	r.dropped, _ = r.Results()          // a damaged one is dropped too
	_ = r.unindex(context.Background()) // an entry that stays is only counted
	return r.drop()
}

func (r *Run) drop() error {
	dropped := tombstone{Node: r.Node}
	// Where the record is damaged, only the folders tell how many trees there are.
	for i := 0; i < len(r.Trees) || state.Exists(r.ObjectsDir(i)); i++ {
		dropped.Landed = append(dropped.Landed, r.WholePaths(i))
	}
	// The record goes even if the tombstone cannot be written, since a drop is how a full disk is freed.
	saveErr := state.Save(r.Path("dropped"), &dropped, state.Durable)
	removeErr := os.Remove(r.Path("record"))
	err := cmp.Or(saveErr, removeErr)
	for _, name := range state.Names(r.dir) {
		if err == nil && name != "dropped" {
			err = os.RemoveAll(r.Path(name))
		}
	}
	return err
}
