package result

import (
	"context"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// NewSeries returns a locked run that stands for all that a watch of r's run will land. It is on record, as landed and with no change yet.
func (r *Result) NewSeries(ctx context.Context) (*runs.Run, *state.Lock, error) {
	series, lock, err := r.newWatchRun(ctx)
	if err != nil {
		return nil, nil, err
	}
	err = series.Apply(runs.LandingEnded{Whole: true})
	if err == nil {
		err = r.putOnRecord(series, make([]runs.Result, len(r.Trees)))
	}
	if err != nil {
		series.Abandon()
		lock.Release()
		return nil, nil, err
	}
	return series, lock, nil
}

func (r *Result) newWatchRun(ctx context.Context) (*runs.Run, *state.Lock, error) {
	run, lock, err := r.home.NewPull(ctx, r.run)
	if err != nil {
		return nil, nil, err
	}
	run.Command = []string{"ferry", "watch", r.run.Ref()}
	run.Session.Watch = true
	run.Workspace = r.run.Workspace // which an undo keeps later runs out of
	return run, lock, run.Apply(runs.Received{HasWork: true, At: time.Now()})
}

func (r *Result) putOnRecord(run *runs.Run, results []runs.Result) error {
	if err := run.SaveResults(results); err != nil {
		return err
	}
	if err := run.Save(); err != nil {
		return err
	}
	return r.home.EnlistAside(run)
}

// AddToSeries adds changes that LandEach has written to the result of series, which the caller has locked, and saves it.
// That result has each file's last version, and leads there from the file with the user's edits alone. It keeps no other content.
func (r *Result) AddToSeries(series *runs.Run, written Incoming) error {
	results, err := series.Results()
	if err != nil {
		return err
	}
	t := r.Trees[written.Tree]
	objects, err := object.OpenStore(series.ObjectsDir(t.index), t.base.Hash)
	if err != nil {
		return err
	}
	defer objects.Close()
	batch := objects.NewBatch()
	defer batch.Discard()
	byPath, content := map[string]tree.Change{}, object.Sources{objects, written.Objects, t.base}
	for _, c := range results[t.index].Changes {
		byPath[c.Path] = c
	}
	for _, c := range written.Changes {
		if earlier, known := byPath[c.Path]; known {
			if c.Old, err = withoutEarlier(earlier, c.Old, content, batch); err != nil {
				return err
			}
		}
		byPath[c.Path] = c
		if err := copySides(batch, c, written.Objects, t.snapshotStore.Blobs); err != nil {
			return err
		}
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	changes := sortedChanges(byPath)
	results[t.index].Changes = changes
	series.Trees[t.index].Base = t.record.Base
	series.Trees[t.index].Sent = t.record.Base
	series.Trees[t.index].Baseline = t.record.Base
	series.NoteLanding()
	if err := series.SaveResults(results); err != nil {
		return err
	}
	if err := series.Save(); err != nil {
		return err
	}
	return KeepOnly(objects, changes)
}

// withoutEarlier returns the version now with an earlier change taken out of it, as the series' landing record has it.
func withoutEarlier(earlier tree.Change, now tree.Version, content object.Source, batch *object.Batch) (tree.Version, error) {
	if now.Same(earlier.New) {
		return earlier.Old, nil
	}
	if !now.Mode.IsFile() || !earlier.New.Mode.IsFile() || earlier.Old.Mode == object.Symlink {
		return now, nil
	}
	var texts [3][]byte
	for i, version := range []tree.Version{earlier.Old, earlier.New, now} {
		if !version.Exists() {
			continue
		}
		_, text, err := object.ReadAll(content, version.ID, landing.MaxMergeSize)
		if err != nil {
			return now, nil //nolint:nilerr // the earlier change then counts as the user's
		}
		texts[i] = text
	}
	text, ok := landing.Without(texts[0], texts[1], texts[2])
	switch {
	case !ok:
		return now, nil
	case len(text) == 0 && !earlier.Old.Exists():
		return tree.Version{}, nil
	}
	id, err := batch.AddBlob(text)
	return tree.Version{Mode: now.Mode, ID: id, Size: int64(len(text))}, err
}

// copySides adds to batch each side of a change that one of stores has. Any other is in the user's repository.
func copySides(batch *object.Batch, c tree.Change, stores ...*object.Store) error {
	for _, id := range []object.ID{c.Old.ID, c.New.ID} {
		if i := slices.IndexFunc(stores, func(s *object.Store) bool { return s.Has(id) }); i >= 0 {
			if err := batch.Link(stores[i], id); err != nil {
				return err
			}
		}
	}
	return nil
}

// KeepOnly cuts a store that the caller alone writes to down to the content of changes.
func KeepOnly(objects *object.Store, changes []tree.Change) error {
	defer objects.CloseRetired()
	needed := map[object.ID]bool{}
	for _, c := range changes {
		needed[c.Old.ID] = true
		needed[c.New.ID] = true
	}
	if err := objects.Prune(func(id object.ID) bool { return needed[id] }); err != nil {
		return err
	}
	return objects.Compact()
}
