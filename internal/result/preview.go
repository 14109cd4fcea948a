package result

import (
	"context"
	"errors"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// A Previewer says what a run's result would list, from a node's glance at its trees. It stores nothing, and needs no
// lock on the run. It keeps the manifests that it has read, and is not safe for concurrent use.
type Previewer struct {
	Home      *runs.Home
	manifests map[tree.Key]tree.Manifest
}

// Changes returns what the glance lists for tree i of run, as changes to the checkout's files. Their ids are not to be looked up.
func (p *Previewer) Changes(ctx context.Context, run *runs.Run, i int, glance protocol.TreeGlance) ([]tree.Change, error) {
	record := &run.Trees[i]
	if glance.Against != record.Sent.Files && (record.Pending.Root == "" || glance.Against != record.Pending.Files) {
		return nil, errors.New("the changes are based on files that home never sent")
	}
	patch, err := tree.ParsePatch(string(glance.Changes), protocol.MaxChanges)
	if err != nil {
		return nil, err
	}
	if len(patch)+len(record.Earlier) == 0 && glance.Against == record.Base.Files {
		return nil, nil
	}
	against, err := p.manifest(ctx, record, glance.Against)
	if err != nil {
		return nil, err
	}
	var changes []tree.Change
	for _, e := range patch {
		if err := tree.CheckPath(e.Path); err != nil {
			return nil, err
		}
		if old := against.Find(e.Path); !old.Same(e.Version) && old.Flags&protocol.OneWay == 0 {
			changes = append(changes, tree.Change{Path: e.Path, Old: old, New: e.Version})
		}
	}
	before, err := p.before(ctx, run, i, glance.Against)
	if err != nil {
		return nil, err
	}
	if glance.More > 0 && len(before) > 0 && (len(patch) == 0 || before[len(before)-1].Path > patch[len(patch)-1].Path) {
		return nil, errors.New("the changes that are not listed may take back earlier ones")
	}
	return compose(before, changes), nil
}

// before returns the changes, sorted by path, that lead from what the run and the checkout have in common to the manifest
// that the node compares with. They are those of the run that it went on from, or else what CatchUp would find.
func (p *Previewer) before(ctx context.Context, run *runs.Run, i int, against tree.Key) ([]tree.Change, error) {
	record := &run.Trees[i]
	if !run.BaseMoves() && len(record.Earlier) > 0 {
		return record.Earlier[0].Changes, nil
	}
	baseKey := record.Base.Files
	if record.Pending.Root != "" && against == record.Pending.Files {
		baseKey = against
	}
	base, err := p.manifest(ctx, record, baseKey)
	if err != nil {
		return nil, err
	}
	sent, err := p.manifest(ctx, record, against)
	if err != nil {
		return nil, err
	}
	var back []tree.Change
	for path, version := range (&Result{home: p.Home, run: run}).landedVersions(&Tree{record: record, index: i}) {
		back = append(back, tree.Change{Path: path, Old: version, New: base.Find(path)})
	}
	return compose(back, tree.Diff(base, sent)), nil
}

func (p *Previewer) manifest(ctx context.Context, record *runs.Tree, key tree.Key) (tree.Manifest, error) {
	if known, ok := p.manifests[key]; ok {
		return known, nil
	}
	store, err := p.Home.OpenSnapshotStore(ctx, record.Base.Vault, record.Base.Hash)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	manifest, err := store.Manifests.Get(key)
	if err != nil {
		return nil, err
	}
	const mostKept = 16
	if p.manifests == nil || len(p.manifests) == mostKept {
		p.manifests = map[tree.Key]tree.Manifest{}
	}
	p.manifests[key] = manifest
	return manifest, nil
}
