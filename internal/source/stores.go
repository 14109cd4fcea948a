package source

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A looseStore is the object folder of a repository that lies in the tree as
// ordinary files: a bare one, a copy of .git, or a test's fixture. Its files are
// compressed, so no search of them sees what git would show.
type looseStore struct {
	path  string
	files []file
	hash  object.Hash
}

// looseStores finds them by the names of their files, since a copy can have any name.
func (t *builder) looseStores() (stores []looseStore) {
	for i := range t.files {
		folder := t.files[i].Path
		if !t.files[i].IsFolder() || tree.Base(folder) != "objects" {
			continue
		}
		store := looseStore{path: folder, files: t.filesUnder(folder)}
		for _, f := range store.files {
			name := strings.TrimPrefix(f.Path[len(folder):], "pack/pack-")
			if id, err := object.ParseID(strings.Replace(strings.TrimSuffix(name, ".idx"), "/", "", 1)); err == nil {
				store.hash = id.Hash()
				stores = append(stores, store)
				break
			}
		}
	}
	return stores
}

// examineStores withholds all objects of each looseStore that has a secret in one.
// withheld has the blobs that stay home under every name.
func (t *builder) examineStores(ctx context.Context, withheld map[object.ID]string) error {
	if t.dir == nil {
		return nil
	}
	stores := t.looseStores()
	if len(stores) == 0 {
		return nil
	}
	by := t.newJudges()
	sought := fmt.Sprint(slices.SortedFunc(maps.Keys(withheld), object.ID.Compare))
	for _, store := range stores {
		if t.Rules.Allowed(store.path) {
			continue
		}
		inputs := []string{store.path, t.cache.ID.String(), sought}
		standing := secret.Pushed
		for i := range store.files {
			f := &store.files[i]
			inputs = append(inputs, f.Path, f.ID.String())
			if !f.IsFolder() && (!f.inGit() || !f.isPushed()) {
				standing = secret.Committed
			}
		}
		key := state.Key(append(inputs, fmt.Sprint(standing))...)
		found, ok := t.recall(key, store.path)
		if !ok {
			rule, err := t.secretIn(ctx, store, by[standing], withheld)
			if err != nil {
				return err
			}
			found.Verdict = secret.Verdict{Rule: rule, Named: true}
			t.outcomes.remember(key, found)
		}
		if found.Verdict.Rule != "" {
			t.withholdStore(store, found.Verdict)
		}
	}
	return nil
}

func (t *builder) withholdStore(store looseStore, verdict secret.Verdict) {
	t.withheldStores = append(t.withheldStores, runs.Withheld{Path: store.path, Rule: verdict.Rule})
	for i := range store.files {
		if f := &store.files[i]; !f.IsFolder() && !strings.HasPrefix(f.Path, store.path+"info/") {
			f.verdict = verdict
		}
	}
}

// secretIn describes the first secret in a store, or returns "". An object that cannot be read shows git nothing either.
func (t *builder) secretIn(ctx context.Context, store looseStore, by judge, withheld map[object.ID]string) (string, error) {
	root, err := os.OpenRoot(t.dir.Join(store.path))
	if err != nil {
		return unreadable(err), nil
	}
	objects := object.OpenForeign(root, store.hash, string(t.checkoutState))
	defer objects.Close()
	ids := objects.All()
	names := namesIn(objects, ids)
	for _, id := range ids {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		if rule, ok := withheld[id]; ok {
			return "a repository with " + rule, nil
		}
		paths := names.pathsOf(id)
		if len(paths) == 0 {
			paths = []string{id.String()}
		}
		for _, path := range paths {
			if verdict := ruleObject(ctx, objects, id, store.path+path, by); verdict != "" {
				return fmt.Sprintf("a repository with a secret in %q (%s)", path, verdict), nil
			}
		}
	}
	return "", nil
}

// ruleObject returns the rule that one object of a store breaks, or "".
func ruleObject(ctx context.Context, objects *object.Store, id object.ID, path string, by judge) (rule string) {
	r, err := objects.Open(id)
	if err != nil {
		return ""
	}
	defer r.Close()
	switch {
	case r.Kind == object.Tree:
	case r.Size > secret.MaxMasked:
		verdict, _ := by.ruleStream(path, r)
		rule = verdict.Rule
	default:
		_ = inMemory(ctx, r, r.Size, func(content []byte) error {
			ruling := by.rule(path, content)
			rule = ruling.Rule
			if len(ruling.Finds) > 0 {
				rule = ruling.Finds[0].Rule
			}
			return nil
		})
	}
	return rule
}

// objectNames has, for each object that a tree of a store lists, its names there and the first tree with each.
type objectNames map[object.ID]map[string]object.ID

func namesIn(objects *object.Store, ids []object.ID) objectNames {
	names := objectNames{}
	for _, id := range ids {
		r, err := objects.Open(id)
		if err != nil {
			continue
		}
		kind := r.Kind
		_ = r.Close()
		if kind != object.Tree {
			continue
		}
		_, content, _ := object.ReadAll(objects, id, secret.MaxMasked)
		_ = object.TreeEntries(content, id.Hash(), func(name []byte, child object.ID) {
			if names[child] == nil {
				names[child] = map[string]object.ID{}
			}
			if _, known := names[child][string(name)]; !known {
				names[child][string(name)] = id
			}
		})
	}
	return names
}

// pathsOf returns one path for each name of an object.
func (n objectNames) pathsOf(id object.ID) (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(n[id])) {
		// A tree is named by its hash, so trees cannot form a cycle and this loop ends.
		for folder := n[id][path]; len(n[folder]) > 0; {
			name := slices.Min(slices.Collect(maps.Keys(n[folder])))
			path = name + "/" + path
			folder = n[folder][name]
		}
		paths = append(paths, path)
	}
	return paths
}
