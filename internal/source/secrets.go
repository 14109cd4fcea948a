package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// secrets holds the id of every blob that is withheld under all its names, with the reason.
type secrets struct {
	// A committed blob is replaced by a stand-in under its own id. For a private one, not even the id is sent.
	committed, private map[object.ID]string
	byRepo             map[*repo][]runs.Secret
	// sieve marks the first byte of each id, so that nearly every file can skip the look-up in the maps.
	sieve *[256]bool
}

// mayHold is false for an id that is certainly no secret's.
func (s *secrets) mayHold(id object.ID) bool { return s.sieve[firstByte(id)] }

func firstByte(id object.ID) byte {
	var raw [sha256.Size]byte
	id.Append(raw[:0])
	return raw[0]
}

func sameAs(path string) string { return fmt.Sprintf("the same bytes as %q", path) }

// gatherSecrets extends the verdicts on names to all blobs with the same ids.
func (t *builder) gatherSecrets(ctx context.Context) (secrets, error) {
	s := secrets{
		committed: map[object.ID]string{},
		private:   map[object.ID]string{},
		byRepo:    map[*repo][]runs.Secret{},
		sieve:     new([256]bool),
	}
	for _, r := range t.repos {
		for _, found := range r.secrets {
			s.committed[found.ID] = sameAs(r.path + found.Path)
		}
		for _, found := range r.memo.Findings.Outside {
			s.private[found.ID] = sameAs(r.path+found.Path) + " once had"
		}
		for name, found := range r.stagedOutcomes {
			// Every empty file has the same id.
			if found.Verdict.Named && name.id != r.Hash.Sum(object.Blob, nil) {
				s.private[name.id] = sameAs(r.path + name.path)
			}
		}
	}
	t.addWithheldFiles(s)
	if err := t.examineStores(ctx, s.all()); err != nil {
		return s, err
	}
	if len(t.withheldStores) > 0 {
		t.addWithheldFiles(s)
	}
	if len(s.committed)+len(s.private) == 0 {
		return s, nil
	}
	for _, ids := range []map[object.ID]string{s.committed, s.private} {
		for id := range ids {
			s.sieve[firstByte(id)] = true
		}
	}
	t.spareTemplates(s)
	all := s.all()
	for _, r := range t.repos {
		copies, err := r.findCopies(ctx, all)
		if err != nil {
			return s, err
		}
		s.byRepo[r] = slices.Concat(r.secrets, copies)
		for _, found := range copies {
			s.committed[found.ID] = found.Rule
			s.sieve[firstByte(found.ID)] = true
		}
	}
	t.withholdCopies(s)
	return s, nil
}

func (t *builder) addWithheldFiles(s secrets) {
	for i := range t.files {
		if f := &t.files[i]; f.verdict.Named && f.Stat.Size > 0 && f.Stat.GitMode().IsFile() && !f.ID.IsZero() {
			s.private[f.ID] = sameAs(f.Path)
		}
	}
}

func (s *secrets) all() map[object.ID]string {
	all := maps.Clone(s.private)
	maps.Copy(all, s.committed)
	return all
}

// linkedSecrets has, by their paths in the repository, the rules of the files that are withheld under a link's name.
func (r *repo) linkedSecrets() map[string]string {
	rules := map[string]string{}
	for target := range r.t.aliases {
		if f := r.t.findFile(target); f.repo == r && f.entry != nil && f.verdict.Named {
			rules[f.entry.Path] = f.verdict.Rule
		}
	}
	return rules
}

// findCopies returns the places where the history that is sent holds a secret under another name. Those are blobs
// with the secret's exact bytes, and any version of a file that a secret's name links to.
func (r *repo) findCopies(ctx context.Context, all map[object.ID]string) ([]runs.Secret, error) {
	sought := maps.Clone(all)
	for _, found := range r.secrets {
		delete(sought, found.ID)
	}
	var names []string
	for id := range sought {
		names = append(names, id.String())
	}
	linked := r.linkedSecrets()
	if len(names)+len(linked) == 0 || r.foreign {
		return nil, nil
	}
	slices.Sort(names)
	key := state.Key(append(names, r.memo.HistoryKey, fmt.Sprint(linked))...)
	if key == r.memo.CopiesKey {
		return r.memo.Copies, nil
	}
	var copies []runs.Secret
	// Nearly always the repository has no such object, and that is quick to ask.
	found, err := r.Describe(ctx, names)
	if err != nil || len(linked) > 0 || slices.ContainsFunc(found, func(d git.Description) bool { return !d.ID.IsZero() }) {
		empty := r.Hash.Sum(object.Blob, nil)
		err = r.memo.History.Extent.within(ctx, r.Runner, r.t.snapshotStore.Dir, func(runner git.Runner, commits []git.Commit) error {
			return runner.Introduced(ctx, idsOf(commits), func(d git.Difference) {
				if rule := cmp.Or(linked[d.Path], sought[d.New]); rule != "" && d.NewMode.IsFile() && d.New != empty {
					copies = append(copies, runs.Secret{Path: d.Path, ID: d.New, Rule: rule})
				}
			})
		})
	}
	r.memo.CopiesKey = key
	r.memo.Copies = copies
	r.memoChanged[memoOther] = true
	return copies, err
}

// spareTemplates stops withholding a blob that HEAD also holds under a name that the user allows, or under a
// template's name if its content passes the scan.
func (t *builder) spareTemplates(s secrets) {
	for _, r := range t.repos {
		for i := range r.index.Entries {
			e := &r.index.Entries[i]
			if !s.mayHold(e.ID) || s.committed[e.ID] == "" && s.private[e.ID] == "" {
				continue
			}
			if staged, ok := r.staged[e.Path]; ok && staged.Head.ID != e.ID {
				continue
			}
			if !t.Rules.Allowed(r.path+e.Path) && !r.isTemplate(e.Path, e.ID) {
				continue
			}
			delete(s.committed, e.ID)
			delete(s.private, e.ID)
		}
	}
}

func (r *repo) isTemplate(path string, id object.ID) bool {
	if !secret.IsTemplate(path) {
		return false
	}
	// The file is nearly always the blob, and reading it starts no process.
	var content []byte
	if r.t.dir != nil {
		content = r.t.dir.ReadRules(r.path + path)
	}
	var err error
	if r.Hash.Sum(object.Blob, content) != id {
		_, content, err = object.ReadAll(r.objects, id, smallFile)
	}
	return err == nil && r.t.Rules.ClearsAsTemplate(r.path+path, content)
}

// withholdCopies gives a verdict to each file that has a secret's bytes.
func (t *builder) withholdCopies(s secrets) {
	for i := range t.files {
		f := &t.files[i]
		if !s.mayHold(f.ID) && (!f.clean || !s.mayHold(f.entry.ID)) || f.withheld() || f.IsFolder() || f.Note == noteSuspect {
			continue
		}
		rule, isSecret := s.committed[f.ID]
		if !isSecret && f.clean {
			rule, isSecret = s.committed[f.entry.ID]
		}
		// An uncommitted template has passed the content scan, and a secret that
		// is only a copy of it is no reason to withhold it.
		if !isSecret {
			rule, isSecret = s.private[f.ID]
			isSecret = isSecret && !secret.IsTemplate(f.Path)
		}
		if !isSecret || t.Rules.Allowed(f.Path) && !f.inGit() {
			continue
		}
		f.verdict.Rule = rule
		for _, found := range s.byRepo[f.repo] {
			if f.repo.path+found.Path == f.Path && found.ID == f.ID {
				f.verdict.Rule = found.Rule
			}
		}
	}
}
