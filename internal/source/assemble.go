package source

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// An assembly builds a Snapshot from the files, once the secret rules have judged them.
type assembly struct {
	*builder
	secrets
	out *Snapshot
	// substitutes maps a withheld file to the version from git that is sent in its place.
	substitutes map[*file]tree.Version
}

// copyOf returns the masked copy that travels for a committed blob, or nil.
func (a *assembly) copyOf(r *repo, id object.ID) *outcome {
	if len(r.masks) == 0 || r.masks[id] == nil || a.committed[id] != "" {
		return nil
	}
	return &r.masks[id].outcome
}

// maskOf returns the masked copy that travels for a file, or nil.
func (a *assembly) maskOf(f *file) *outcome {
	if f.entry != nil && len(f.repo.masks) > 0 && f.inGit() {
		return a.copyOf(f.repo, f.ID)
	}
	return f.masked
}

func (a *assembly) noteMasked(path, what string, past bool) {
	a.out.Masked = append(a.out.Masked, runs.Withheld{Path: path, Rule: what, Past: past})
}

func (t *builder) assemble(ctx context.Context) (*Snapshot, error) {
	found, err := t.gatherSecrets(ctx)
	if err != nil {
		return nil, err
	}
	a := assembly{builder: t, secrets: found, substitutes: map[*file]tree.Version{}, out: &Snapshot{
		Snapshot: runs.Snapshot{
			Root: t.Root, Name: t.nameInside(), Hash: t.Hash(), Vault: t.snapshotStore.Key, Rules: t.Rules.Fingerprint(),
			Excludes: t.excludes, NoGit: t.History == settings.HistoryNone, OfCommit: t.Ref != "",
		},
		snapshotStore: t.snapshotStore, checkoutState: t.checkoutState, scanned: t.cache,
	}}
	a.out.Folders = []string{t.Root}
	for _, r := range t.repos {
		if _, inside := paths.Below(t.Root, r.CommonDir); !inside {
			// The main worktree lies around the folder that all of them share.
			a.out.Folders = append(a.out.Folders, strings.TrimSuffix(r.CommonDir, "/.git"))
		}
	}
	if t.Repo != nil {
		a.out.Branch = t.repos[0].checkedOut
		if a.out.NoGit {
			a.out.Excludes = t.repos[0].excludes
		}
	}
	repos := slices.DeleteFunc(slices.Clone(t.repos), func(r *repo) bool { return r.foreign })
	absent := make([][]string, len(repos))
	a.out.Indexes = make([]tree.Manifest, len(repos))
	keys := make([]func() tree.Key, len(repos))
	for i, r := range repos {
		if a.out.Indexes[i], absent[i], err = a.index(ctx, r); err != nil {
			return nil, err
		}
		keys[i] = keyOf(a.out.Indexes[i])
	}
	a.out.Manifest = a.manifest()
	if t.Ref == "" {
		a.out.Ignored = t.outermostIgnored(a.out.Manifest)
	}
	files := keyOf(a.out.Manifest)
	for i, r := range repos {
		if err := a.addRepo(ctx, r, absent[i]); err != nil {
			return nil, err
		}
	}
	// A landing finds this file by itself, unless it runs in a shell that lacks FERRY_CONFIG.
	if file, err := config.UserFile(); err == nil {
		file, _ = filepath.EvalSymlinks(file)
		if path, inTree := paths.Below(t.Root, file); inTree {
			a.out.Hooks = append(a.out.Hooks, path)
		}
	}
	a.finishLists()
	if err := a.save(ctx, repos); err != nil {
		return nil, err
	}
	for i, key := range keys {
		a.out.Repos[i].Index = key()
	}
	a.out.Files = files()
	a.out.saveCache = a.saveCache
	a.out.open()
	return a.out, nil
}

// keyOf starts to compute a manifest's Key in the background, and returns a function that waits for it.
func keyOf(m tree.Manifest) func() tree.Key {
	key := sync.OnceValue(m.Key)
	go key()
	return key
}

func describe(verdict secret.Verdict) string {
	if verdict.Line > 0 {
		return fmt.Sprintf("%s on line %d", verdict.Rule, verdict.Line)
	}
	return verdict.Rule
}

func (a *assembly) withhold(path, rule string, past bool) {
	a.out.Withheld = append(a.out.Withheld, runs.Withheld{Path: path, Rule: rule, Past: past})
}

func (a *assembly) manifest() tree.Manifest {
	files := tree.NewManifest(len(a.files))
	// A folder that is sent only for its contents waits in passages until something in it is sent.
	var passages tree.Manifest
	for i := range a.files {
		f := &a.files[i]
		entry := tree.Entry{Path: f.Path, Version: f.Version()}
		if f.withheld() {
			a.withhold(f.Path, describe(f.verdict), false)
			entry.Version = a.substitutes[f]
		} else if masked := a.maskOf(f); masked != nil && f.Taken {
			a.noteMasked(f.Path, masked.Masked, false)
			entry.ID = masked.As
		}
		if !f.Taken || !entry.Exists() || f.Note == noteSuspect {
			continue
		}
		if f.Note != 0 {
			entry.Flags |= protocol.OneWay
		}
		if f.Mark&markFiltered != 0 && f.entry != nil && f.ID != f.entry.ID {
			entry.Flags |= protocol.Filtered
		}
		for len(passages) > 0 && !strings.HasPrefix(f.Path, passages[len(passages)-1].Path) {
			passages = passages[:len(passages)-1]
		}
		if f.Note == notePassage {
			passages = append(passages, entry)
		} else {
			files = append(files, passages...)
			files = append(files, entry)
			passages = passages[:0]
		}
	}
	// The command starts in the user's folder, even if that is ignored.
	isSent := func(folder string) bool {
		return files.Find(folder).Exists() || files.Find(folder[:len(folder)-1]).Exists()
	}
	for folder := a.Subfolder; folder != "" && !isSent(folder); folder = tree.Parent(folder) {
		files = files.Apply(tree.Patch{{Path: folder, Version: tree.Version{Mode: object.Folder, Flags: protocol.OneWay}}})
	}
	return files
}

