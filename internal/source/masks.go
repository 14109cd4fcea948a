package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/mask"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// An outcome is the decision on bytes in which the rules found something. The zero outcome means that every find
// was excused.
type outcome struct {
	// Verdict is set if they stay home whole.
	Verdict secret.Verdict
	// As, if set, is the copy in the snapshot store that travels in their place.
	As   object.ID
	Size int64
	// Masked says what was masked in it.
	Masked string
}

// outcomes caches the decisions of a checkout's last snapshot, so that a warm trip need not read a secret again.
// Each is stored under a key of everything that it depends on. It is safe for concurrent use.
type outcomes struct {
	path string
	last func() map[string]outcome

	mu   sync.Mutex
	next map[string]outcome
}

func newOutcomes(path string) *outcomes {
	return &outcomes{path: path, next: map[string]outcome{}, last: sync.OnceValue(func() map[string]outcome {
		last, _ := state.Load[map[string]outcome](path)
		return last
	})}
}

func (o *outcomes) remember(key string, found outcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.next[key] = found
}

func (o *outcomes) save() error {
	if len(o.next) == 0 || maps.Equal(o.next, o.last()) {
		return nil
	}
	return state.Save(o.path, &o.next, state.Disposable)
}

// recall returns the cached outcome for a version of path, provided that the snapshot store and the ledger still have its
// masked copy.
func (t *builder) recall(key, path string) (outcome, bool) {
	found, ok := t.outcomes.last()[key]
	if !ok || !found.As.IsZero() && (!t.snapshotStore.Blobs.Has(found.As) || !t.ledger.Noted(path, found.As)) {
		return outcome{}, false
	}
	t.outcomes.remember(key, found)
	return found, true
}

// maskContent stores a masked copy of a version of the file at path. If there can be none, the outcome withholds it.
func (t *builder) maskContent(path string, standing secret.Standing, content []byte, finds []secret.Find) (outcome, error) {
	what := describeFinds(finds)
	masked, err := t.ledger.Mask(path, standing, content, finds)
	if errors.Is(err, mask.ErrAmbiguous) {
		return outcome{Verdict: secret.Verdict{Rule: what + ", beside a placeholder for it"}}, nil
	}
	id, err := t.batch.AddBlob(masked)
	t.ledger.Note(path, id)
	return outcome{As: id, Size: int64(len(masked)), Masked: what}, err
}

// describeFinds names the first secret, and says if there are others.
func describeFinds(finds []secret.Find) string {
	text := describe(secret.Verdict{Rule: finds[0].Rule, Line: finds[0].Line})
	for i := 1; i < len(finds); i++ {
		// Each line of a key is a find.
		if finds[i].Rule != finds[i-1].Rule || finds[i].Line > finds[i-1].Line+1 {
			return text + ", and more"
		}
	}
	return text
}

// maskObject is maskContent for an object of the repository, which it reads only if it has to.
// path is in the repository, and "" for a commit or a tag.
func (r *repo) maskObject(path string, id object.ID, standing secret.Standing, finds []secret.Find) (outcome, error) {
	t := r.t
	key := state.Key(r.path+path, id.String(), fmt.Sprint(standing, finds))
	if found, ok := t.recall(key, r.path+path); ok {
		return found, nil
	}
	kind, content, err := object.ReadAll(r.objects, id, math.MaxInt32)
	if err != nil {
		return outcome{}, fmt.Errorf("the repository's object %s holds a secret, and cannot be read to mask it: %w", id, err)
	}
	var found outcome
	if kind == object.Blob {
		found, err = t.maskContent(r.path+path, standing, content, finds)
	} else {
		// A message never comes home, so the ledger need not know its secrets.
		masked := t.ledger.MaskOneWay(content, finds)
		found = outcome{As: r.Hash.Sum(kind, masked), Size: int64(len(masked)), Masked: finds[0].Rule}
		t.ledger.Note(r.path, found.As)
		err = t.batch.Add(found.As, kind, found.Size, bytes.NewReader(masked))
	}
	t.outcomes.remember(key, found)
	return found, err
}

// A maskedObject is a committed object that is sent as a masked copy. Git identifies a blob by its id alone, so
// one copy must mask what was found under any of its names.
type maskedObject struct {
	outcome
	paths    []string // as in a suspect
	standing secret.Standing
	finds    []secret.Find
}

// maskHistory sets the repository's masks and secrets from the findings of its search.
func (r *repo) maskHistory(ctx context.Context) error {
	r.secrets = slices.Clip(r.memo.Findings.Secrets)
	r.masks = map[object.ID]*maskedObject{}
	for _, found := range r.memo.Findings.Tainted {
		m := r.masks[found.ID]
		if m == nil {
			m = &maskedObject{standing: secret.Pushed}
			r.masks[found.ID] = m
		}
		m.paths = append(m.paths, found.Path)
		m.standing = min(m.standing, found.Standing)
		m.finds = mask.Merge(m.finds, found.Finds)
	}
	if len(r.masks) == 0 {
		return nil
	}
	for _, whole := range r.secrets {
		delete(r.masks, whole.ID)
	}
	for i := range r.index.Entries {
		e := &r.index.Entries[i]
		m := r.masks[r.headBlob(e)]
		if m != nil && r.t.Rules.Allowed(r.path+e.Path) {
			delete(r.masks, r.headBlob(e))
		} else if m != nil && !slices.Contains(m.paths, e.Path) {
			// The ledger must know each file that a placeholder may come home in.
			m.paths = append(m.paths, e.Path)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(r.masks), object.ID.Compare) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.maskCommitted(id); err != nil {
			return err
		}
	}
	return nil
}

func (r *repo) maskCommitted(id object.ID) (err error) {
	m := r.masks[id]
	for _, path := range m.paths {
		if m.outcome, err = r.maskObject(path, id, m.standing, m.finds); err != nil {
			return err
		}
		if m.Verdict.Rule != "" {
			delete(r.masks, id)
			for _, path := range m.paths {
				r.secrets = append(r.secrets, runs.Secret{Path: path, ID: id, Rule: m.Verdict.Rule})
			}
			break
		}
	}
	return nil
}

// headBlob is the blob that HEAD has at an entry's path, or zero.
func (r *repo) headBlob(e *object.IndexEntry) object.ID {
	if staged, ok := r.staged[e.Path]; ok {
		return staged.Head.ID
	}
	return e.ID
}
