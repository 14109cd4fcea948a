package source

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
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

func (t *taking) assemble(ctx context.Context) (*Snapshot, error) {
	found, err := t.gatherSecrets(ctx)
	if err != nil {
		return nil, err
	}
	a := assembly{taking: t, secrets: found, substitutes: map[*file]tree.Version{}, out: &Snapshot{
		Snapshot: runs.Snapshot{
			Root: t.Root, Name: t.Name(), Hash: t.Hash(), Vault: t.vault.Key, Rules: t.Rules.Fingerprint(),
			Excludes: t.excludes, NoGit: t.History == config.HistoryNone,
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
	if err := a.store(repos); err != nil {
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
		if staged := r.staged[e.Path]; staged != nil {
			if flags |= protocol.IndexStaged; !a.clearStaged(r, staged, &e) {
				continue
			}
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
		default:
			flags |= protocol.IndexClean
			a.substitutes[f], substituted = tree.Version{Mode: e.Mode, ID: e.ID}, append(substituted, f)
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
	for _, refusal := range staged.Refused {
		if refusal.ID == e.ID {
			rule, refused = describe(refusal.Verdict), true
		}
	}
	if !refused {
		return true
	}
	a.withhold(r.path+e.Path, rule+", as staged", true)
	e.Mode, e.ID, e.Stat = staged.Head.Mode, staged.Head.ID, object.IndexStat{}
	return e.Mode != 0 && e.Flags&object.StageMask == 0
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

func (a *assembly) addRepo(ctx context.Context, r *repo, absent []string) (err error) {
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
	if out.Receipt, err = a.batch.AddBlob(r.memo.History.Extent.receipt()); err != nil {
		return err
	}
	if out.Meta, err = a.metadata(ctx, r, absent); err != nil {
		return err
	}
	a.out.Repos, a.out.Hooks = append(a.out.Repos, out), append(a.out.Hooks, r.trustedPaths()...)
	return nil
}

// finishLists leaves one line for each withheld path: the one about its file, if there is one.
func (a *assembly) finishLists() {
	slices.SortStableFunc(a.out.Withheld, func(x, y runs.Withheld) int {
		if order := strings.Compare(x.Path, y.Path); order != 0 || x.Past == y.Past {
			return order
		} else if x.Past {
			return 1
		}
		return -1
	})
	a.out.Withheld = slices.CompactFunc(a.out.Withheld, func(x, y runs.Withheld) bool { return x.Path == y.Path })
	for id := range a.private {
		if _, committed := a.committed[id]; !committed {
			a.out.Private = append(a.out.Private, id)
		}
	}
	a.out.Skipped = a.skipped
	slices.SortFunc(a.out.Skipped, func(x, y protocol.Note) int { return strings.Compare(x.Path, y.Path) })
}

// store commits the blobs and git's answers. The stat cache can wait until the
// snapshot is on its way.
func (a *assembly) store(repos []*repo) error {
	// An entry that is only meant to be added has the empty blob, which git may not have stored.
	_, err := a.batch.AddBlob(nil)
	for _, r := range repos {
		err = cmp.Or(err, r.saveMemo())
	}
	return cmp.Or(err, a.batch.Commit())
}
