package runs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// The index spares a listing the records of runs that are over. It is only a cache, and can hide no run that needs its user:
//
//   - It has only past runs, and the record of every run that it lacks is read. So a trip never writes it.
//   - Whoever locks a past run takes that out of the index, durably, before the record can change.
//   - A run is added only while it is not locked, and its record is the one that was read.
//   - Clean-up does not consult it.
//
// An earlier ferry changes records without knowing of it, so it is compared with them again after indexLife.
type index struct {
	Checked time.Time
	Runs    []Summary
}

const indexLife = 10 * time.Minute

// A Summary is what it takes to choose a run without reading its record. Its times are in Unix nanoseconds, or zero.
type Summary struct {
	ID, Name, Dir string
	// Ended is when the run started, if it has no end. Saved is the time of its record's file.
	Started, Ended, Landed, Saved int64
	// Stands says that changes stand applied, and LeftOut that the result has work which did not land.
	Stands, LeftOut bool
	// Dropped says that only the run's tombstone is left.
	Dropped bool
}

// isPast reports whether a run is over, with nothing that waits for its user or for a recovery.
func (r *Run) isPast() bool {
	isOver := r.State == Landed || r.State == Unchanged || r.State == Failed
	return isOver && !r.IsOut() && !r.damaged && !r.LandingDue && r.Intent == noIntent
}

func nanoseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// outline is a Summary less what only further files can tell.
func (l onFile) outline() Summary {
	r := l.run
	started := nanoseconds(r.Started)
	return Summary{
		ID: r.ID, Name: r.Name, Dir: r.Dir,
		Started: started, Ended: cmp.Or(nanoseconds(r.Ended), started), Saved: l.file.ModTime().UnixNano(),
	}
}

func (l onFile) summary() Summary {
	s, r := l.outline(), l.run
	s.Landed = nanoseconds(r.landedAt())
	s.Stands = slices.ContainsFunc(r.Trees, func(t Tree) bool { return t.Stands })
	mayHaveLeftOut := slices.ContainsFunc(r.Trees, func(t Tree) bool { return len(t.LeftOut) > 0 }) ||
		state.Exists(r.AttachmentPath(protocol.KeptArchive))
	s.LeftOut = r.State == Landed && mayHaveLeftOut && r.keepsLeftOut()
	return s
}

func indexDir(homeDir string) string  { return filepath.Join(homeDir, "index") }
func indexFile(homeDir string) string { return filepath.Join(indexDir(homeDir), "runs") }

// readIndex returns an empty index for one that is missing or damaged.
func readIndex(homeDir string) index {
	stored, _ := state.Load[index](indexFile(homeDir))
	return stored
}

// isCurrent reports whether the run's record is the one that was summed up.
func (h *Home) isCurrent(s Summary) bool {
	file, err := os.Lstat(filepath.Join(h.Dir, "runs", s.ID, "record"))
	if s.Dropped {
		return errors.Is(err, fs.ErrNotExist)
	}
	return err == nil && file.ModTime().UnixNano() == s.Saved
}

// writeIndex stores kept, less what has been taken out since it was read, with those of added that are still true.
func (h *Home) writeIndex(kept index, added []Summary) {
	if os.MkdirAll(indexDir(h.Dir), 0o700) != nil {
		return
	}
	lock, err := state.TryLock(indexDir(h.Dir), state.Exclusive)
	if err != nil {
		return // a later listing does it
	}
	defer lock.Release()
	stored := map[Summary]bool{}
	for _, s := range readIndex(h.Dir).Runs {
		stored[s] = true
	}
	kept.Runs = slices.DeleteFunc(slices.Clone(kept.Runs), func(s Summary) bool { return !stored[s] })
	for _, s := range added {
		if !state.Busy(h.run(s.ID).dir) && h.isCurrent(s) {
			kept.Runs = append(kept.Runs, s)
		}
	}
	_ = state.Save(indexFile(h.Dir), &kept, state.Disposable) // only speed depends on it
}

// unindex takes a run that the caller has locked out of the index.
func (r *Run) unindex(ctx context.Context) error {
	homeDir := filepath.Dir(filepath.Dir(r.dir))
	if !state.Exists(indexDir(homeDir)) {
		return nil
	}
	lock, err := state.Acquire(ctx, indexDir(homeDir), state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	stored, err := state.Load[index](indexFile(homeDir))
	if err == nil {
		count := len(stored.Runs)
		stored.Runs = slices.DeleteFunc(stored.Runs, func(s Summary) bool { return s.ID == r.ID })
		if len(stored.Runs) == count || state.Save(indexFile(homeDir), &stored, state.Durable) == nil {
			return nil
		}
	}
	// The index is unreadable, or the disk is full.
	if err := os.RemoveAll(indexFile(homeDir)); err != nil {
		return err
	}
	return state.SyncDir(indexDir(homeDir))
}