func (a *assembly) addRepo(ctx context.Context, r *repo, absent []string) error {
	out := runs.Repo{Path: r.path, Head: r.head}
	out.Partial, _ = r.partial()
	for _, found := range a.byRepo[r] {
		if _, stays := a.committed[found.ID]; stays {
			out.Secrets = append(out.Secrets, found)
			a.withhold(r.path+found.Path, found.Rule+", in history", true)
			// A sparse-checkout pattern for this path would also hide whatever has that name now.
			if path := r.path + found.Path; !a.out.Manifest.Find(path).Exists() && !a.out.Manifest.Find(path+"/").Exists() {
				absent = append(absent, found.Path)
			}
		}
	}
	// A secret of one repository may be in another's index under any name.
	for i := range r.index.Entries {
		e := &r.index.Entries[i]
		if !a.mayHold(e.ID) {
			continue
		}
		isEntry := func(s runs.Secret) bool { return s.Path == e.Path && s.ID == e.ID }
		if rule, ok := a.committed[e.ID]; ok && !slices.ContainsFunc(out.Secrets, isEntry) {
			out.Secrets = append(out.Secrets, runs.Secret{Path: e.Path, ID: e.ID, Rule: rule})
		}
	}
	out.Masked = a.maskedObjects(r)
	twins, err := a.twinTrees(r, out.Masked)
	if err != nil {
		return err
	}
	for _, twin := range twins {
		out.Twins = append(out.Twins, twin.As)
	}
	if out.Receipt, err = a.batch.AddBlob(r.memo.History.Extent.receipt()); err != nil {
		return err
	}
	if out.Meta, err = a.metadata(ctx, r, absent, r.replacements(twins)); err != nil {
		return err
	}
	a.out.Repos = append(a.out.Repos, out)
	a.out.Hooks = append(a.out.Hooks, r.trustedPaths()...)
	return nil
}

// maskedObjects lists the committed objects that travel as masked copies, and names them for the user.
func (a *assembly) maskedObjects(r *repo) (list []protocol.Masked) {
	for _, id := range slices.SortedFunc(maps.Keys(r.masks), object.ID.Compare) {
		masked := a.copyOf(r, id)
		if masked == nil {
			continue
		}
		list = append(list, protocol.Masked{ID: id, As: masked.As})
		for _, path := range r.masks[id].paths {
			if path == "" {
				a.noteMasked(r.path+".git/", fmt.Sprintf("%s in the message of %.10s", masked.Masked, id), true)
			} else {
				a.noteMasked(r.path+path, masked.Masked+", in history", true)
			}
		}
	}
	return list
}

// onePerPath keeps one entry for each path, preferring the one about the working tree's file. Those entries come first.
// It marks an entry as repeated if before, the same list of the last snapshot, has it too.
func onePerPath(list []runs.Withheld, before []runs.Withheld) []runs.Withheld {
	byPath := map[string]runs.Withheld{}
	for _, entry := range list {
		if first, ok := byPath[entry.Path]; !ok || first.Past && !entry.Past {
			byPath[entry.Path] = entry
		}
	}
	for _, earlier := range before {
		if entry, ok := byPath[earlier.Path]; ok && entry.Past == earlier.Past {
			entry.Repeated = true
			byPath[entry.Path] = entry
		}
	}
	var now, past []runs.Withheld
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		if entry := byPath[path]; entry.Past {
			past = append(past, entry)
		} else {
			now = append(now, entry)
		}
	}
	return append(now, past...)
}

func (a *assembly) finishLists() {
	// The withheld objects of an embedded repository are reported once, by their folder.
	for _, store := range a.withheldStores {
		a.out.Withheld = slices.DeleteFunc(a.out.Withheld, func(w runs.Withheld) bool { return strings.HasPrefix(w.Path, store.Path) })
		a.out.Withheld = append(a.out.Withheld, store)
	}
	if len(a.out.Withheld)+len(a.out.Masked) > 0 {
		last, _ := state.Load[runs.Snapshot](a.checkoutState.LastSnapshot())
		a.out.Withheld = onePerPath(a.out.Withheld, last.Withheld)
		a.out.Masked = onePerPath(a.out.Masked, last.Masked)
	}
	for id := range a.private {
		if _, committed := a.committed[id]; !committed {
			a.out.Private = append(a.out.Private, id)
		}
	}
	a.out.Skipped = a.skipped
	slices.SortFunc(a.out.Skipped, func(x, y protocol.Note) int { return strings.Compare(x.Path, y.Path) })
}

// save stores the blobs, the ledger and git's cached answers. The stat cache is saved later, once the snapshot is
// being sent.
func (a *assembly) save(ctx context.Context, repos []*repo) error {
	// An intent-to-add entry names the empty blob, which git may not have stored.
	if _, err := a.batch.AddBlob(nil); err != nil {
		return err
	}
	if err := a.ledger.Save(ctx, a.Identity()); err != nil {
		return err
	}
	for _, r := range repos {
		if err := r.saveMemo(); err != nil {
			return err
		}
	}
	if err := a.outcomes.save(); err != nil {
		return err
	}
	return a.batch.Commit()
}
