package result

import (
	"context"
	"slices"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// notePulled records the refs of a pull that has landed. The list keeps those that stand now, and the latest others.
func (t *Tree) notePulled(pull string, pulled *Tree) {
	const mostPast = 2
	if len(pulled.Refs) == 0 {
		return
	}
	current := pulled.allRefs()
	past := slices.DeleteFunc(slices.Clone(t.record.Pulled), func(ref protocol.Ref) bool { return slices.Contains(current, ref) })
	t.record.Pulled = slices.Concat(past[max(len(past)-mostPast, 0):], current)
	t.record.PulledBy = pull
}

// pulledBefore returns the commits that earlier pulls have landed, other than those that refs stand at.
func (t *Tree) pulledBefore(refs []protocol.Ref) map[object.ID]bool {
	before := map[object.ID]bool{}
	for _, ref := range t.record.Pulled {
		before[ref.ID] = true
	}
	for _, ref := range refs {
		delete(before, ref.ID)
	}
	return before
}

// imported returns objects of the result that the user's repository has with all that they lead to: the commits
// at which the refs of an earlier pull still stand there, and their trees.
func (t *Tree) imported(ctx context.Context, repo *runs.Repo) map[object.ID]bool {
	has := map[object.ID]bool{}
	var names []string
	for _, ref := range t.record.Pulled {
		name := refPrefix(t.record.PulledBy) + ref.Name
		if t.record.PulledBy != "" && ref.Repo == repo.Path && git.ValidRefName(ref.Name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	standing, _ := t.base.Git(repo).Describe(ctx, names) // without an answer, all is imported again
	for _, found := range standing {
		if kind, links, err := t.links(found.ID); err == nil && kind == object.Commit {
			has[found.ID] = true
			t.walk([]protocol.Ref{{ID: links[0]}}, has, true)
		}
	}
	return has
}
