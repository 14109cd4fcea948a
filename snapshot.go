package ferry

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
)

// chooseSource settles what is sent, which is enough to ask for a node, and
// returns the function that makes the snapshot.
func (t *trip) chooseSource(ctx context.Context) (_ func(context.Context) error, err error) {
	if t.NoWorkspace {
		return func(context.Context) error { return nil }, nil
	}
	take := t.takeCheckout
	if t.From != "" {
		if take, err = t.chooseEarlierRun(ctx); err != nil {
			return nil, err
		}
	}
	if err := t.checkout.Check(); err != nil {
		return nil, err
	}
	if t.Branch != "" {
		if err := result.CheckBranch(ctx, t.root(), t.checkout.Repo != nil, t.Branch); err != nil {
			return nil, err
		}
	}
	memory := t.home.Checkout(t.root())
	t.placer.Start = protocol.Start{Stores: []protocol.StoreRef{t.storeRef(t.rules.Fingerprint())}, Pool: memory.Key(), Spoiled: memory.Spoiled()}
	return func(ctx context.Context) error {
		var version errgroup.Group
		version.Go(func() error { return t.checkGit(ctx) })
		err := take(ctx)
		if err == nil && t.wishes.Strict {
			err = t.takeBaseline(ctx)
		}
		// A git that is too old explains whatever else went wrong.
		return cmp.Or(version.Wait(), err)
	}, nil
}

// checkGit asks git for its version, unless this very program has passed before.
func (k *call) checkGit(ctx context.Context) error {
	memory := k.home.Checkout(k.root())
	memo, program := memory.Path("git-version"), git.Fingerprint()
	if passed, _ := state.Read(memo); passed == program && program != "" {
		return nil
	}
	if _, err := git.Version(ctx); err != nil {
		return err
	}
	// On a first trip the snapshot may not have made the folder yet.
	if memory.Create() == nil {
		_ = state.Write(memo, []byte(program), state.Disposable) // only speed depends on it
	}
	return nil
}

func (k *call) storeRef(rules string) protocol.StoreRef {
	return protocol.StoreRef{Repository: k.home.VaultKey(k.checkout.Identity(), k.checkout.Hash()), Rules: state.Key(rules), Hash: k.checkout.Hash()}
}

// take makes a snapshot of checkout. release closes it.
func (k *call) take(ctx context.Context, checkout *source.Checkout, options source.Options) (snapshot *source.Snapshot, release func(), err error) {
	vault, err := k.home.OpenVault(ctx, k.home.VaultKey(checkout.Identity(), checkout.Hash()), checkout.Hash())
	if err != nil {
		return nil, nil, err
	}
	if snapshot, err = source.Take(ctx, checkout, k.home, vault, options); err != nil {
		vault.Close()
		return nil, nil, err
	}
	return snapshot, func() {
		snapshot.Close()
		vault.Close()
	}, nil
}

func (t *trip) takeCheckout(ctx context.Context) error {
	snapshot, release, err := t.take(ctx, t.checkout, sourceOptions(t.wishes, t.Ref))
	if err != nil {
		return err
	}
	// The stat cache is saved soon, but not while a short trip needs the processor.
	t.spareTime = sync.OnceFunc(snapshot.SaveCache)
	time.AfterFunc(time.Second, t.spareTime)
	t.release = append(t.release, release, t.spareTime)
	if err := t.standIn(snapshot); err != nil {
		return err
	}
	t.use(snapshot, runs.Tree{Base: snapshot.Snapshot, Sent: snapshot.Snapshot})
	return nil
}

func (t *trip) use(snapshot *source.Snapshot, record runs.Tree) {
	t.snapshot, t.run.Trees, t.sent = snapshot, []runs.Tree{record}, append(t.sent, snapshot.Manifest)
}

// chooseEarlierRun moves the trip to the checkout of the run that it goes on from.
func (t *trip) chooseEarlierRun(ctx context.Context) (take func(context.Context) error, err error) {
	earlier, err := t.findCollected(ctx, t.From)
	if err != nil {
		return nil, err
	}
	if len(earlier.Trees) == 0 {
		return nil, fault.New(fault.Usage, "run %s had no workspace to go on from", earlier.ID).WithHint("leave out --from")
	}
	base := earlier.Trees[0].Base
	if base.Rules != t.rules.Fingerprint() {
		return nil, fault.New(fault.Refused, "run %s was sent under other secret rules, so its files may hold what is withheld now", earlier.ID).
			WithHint("pass the same --allow and --withhold as it had, or land it with `ferry apply` and start anew")
	}
	if base.Root != t.root() {
		if t.checkout, err = source.Find(ctx, base.Root); err != nil {
			return nil, err
		}
	}
	if t.storeRef("").Repository != base.Vault {
		return nil, fault.New(fault.Usage, "%q is no longer the repository that run %s came from", base.Root, earlier.ID).WithHint("land it with `ferry apply` and start anew")
	}
	t.run.Dir, t.run.From = base.Root, earlier.ID
	return func(ctx context.Context) error {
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
		snapshot, record, err := opened.Continue(ctx)
		if err == nil {
			t.release = append(t.release, snapshot.Close)
			t.use(snapshot, record)
		}
		return err
	}, nil
}

func (t *trip) takeBaseline(ctx context.Context) (err error) {
	record := &t.run.Trees[0]
	if record.Baseline = t.snapshot.Snapshot; t.Ref == "" && t.From == "" {
		return nil
	}
	now, release, err := t.take(ctx, t.checkout, sourceOptions(t.wishes, ""))
	if err != nil {
		return err
	}
	defer release()
	record.Baseline = now.Snapshot
	return now.Keep()
}

// changedSince lists what is no longer as a strict run found it.
func (k *call) changedSince(ctx context.Context, baseline runs.Snapshot, wishes runs.Wishes) ([]protocol.Note, error) {
	checkout, err := source.Find(ctx, baseline.Root)
	if err != nil {
		return nil, err
	}
	now, release, err := k.take(ctx, checkout, sourceOptions(wishes, ""))
	if err != nil {
		return nil, err
	}
	defer release()
	return now.ChangedSince(baseline)
}
