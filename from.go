package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// followEarlierRun moves the call to the checkout of the run that it goes on from,
// so that the config of that project counts, wherever the call was made. If it did
// not count for that run, it does not for this one.
func (k *call) followEarlierRun(ctx context.Context, options *Options) error {
	if options.From == "" || options.NoWorkspace || options.Ref != "" {
		return nil // check refuses the last two
	}
	earlier, err := k.find(ctx, options.From)
	if err != nil {
		return err
	}
	options.From = earlier.ID
	if options.NoProjectConfig == nil && earlier.Wishes.NoProjectConfig {
		options.NoProjectConfig = new(true)
	}
	if earlier.Dir == k.root() || len(earlier.Trees) == 0 {
		return nil
	}
	checkout, err := source.Find(ctx, earlier.Dir)
	if err != nil {
		return fault.New(fault.Usage, "cannot go on from run %s: %w", earlier.ID, err).
			WithHint("put its checkout back, or print its work with `ferry diff %s`", earlier.ID)
	}
	k.checkout = checkout
	k.notFound = nil
	return nil
}

// chooseEarlierRun gives the trip the trees, and the checkout, of the run that it goes on from.
func (t *trip) chooseEarlierRun(ctx context.Context) (*runs.Run, error) {
	earlier, err := t.findCollected(ctx, t.From)
	if err != nil {
		return nil, err
	}
	if len(earlier.Trees) == 0 {
		return nil, fault.New(fault.Usage, "run %s had no workspace to go on from", earlier.ID).WithHint("leave out --from")
	}
	for i := range earlier.Trees {
		record := &earlier.Trees[i]
		if record.Base.Rules != record.Origin.Rules(t.wishes).Fingerprint() {
			return nil, fault.New(fault.Refused, "run %s was sent under other secret rules, so its files may hold what is withheld now", earlier.ID).
				WithHint("pass the same --allow and --withhold as it had, or land it with `ferry apply` and start anew")
		}
		p := part{t.checkout, record.Origin}
		if record.Base.Root != t.root() || p.origin.Beside {
			if p, err = partOf(ctx, record); err != nil {
				return nil, err
			}
		}
		if t.storeRefOf(p.checkout, "").Repository != record.Base.Vault {
			return nil, fault.New(fault.Usage, "%q is no longer the repository that run %s came from", record.Base.Root, earlier.ID).WithHint("land it with `ferry apply` and start anew")
		}
		t.parts = append(t.parts, p)
		if p.origin.Beside {
			if err := t.checkSourceRules(ctx, earlier, record); err != nil {
				return nil, err
			}
			t.grant(p.right())
		} else {
			t.checkout = p.checkout
		}
	}
	t.run.Dir, t.run.From = earlier.Dir, earlier.ID
	return earlier, nil
}

// checkSourceRules refuses to go on from a source whose own project withholds more by now.
func (t *trip) checkSourceRules(ctx context.Context, earlier *runs.Run, record *runs.Tree) error {
	project, glob, err := t.newlyWithheld(ctx, record, t.wishes)
	if err != nil || glob == "" {
		return err
	}
	return fault.New(fault.Refused, "the config of %s now withholds %q, and run %s was sent without that rule", project, glob, earlier.ID).
		WithHint("land it with `ferry apply %s` and start anew", earlier.ID)
}

// continueFrom makes the snapshots of the trees as the earlier run left them.
func (t *trip) continueFrom(ctx context.Context, earlier *runs.Run) error {
	lock, err := earlier.Lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	opened, err := result.Open(ctx, t.home, earlier, t.notice)
	if err != nil {
		return err
	}
	t.release = append(t.release, opened.Close)
	for i := range earlier.Trees {
		if t.snapshots[i], t.records[i], err = opened.Continue(ctx, i); err != nil {
			return err
		}
		t.release = append(t.release, t.snapshots[i].Close)
	}
	return nil
}
