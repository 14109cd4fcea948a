package source

import (
	"context"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
)

// withheldIDs lists, in order, the blobs for which a repository gets stand-ins.
func withheldIDs(repo *runs.Repo) (ids []object.ID) {
	for _, found := range repo.Secrets {
		ids = append(ids, found.ID)
	}
	slices.SortFunc(ids, object.ID.Compare)
	return slices.Compact(ids)
}

// hiddenIDs lists the committed objects that never enter the stream: the withheld and the masked.
func hiddenIDs(repo *runs.Repo) []object.ID {
	ids := withheldIDs(repo)
	for _, masked := range repo.Masked {
		ids = append(ids, masked.ID)
	}
	return ids
}

// packHistory writes what a node lacks of a repository's history, given the
// receipts of the histories that it has.
func (s *Snapshot) packHistory(ctx context.Context, repo *runs.Repo, receipts []object.ID, out io.Writer) error {
	has, revisions := map[object.ID]bool{}, ""
	skip := setOf(hiddenIDs(repo))
	// Each receipt costs a walk of its history, so only the first few are consulted.
	consulted := 3
	if repo.Partial {
		consulted = 1 // a partial clone's receipt covers only the packs that it names
	}
	var sent *extent
	for _, receipt := range receipts[:min(len(receipts), consulted)] {
		// A history that home no longer knows, or has rewritten, only means sending more.
		e, err := s.extent(receipt)
		if err != nil || len(e.Tips) == 0 {
			continue
		}
		_ = e.within(ctx, s.Git(repo), s.snapshotStore.Dir, func(_ git.Runner, commits []git.Commit) error {
			for _, commit := range commits {
				has[commit.ID] = true
			}
			return nil
		})
		maps.Copy(skip, setOf(e.Tips))
		revisions += "^" + e.Tips[0].String() + "^{tree}\n"
		sent = &e
	}
	wanted, err := s.extent(repo.Receipt)
	if err != nil {
		return err
	}
	return wanted.within(ctx, s.Git(repo), s.snapshotStore.Dir, func(runner git.Runner, commits []git.Commit) error {
		// Excluding a commit excludes its ancestors, so the node must have them all.
		whole, inner := map[object.ID]bool{}, map[object.ID]bool{}
		for _, commit := range commits {
			if has[commit.ID] && !slices.ContainsFunc(commit.Parents, func(parent object.ID) bool { return !whole[parent] }) {
				whole[commit.ID] = true
				maps.Copy(inner, setOf(commit.Parents))
			}
		}
		edge := slices.DeleteFunc(slices.Collect(maps.Keys(whole)), func(id object.ID) bool { return inner[id] })
		wantedRevisions := git.Lines("", wanted.Tips) + git.Lines("^", edge) + revisions
		ids, err := runner.Reachable(ctx, wantedRevisions, func(id object.ID) bool { return skip[id] })
		isNew := func(pack string) bool { return !slices.Contains(sent.Packs, pack) }
		if err == nil && sent != nil && slices.ContainsFunc(wanted.Packs, isNew) {
			maps.Copy(skip, setOf(ids))
			var fetched []object.ID
			fetched, err = s.fetchedSince(ctx, repo, runner, wanted.Tips, sent.Packs, skip)
			ids = append(ids, fetched...)
		}
		if err != nil {
			return err
		}
		return runner.Pack(ctx, s.Hash, ids, out)
	})
}

// inHistory returns those of ids that travel as a part of a repository's history.
func (s *Snapshot) inHistory(ctx context.Context, repo *runs.Repo, ids []object.ID) (found []object.ID, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	e, err := s.extent(repo.Receipt)
	if err != nil {
		return nil, err
	}
	asked, hidden := setOf(ids), setOf(hiddenIDs(repo))
	err = e.within(ctx, s.Git(repo), s.snapshotStore.Dir, func(runner git.Runner, _ []git.Commit) error {
		found, err = runner.Reachable(ctx, git.Lines("", e.Tips), func(id object.ID) bool { return !asked[id] || hidden[id] })
		return err
	})
	return found, err
}

// fetchedSince lists the objects that tips lead to and that lie in a partial clone's packs, other than the packs in before.
func (s *Snapshot) fetchedSince(
	ctx context.Context, repo *runs.Repo, runner git.Runner, tips []object.ID, before []string, skip map[object.ID]bool,
) ([]object.ID, error) {
	dir, err := s.Git(repo).Line(ctx, "", "rev-parse", "--path-format=absolute", "--git-path", "objects")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	packs := object.OpenForeign(root, s.Hash, "")
	defer packs.Close()
	return runner.Reachable(ctx, git.Lines("", tips), func(id object.ID) bool {
		name := packs.PackOf(id)
		return skip[id] || name == "" || slices.Contains(before, name)
	})
}
