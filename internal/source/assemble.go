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
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// assembly turns judged files into a Snapshot.
type assembly struct {
	*taking
	secrets
	out *Snapshot
	// substitutes has, for a withheld file, the version from git that travels in its place.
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

func (t *taking) assemble(ctx context.Context) (*Snapshot, error) {
	found, err := t.gatherSecrets(ctx)
	if err != nil {
		return nil, err
	}
	a := assembly{taking: t, secrets: found, substitutes: map[*file]tree.Version{}, out: &Snapshot{
		Snapshot: runs.Snapshot{
			Root: t.Root, Name: t.Name(), Hash: t.Hash(), Vault: t.vault.Key, Rules: t.Rules.Fingerprint(),
			Excludes: t.excludes, NoGit: t.History == settings.HistoryNone,
		},
		vault: t.vault, memory: t.memory,
	}}
	a.out.Folders = []string{t.Root}
	for _, r := range t.repos {
		if _, inside := below(t.Root, r.CommonDir); !inside {
			// The main worktree lies around the folder that all of them share.
			a.out.Folders = append(a.out.Folders, strings.TrimSuffix(r.CommonDir, "/.git"))
		}
	}
	if t.Repo != nil {
		if a.out.Branch = t.repos[0].checkedOut; a.out.NoGit {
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
	if a.out.Manifest = a.manifest(); t.Ref == "" {
		a.out.Ignored = t.outermostIgnored(a.out.Manifest)
	}
	files := keyOf(a.out.Manifest)
	for i, r := range repos {
		if err := a.addRepo(ctx, r, absent[i]); err != nil {
			return nil, err
		}
	}
	if file, err := config.UserFile(); err == nil {
		file, _ = filepath.EvalSymlinks(file)
		if path, inTree := below(t.Root, file); inTree {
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
	a.out.Files, a.out.saveCache = files(), a.saveCache
	a.out.open()
	return a.out, nil
}

// keyOf starts on a manifest's Key, and returns the function that waits for it.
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

// index returns the repository's index as it is to be inside, and the tracked
// paths that will have no file there because they are withheld.
func (a *assembly) index(ctx context.Context, r *repo) (index tree.Manifest, absent []string, err error) {
	index = tree.NewManifest(len(r.index.Entries))
	var substituted []*file
	for i := range r.index.Entries {
		e, f := r.index.Entries[i], r.files[i]
		flags := uint8(e.Flags)
		var masked *outcome
		if staged := r.staged[e.Path]; staged != nil {
			flags |= protocol.IndexStaged
			if !a.clearStaged(r, staged, &e) {
				continue
			}
			masked = a.maskStaged(r, &e)
		}
		if masked == nil {
			masked = a.copyOf(r, e.ID)
		}
		switch {
		case e.Flags&object.StageMask != 0:
		case f == nil || !f.Taken:
			// A file that cannot be seen is not deleted.
			if slices.ContainsFunc(a.closed, func(folder string) bool { return strings.HasPrefix(r.path+e.Path, folder) }) {
				flags, absent = flags|uint8(object.SkipWorktree), append(absent, e.Path)
			}
		case !f.withheld():
			if f.clean && f.entry.ID == e.ID {
				if flags |= protocol.IndexClean; f.Mark&markFiltered != 0 && f.ID != e.ID {
					flags |= protocol.IndexFiltered
				}
			}
		case e.Flags&object.IntentToAdd != 0:
			continue
		case a.committed[e.ID] != "" || !e.Mode.IsBlob() || f.Mark&markFiltered != 0 || a.byGlob(f.Path).Rule != "":
			flags, absent = flags|uint8(object.SkipWorktree), append(absent, e.Path)
		case masked != nil:
			flags |= protocol.IndexClean
			a.substitutes[f] = tree.Version{Mode: e.Mode, ID: masked.As, Size: masked.Size}
		default:
			flags |= protocol.IndexClean
			a.substitutes[f], substituted = tree.Version{Mode: e.Mode, ID: e.ID}, append(substituted, f)
		}
		if masked != nil {
			e.ID = masked.As
		}
		index = append(index, tree.Entry{
			Path:    protocol.IndexPath(e.Path, e.Flags),
			Version: tree.Version{Mode: e.Mode, Flags: flags, ID: e.ID, Size: int64(e.Stat.Size)},
		})
	}
	return index, absent, a.measure(ctx, r, substituted)
}

// clearStaged turns an entry whose blob is an uncommitted secret back into
// HEAD's. It reports false if there is none, and the entry must go.
func (a *assembly) clearStaged(r *repo, staged *stagedFile, e *object.IndexEntry) bool {
	if _, hasStandIn := a.committed[e.ID]; hasStandIn || e.ID == staged.Head.ID {
		return true
	}
	rule, refused := a.private[e.ID]
	refused = refused && !secret.IsTemplate(e.Path) && !a.Rules.Allowed(r.path+e.Path)
	if verdict := r.stagedOutcomes[version{e.Path, e.ID}].Verdict; verdict.Rule != "" {
		rule = describe(verdict)
		refused = true
	}
	if !refused {
		return true
	}
	a.withhold(r.path+e.Path, rule+", as staged", true)
	e.Mode, e.ID, e.Stat = staged.Head.Mode, staged.Head.ID, object.IndexStat{}
	return e.Mode != 0 && e.Flags&object.StageMask == 0
}

// maskStaged returns the masked copy of an entry's blob, if that is in no commit, or nil. Not even its id travels.
func (a *assembly) maskStaged(r *repo, e *object.IndexEntry) *outcome {
	found := r.stagedOutcomes[version{e.Path, e.ID}]
	if found.As.IsZero() || a.committed[e.ID] != "" {
		return nil
	}
	a.noteMasked(r.path+e.Path, found.Masked+", as staged", true)
	return &found
}

// measure gives substitutes their sizes.
func (a *assembly) measure(ctx context.Context, r *repo, files []*file) error {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = a.substitutes[f].ID.String()
	}
	blobs, err := r.Describe(ctx, names)
	for i, blob := range blobs {
		a.substitutes[files[i]] = tree.Version{Mode: a.substitutes[files[i]].Mode, ID: a.substitutes[files[i]].ID, Size: blob.Size}
	}
	return err
}

func (a *assembly) manifest() tree.Manifest {
	files := tree.NewManifest(len(a.files))
	// Folders that travel only for what they hold wait here until something does.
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
			files, passages = append(append(files, passages...), entry), passages[:0]
		}
	}
	// The command starts in the user's folder, even if that is ignored.
	for folder := a.Subfolder; folder != "" && !files.Find(folder).Exists() && !files.Find(folder[:len(folder)-1]).Exists(); folder = tree.Parent(folder) {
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
			// A pattern for it would also hide whatever has that name now.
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
		if rule, ok := a.committed[e.ID]; ok && !slices.ContainsFunc(out.Secrets, func(s runs.Secret) bool { return s.Path == e.Path && s.ID == e.ID }) {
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
	a.out.Repos, a.out.Hooks = append(a.out.Repos, out), append(a.out.Hooks, r.trustedPaths()...)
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

// tidy leaves one entry for each path: the one about its file, if there is one. Files of
// the working tree come first. before is the same list of the checkout's last snapshot.
func tidy(list []runs.Withheld, before []runs.Withheld) []runs.Withheld {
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
	// A repository's objects are named by their folder.
	for _, store := range a.withheldStores {
		a.out.Withheld = slices.DeleteFunc(a.out.Withheld, func(w runs.Withheld) bool { return strings.HasPrefix(w.Path, store.Path) })
		a.out.Withheld = append(a.out.Withheld, store)
	}
	if len(a.out.Withheld)+len(a.out.Masked) > 0 {
		last, _ := state.Load[runs.Snapshot](a.memory.LastSnapshot())
		a.out.Withheld = tidy(a.out.Withheld, last.Withheld)
		a.out.Masked = tidy(a.out.Masked, last.Masked)
	}
	for id := range a.private {
		if _, committed := a.committed[id]; !committed {
			a.out.Private = append(a.out.Private, id)
		}
	}
	a.out.Skipped = a.skipped
	slices.SortFunc(a.out.Skipped, func(x, y protocol.Note) int { return strings.Compare(x.Path, y.Path) })
}

// save stores the blobs, the masked secrets and git's answers. The stat cache can
// wait until the snapshot is on its way.
func (a *assembly) save(ctx context.Context, repos []*repo) error {
	// An entry that is only meant to be added has the empty blob, which git may not have stored.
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
