package session

import (
	"context"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// Pushed is what a push does to one tree of a session. Its paths are in that tree.
type Pushed struct {
	Record    *runs.Tree
	Writes    []tree.Change
	Merged    []string
	Conflicts []protocol.Note
	Withheld  []runs.Withheld
	Masked    []runs.Withheld
	Skipped   []protocol.Note
}

// Push takes the edits made here into the session, merged with those made there. With an
// error, nothing of what it returns has been written. It returns nil if it never got as far as a merge.
func (l Live) Push(ctx context.Context) (pushed []Pushed, err error) {
	for _, record := range l.run.Trees {
		if !state.Exists(record.Base.Root) {
			const text = "%q, which %s came from, is not there; nothing was pushed"
			return nil, fault.New(fault.Usage, text, record.Base.Root, l.run.Title()).WithHint("if it has moved, move it back")
		}
	}
	if err := l.checkRules(ctx); err != nil {
		return nil, err
	}
	err = l.exchange(ctx, protocol.Push, func(x exchange) error {
		// The snapshots are taken only now. One that is older than the base would take back what has landed since.
		var now []*source.Snapshot
		for i := range l.run.Trees {
			snapshot, release, err := l.takeAgain(ctx, &l.run.Trees[i])
			if err != nil {
				return err
			}
			defer release()
			defer snapshot.SaveCache()
			now = append(now, snapshot)
		}
		pushed, err = x.push(ctx, now)
		return err
	})
	return pushed, err
}

// errRulesChanged is for a session that would now have to withhold more. Its rules cannot change, since its node stores all under them.
func (l Live) errRulesChanged(format string, args ...any) error {
	refusal := fault.New(fault.Refused, format, args...)
	if !l.run.IsSession() {
		return refusal.WithHint("a run that is started now has the new rule; `ferry stop %s` ends this one", l.run.ID)
	}
	return refusal.WithHint("pull its work, end it with `ferry session down %s`, and start it again", l.run.Session.Name)
}

// checkRules refuses to send more to a session once a config withholds what the session's rules do not.
func (l Live) checkRules(ctx context.Context) error {
	for i := range l.run.Trees {
		project, glob, err := spec.NewlyWithheld(ctx, l.call, &l.run.Trees[i], l.run.Wishes)
		if err != nil {
			return err
		}
		if glob != "" {
			const text = "the config of %s now withholds %q, and %s began without that rule; nothing was sent"
			return l.errRulesChanged(text, project, glob, l.run.Title())
		}
	}
	return nil
}

// takeAgain makes a new snapshot of one of the session's trees.
func (l Live) takeAgain(ctx context.Context, record *runs.Tree) (*source.Snapshot, func(), error) {
	from, err := source.TreeOf(ctx, record)
	if err != nil {
		return nil, nil, err
	}
	private, err := from.Private(ctx, l.run.Wishes)
	if err != nil {
		return nil, nil, err
	}
	rules := record.Origin.Rules(l.run.Wishes)
	for _, path := range private {
		if !rules.Listed(path) {
			return nil, nil, l.errRulesChanged("%q is now a local version of a flagged file, or decrypted by git-crypt, "+
				"and %s began without withholding it; nothing was sent", record.AtHome(path), l.run.Title())
		}
	}
	if from.Root != record.Base.Root || from.StoreKey(l.call.Home) != record.Base.Vault {
		const text = "%q is no longer the repository that %s came from; nothing was pushed"
		return nil, nil, fault.New(fault.Usage, text, record.Base.Root, l.run.Title()).WithHint("pull its work, and start another")
	}
	if err := l.call.Recover(ctx, from.Root); err != nil {
		return nil, nil, err
	}
	return l.call.Take(ctx, from, l.run.Wishes, "")
}

// howToSettle is the hint for a push that has met a conflict.
func (l Live) howToSettle() string {
	if !l.run.IsSession() {
		return "settle it here, with a pull and `ferry apply --markers`, then push again"
	}
	return "settle it here, with `ferry session pull " + l.run.Session.Name + "` and `ferry apply --markers`, then push again"
}

func (x exchange) push(ctx context.Context, now []*source.Snapshot) ([]Pushed, error) {
	pushed := []Pushed{}
	var pushes []result.Push
	var next []*source.Snapshot
	var conflicts []protocol.Note
	var hidden []string
	for i, snapshot := range now {
		push, err := x.edits.PlanPush(ctx, i, snapshot)
		if push.Next != nil {
			defer push.Next.Close()
		}
		if err != nil {
			return nil, err
		}
		record := &x.run.Trees[i]
		pushed = append(pushed, Pushed{
			Record: record, Writes: push.Writes, Merged: push.Merged, Conflicts: push.Conflicts,
			Withheld: snapshot.Withheld, Masked: snapshot.Masked, Skipped: snapshot.Skipped,
		})
		pushes = append(pushes, push)
		next = append(next, push.Next)
		for _, conflict := range push.Conflicts {
			conflicts = append(conflicts, protocol.Note{Path: record.AtHome(conflict.Path), Reason: conflict.Reason, Kind: conflict.Kind})
		}
		for _, path := range push.Hidden {
			hidden = append(hidden, record.AtHome(path))
		}
	}
	if len(conflicts) > 0 {
		const text = "nothing was pushed, and both sides are as they were: %q: %s%s"
		return pushed, fault.New(fault.Held, text, conflicts[0].Path, conflicts[0].Reason, call.AndMore(len(conflicts)-1)).
			WithKind(fault.Conflict).WithHint("%s", x.howToSettle())
	}
	if err := x.record.Expect(pushes); err != nil {
		return nil, err
	}
	if err := x.update(ctx, next, pushes); err != nil {
		return pushed, err
	}
	if len(hidden) > 0 {
		x.call.Notice("the session's %q%s is ignored from now on; the next pull or down holds it, and `ferry apply RUN PATH` lands it",
			hidden[0], call.AndMore(len(hidden)-1))
	}
	return pushed, nil
}
