package source

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A masked file does not match the id of its real blob, so git would take it for modified whenever it compared the
// two, such as after a stash or a checkout. To prevent that, the index names the masked copy, and each tree that
// holds the real blob gets a "twin": the same tree with the copy in that blob's place. Refs under refs/replace
// make git read the twins, while all commits keep their ids. Older commits get no twins. In them, git finds the
// copy under the real blob's id.

// recentCommits is how many commits get twins, beside the tips of the history.
const recentCommits = 100

// twinTrees returns a twin for each tree of a recent commit that holds one of masked.
func (a *assembly) twinTrees(r *repo, masked []protocol.Masked) ([]protocol.Masked, error) {
	maker := twinMaker{repo: r, copies: map[object.ID]object.ID{}, folders: map[string]bool{}, made: map[version][]protocol.Masked{}}
	for _, m := range masked {
		for _, path := range r.masks[m.ID].paths {
			for path != "" {
				path = tree.Parent(path)
				maker.folders[path] = true
				maker.copies[m.ID] = m.As
			}
		}
	}
	if len(maker.copies) == 0 || a.out.NoGit {
		return nil, nil
	}
	key := state.Key(fmt.Sprint(masked, maker.folders))
	if key != r.memo.TwinsKey {
		r.memo.TwinsKey = key
		r.memo.Twins = nil
	}
	isGone := func(twin protocol.Masked) bool { return !a.snapshotStore.Blobs.Has(twin.As) }
	byCommit := map[object.ID][]protocol.Masked{}
	for _, commit := range r.memo.Findings.Recent {
		twins, known := r.memo.Twins[commit]
		if !known || slices.ContainsFunc(twins, isGone) {
			var err error
			if twins, err = maker.ofCommit(commit); err != nil {
				return nil, err
			}
			r.memoChanged[memoOther] = true
		}
		byCommit[commit] = twins
	}
	r.memo.Twins = byCommit
	all := slices.Concat(slices.Collect(maps.Values(byCommit))...)
	slices.SortFunc(all, func(x, y protocol.Masked) int { return x.ID.Compare(y.ID) })
	return slices.Compact(all), nil
}

// replacements returns the refs that make git read the twins, and the masked copies of commits and tags.
func (r *repo) replacements(twins []protocol.Masked) (refs []git.Ref) {
	replaced := slices.Clone(twins)
	for _, id := range slices.SortedFunc(maps.Keys(r.masks), object.ID.Compare) {
		if masked := r.masks[id]; masked.paths[0] == "" {
			replaced = append(replaced, protocol.Masked{ID: id, As: masked.As})
		}
	}
	for _, m := range replaced {
		if name := "refs/replace/" + m.ID.String(); r.ref(name).ID.IsZero() {
			refs = append(refs, git.Ref{Name: name, ID: m.As})
		}
	}
	return refs
}

type twinMaker struct {
	*repo
	// copies has the masked copy of each blob, and folders the paths that lead to one.
	copies  map[object.ID]object.ID
	folders map[string]bool
	// made has the twins of each tree that has been read, and of those in it.
	made map[version][]protocol.Masked
}

func (m *twinMaker) ofCommit(commit object.ID) ([]protocol.Masked, error) {
	kind, content, err := object.ReadAll(m.objects, commit, secret.MaxMasked)
	if err != nil {
		return nil, err
	}
	links, err := object.Links(kind, content, m.Hash)
	if err != nil {
		return nil, err
	}
	return m.ofTree("", links[0])
}

func (m *twinMaker) ofTree(folder string, id object.ID) (twins []protocol.Masked, err error) {
	if twins, ok := m.made[version{folder, id}]; ok {
		return twins, nil
	}
	_, content, err := object.ReadAll(m.objects, id, secret.MaxMasked)
	if err != nil {
		return nil, nil //nolint:nilerr // a partial clone lacks it, so it does not travel
	}
	twin := content
	var inner []version
	err = object.TreeLinks(content, m.Hash, func(mode object.Mode, name []byte, entry object.ID) {
		if as, isMasked := m.copies[entry]; isMasked {
			twin = bytes.ReplaceAll(twin, entry.Append(nil), as.Append(nil))
		} else if mode == object.Folder && m.folders[folder+string(name)+"/"] {
			inner = append(inner, version{folder + string(name) + "/", entry})
		}
	})
	if err != nil {
		return nil, err
	}
	if as := m.Hash.Sum(object.Tree, twin); as != id {
		twins = append(twins, protocol.Masked{ID: id, As: as})
		if err := m.t.batch.Add(as, object.Tree, int64(len(twin)), bytes.NewReader(twin)); err != nil {
			return nil, err
		}
	}
	for _, next := range inner {
		more, err := m.ofTree(next.path, next.id)
		if err != nil {
			return nil, err
		}
		twins = append(twins, more...)
	}
	m.made[version{folder, id}] = twins
	return twins, nil
}
