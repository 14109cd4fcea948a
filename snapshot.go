package ferry

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
)

// cargo is the trees of a trip. Attempts share it.
type cargo struct {
	parts []part
	// snapshots and records have one for each part, once they are taken.
	snapshots []*source.Snapshot
	records   []runs.Tree
	// snapshot is the checkout's, and nil if that does not travel.
	snapshot *source.Snapshot
	// keep makes the snapshots last as long as a run refers to them.
	keep func() error
}

// chooseSource settles what is sent, which is enough to ask for a node, and
// returns the function that makes the snapshots.
func (t *trip) chooseSource(ctx context.Context) (_ func(context.Context) error, err error) {
	var earlier *runs.Run
	if t.From != "" {
		earlier, err = t.chooseEarlierRun(ctx)
	} else if !t.NoWorkspace {
		t.parts, err = []part{{checkout: t.checkout}}, t.checkout.Check()
	}
	if err == nil && t.Branch != "" {
		err = result.CheckBranch(ctx, t.root(), t.checkout.Repo != nil, t.Branch)
	}
	if err == nil {
		err = t.addParts()
	}
	if err != nil {
		return nil, err
	}
	t.snapshots, t.records = make([]*source.Snapshot, len(t.parts)), make([]runs.Tree, len(t.parts))
	t.keep = sync.OnceValue(func() (err error) {
		for _, snapshot := range t.snapshots {
			err = cmp.Or(err, snapshot.Keep())
		}
		return err
	})
	if len(t.parts) == 0 {
		return func(context.Context) error { return nil }, nil
	}
	start, memory := &t.placer.Start, t.home.Checkout(t.parts[0].checkout.Root)
	start.Pool, start.Spoiled = memory.Key(), memory.Spoiled()
	for _, p := range t.parts {
		start.Stores = append(start.Stores, t.storeRefOf(p.checkout, p.origin.Rules(t.wishes).Fingerprint()))
	}
	lends := t.mayLendDependencies()
	return func(ctx context.Context) error {
		var version errgroup.Group
		version.Go(func() error { return t.checkGit(ctx) })
		// A git that is too old explains whatever else went wrong.
		err := t.takeAll(ctx, earlier)
		if err == nil {
			err = t.refuseKeyFiles()
		}
		for i := 0; err == nil && lends && i < len(t.parts); i++ {
			t.findIgnored(ctx, i)
		}
		return cmp.Or(version.Wait(), err)
	}, nil
}

// addParts adds the layout's trees, but for those that an earlier run has brought.
// It refuses a tree, mount or file in the place of one of those.
func (t *trip) addParts() (err error) {
	var inherited places
	for _, p := range t.parts {
		inherited = append(inherited, place{"a tree of the earlier run", p.place()})
	}
	for _, p := range t.layout.parts {
		if !slices.ContainsFunc(t.parts, func(other part) bool { return other.checkout.Root == p.checkout.Root }) {
			t.parts = append(t.parts, p)
			if err := inherited.claim(p.checkout.Root, p.place()); err != nil {
				return err
			}
		}
	}
	for _, mount := range t.layout.Mounts {
		err = cmp.Or(err, inherited.claim("--mount", protocol.WorkspaceDir+"/"+mount.Name))
	}
	for _, file := range t.layout.Files {
		err = cmp.Or(err, inherited.claim("--file", protocol.WorkspaceDir+"/"+file.Dest))
	}
	return err
}

