package source

import (
	"context"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// findings are what the search of a repository's history means for one extent of it.
type findings struct {
	// Secrets are the blobs in the extent that stay home whole.
	Secrets []runs.Secret
	// Outside are such blobs of commits that do not travel. Their copies stay home too.
	Outside []runs.Secret
	// Tainted are the objects in the extent that travel masked.
	Tainted []tainted
	// Published says that a remote has some of the history, and Unpushed then lists, in order, the paths that the rest changes.
	Published bool
	Unpushed  []string
	// Recent lists the extent's newest commits, and its tips.
	Recent []object.ID
}

// tainted is an object with secrets in it, under one of its names.
type tainted struct {
	Path     string // as in a suspect
	ID       object.ID
	Standing secret.Standing
	Finds    []secret.Find
}

// searchHistory sets memo's Findings. Nothing is read if the history and the known values are as they were.
func (r *repo) searchHistory(ctx context.Context) error {
	digest := r.t.ledger.Known().Digest
	key := state.Key(r.memo.HistoryKey, digest)
	if r.foreign || key == r.memo.FindingsKey {
		return nil
	}
	if r.search == nil || r.search.digest != digest {
		err := r.memo.History.Extent.within(ctx, r.Runner, r.t.snapshotStore.Dir,
			func(runner git.Runner, commits []git.Commit) (err error) {
				r.search, err = r.planSearch(ctx, runner, commits, digest)
				return err
			})
		if err != nil {
			return err
		}
	}
	if err := r.search.run(ctx); err != nil {
		return err
	}
	found, err := r.search.findings(ctx)
	if err != nil {
		return err
	}
	r.search = nil
	r.memo.Findings = found
	r.memo.FindingsKey = key
	r.memoChanged[memoHistory] = true
	return nil
}

func (s *search) findings(ctx context.Context) (found findings, err error) {
	found.Published = !s.nonePushed
	if found.Published {
		changed := func(d git.Difference) { found.Unpushed = append(found.Unpushed, d.Path) }
		found.Published = s.Novel(ctx, slices.Collect(maps.Keys(s.unpushed)), changed) == nil
		slices.Sort(found.Unpushed)
		found.Unpushed = slices.Compact(found.Unpushed)
	}
	found.Recent = s.recent
	hits := slices.Clone(s.Hits)
	for _, unread := range s.Unread {
		// A partial clone may fetch this blob at any moment, and it would then be sent without having been
		// searched.
		if unread.Path != "" && s.t.Rules.Suspect(s.path+unread.Path) {
			ruling := secret.Ruling{Verdict: secret.Verdict{Rule: unreadable(object.ErrMissing), Named: true}}
			hits = append(hits, hit{Path: unread.Path, ID: unread.ID, Commits: unread.Commits, Local: ruling, Pushed: ruling})
		}
	}
	hits = slices.DeleteFunc(hits, func(h hit) bool { return isClear(s.rulingNow(h)) })
	inExtent, err := s.inExtent(ctx, hits)
	for i, h := range hits {
		ruling := s.rulingNow(h)
		whole := runs.Secret{Path: h.Path, ID: h.ID, Rule: describe(ruling.Verdict)}
		switch {
		case ruling.Rule != "" && inExtent[i]:
			found.Secrets = append(found.Secrets, whole)
		case ruling.Rule != "":
			found.Outside = append(found.Outside, whole)
		case inExtent[i] && s.isUnpushed(h):
			found.Tainted = append(found.Tainted, tainted{h.Path, h.ID, secret.Committed, ruling.Finds})
		case inExtent[i]:
			found.Tainted = append(found.Tainted, tainted{h.Path, h.ID, secret.Pushed, ruling.Finds})
		}
	}
	return found, err
}

// inExtent reports for each hit whether it travels. One whose commits do not may still be in a tree on the boundary.
func (s *search) inExtent(ctx context.Context, hits []hit) ([]bool, error) {
	extent := s.memo.History.Extent
	tips := setOf(extent.Tips)
	inside := make([]bool, len(hits))
	doubtful := map[version]int{}
	var paths []string
	for i, h := range hits {
		inside[i] = tips[h.ID] || slices.ContainsFunc(h.Commits, func(id object.ID) bool { return s.travels[id] })
		if !inside[i] && h.Path != "" {
			doubtful[version{h.Path, h.ID}] = i
			paths = append(paths, h.Path)
		}
	}
	if len(paths) == 0 {
		return inside, nil
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	for _, commit := range extent.Boundary {
		entries, err := s.ListPaths(ctx, commit, paths)
		if err != nil {
			return inside, err
		}
		for _, e := range entries {
			if i, ok := doubtful[version{e.Path, e.ID}]; ok {
				inside[i] = true
			}
		}
	}
	return inside, nil
}

// isPushed reports whether a remote has the committed version of a tracked file.
func (f *file) isPushed() bool {
	found := &f.repo.memo.Findings
	_, isUnpushed := slices.BinarySearch(found.Unpushed, f.entry.Path)
	return found.Published && !isUnpushed
}

// rulingOn says how a committed blob travels, under whichever name.
func (r *repo) rulingOn(id object.ID) secret.Ruling {
	if slices.ContainsFunc(r.secrets, func(found runs.Secret) bool { return found.ID == id }) {
		return secret.Ruling{Verdict: secret.Verdict{Rule: "withheld"}}
	}
	if masked := r.masks[id]; masked != nil {
		return secret.Ruling{Finds: masked.finds}
	}
	return secret.Ruling{}
}