func (p part) place() string {
	return cmp.Or(p.origin.Dest, protocol.WorkspaceDir+"/"+cmp.Or(p.origin.Name, p.checkout.Name()))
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

func (k *call) storeRef(rules string) protocol.StoreRef { return k.storeRefOf(k.checkout, rules) }

func (k *call) storeRefOf(checkout *source.Checkout, rules string) protocol.StoreRef {
	return protocol.StoreRef{Repository: k.home.VaultKey(checkout.Identity(), checkout.Hash()), Rules: state.Key(rules), Hash: checkout.Hash()}
}

// partOf finds again the folder that a tree came from.
func partOf(ctx context.Context, record *runs.Tree) (p part, err error) {
	if p.origin = record.Origin; p.origin.Plain {
		p.checkout = &source.Checkout{Root: record.Base.Root}
	} else {
		p.checkout, err = source.Find(ctx, record.Base.Root)
	}
	return p, err
}

// take makes a snapshot of p: of the commit ref, or for "" of its files. release closes it.
func (k *call) take(ctx context.Context, p part, wishes runs.Wishes, ref string) (snapshot *source.Snapshot, release func(), err error) {
	options := source.Options{
		Rules: p.origin.Rules(wishes), Include: p.origin.Own(wishes.Include), History: wishes.History, Ref: ref,
		MaxSize: wishes.MaxSize, NoProjectConfig: wishes.NoProjectConfig, Notice: k.notice,
	}
	if p.origin.Subfolder {
		if options.Excludes, err = ignoredIn(ctx, p.checkout.Root); err != nil {
			return nil, nil, err
		}
	}
	vault, err := k.home.OpenVault(ctx, k.home.VaultKey(p.checkout.Identity(), p.checkout.Hash()), p.checkout.Hash())
	if err != nil {
		return nil, nil, err
	}
	if snapshot, err = source.Take(ctx, p.checkout, k.home, vault, options); err != nil {
		vault.Close()
		return nil, nil, err
	}
	snapshot.Name = cmp.Or(p.origin.Name, snapshot.Name)
	return snapshot, func() {
		snapshot.Close()
		vault.Close()
	}, nil
}

// ignoredIn returns rules for what the repository around a folder ignores in
// it. A folder that is itself ignored was named to be sent.
func ignoredIn(ctx context.Context, folder string) (rules []byte, err error) {
	if _, err := git.At(folder).Output(ctx, "", "check-ignore", "-q", "."); err == nil {
		return nil, nil
	}
	listed, err := git.At(folder).Output(ctx, "", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	for path := range strings.SplitSeq(listed, "\x00") {
		if path != "" && path != "./" {
			rules = append(rules, ignore.Literal(strings.TrimSuffix(path, "/"))+"\n"...)
		}
	}
	return rules, err
}

func (t *trip) takeAll(ctx context.Context, earlier *runs.Run) error {
	if earlier != nil {
		if err := t.continueFrom(ctx, earlier); err != nil {
			return err
		}
	}
	var group errgroup.Group
	releases, saves := make([]func(), len(t.parts)), make([]func(), len(t.parts))
	for i := range t.parts {
		group.Go(func() (err error) {
			if t.snapshots[i] == nil {
				if releases[i], err = t.takePart(ctx, i); err == nil {
					saves[i] = t.snapshots[i].SaveCache
				}
			}
			if err == nil && t.wishes.Strict {
				err = t.takeBaseline(ctx, i)
			}
			return err
		})
	}
	err := group.Wait()
	// The stat caches are saved soon, but not while a short trip needs the processor.
	t.spareTime = sync.OnceFunc(func() { callAll(saves) })
	time.AfterFunc(time.Second, t.spareTime)
	if t.release = append(t.release, func() { callAll(releases) }, t.spareTime); !t.parts[0].origin.Beside {
		t.snapshot = t.snapshots[0]
	}
	return err
}

func callAll(functions []func()) {
	for _, function := range functions {
		if function != nil {
			function()
		}
	}
}

func (t *trip) takePart(ctx context.Context, i int) (release func(), err error) {
	p, ref := t.parts[i], t.Ref
	if p.origin.Beside {
		ref = ""
	}
	snapshot, release, err := t.take(ctx, p, t.wishes, ref)
	if err == nil && !p.origin.Beside {
		err = t.standIn(snapshot)
	}
	if err == nil {
		t.snapshots[i], t.records[i] = snapshot, runs.Tree{Origin: p.origin, Base: snapshot.Snapshot, Sent: snapshot.Snapshot}
	}
	return release, err
}

func (t *trip) takeBaseline(ctx context.Context, i int) error {
	record := &t.records[i]
	if record.Baseline = t.snapshots[i].Snapshot; t.Ref == "" && t.From == "" {
		return nil
	}
	now, release, err := t.take(ctx, t.parts[i], t.wishes, "")
	if err != nil {
		return err
	}
	defer release()
	record.Baseline = now.Snapshot
	return now.Keep()
}

// changedSince lists what is no longer as a strict run found it.
func (k *call) changedSince(ctx context.Context, record *runs.Tree, wishes runs.Wishes) ([]protocol.Note, error) {
	p, err := partOf(ctx, record)
	if err != nil {
		return nil, err
	}
	now, release, err := k.take(ctx, p, wishes, "")
	if err != nil {
		return nil, err
	}
	defer release()
	return now.ChangedSince(record.Baseline)
}
