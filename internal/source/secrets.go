package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// searched is what a repository's worktrees remember of the search of its history.
type searched struct {
	Commits []object.ID
	Found   []runs.Secret
	// Unread are suspects that could not be read. A partial clone may fetch them yet.
	Unread []runs.Secret
}

// findSecrets returns the committed blobs that are secrets by their names. It
// searches only the commits that it has not searched under these rules.
func (r *repo) findSecrets(ctx context.Context, runner git.Runner, commits []git.Commit) ([]runs.Secret, error) {
	path := filepath.Join(r.t.vault.Dir, "searched-"+state.Key(r.path, r.CommonDir, r.t.Rules.Fingerprint()))
	memory, _ := state.Load[searched](path)
	done := setOf(memory.Commits)
	var fresh []object.ID
	for _, commit := range commits {
		if !done[commit.ID] {
			fresh = append(fresh, commit.ID)
		}
	}
	if len(fresh)+len(memory.Unread) == 0 {
		return memory.Found, nil
	}
	seen := map[runs.Secret]bool{}
	for _, found := range slices.Concat(memory.Found, memory.Unread) {
		seen[runs.Secret{Path: found.Path, ID: found.ID}] = true
	}
	suspects, empty := memory.Unread, r.Hash.Sum(object.Blob, nil)
	err := runner.Introduced(ctx, fresh, func(d git.Difference) {
		// A link or an empty file has nothing to hide, and others have the same id.
		suspect := runs.Secret{Path: d.Path, ID: d.New}
		if d.NewMode.IsFile() && d.New != empty && r.t.Rules.Suspect(r.path+d.Path) && !seen[suspect] {
			seen[suspect], suspects = true, append(suspects, suspect)
		}
	})
	if err != nil {
		return nil, err
	}
	memory.Commits, memory.Unread = append(memory.Commits, fresh...), nil
	for _, suspect := range suspects {
		verdict, err := r.judgeBlob(secret.File{Path: r.path + suspect.Path, Committed: true}, suspect.ID, object.ID{})
		if suspect.Rule = verdict.Rule; err != nil {
			memory.Unread = append(memory.Unread, suspect)
		} else if suspect.Rule != "" {
			memory.Found = append(memory.Found, suspect)
		}
	}
	return slices.Concat(memory.Found, memory.Unread), state.Save(path, &memory, state.Disposable)
}

// isSecret reports whether the search of history has found id.
func (r *repo) isSecret(id object.ID) bool {
	return slices.ContainsFunc(r.memo.Secrets, func(found runs.Secret) bool { return found.ID == id })
}

func setOf(ids []object.ID) map[object.ID]bool {
	set := make(map[object.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// secrets is every blob that stays home under every name, with the reason.
type secrets struct {
	// committed ones get a stand-in under their id. Of private ones not even the id travels.
	committed, private map[object.ID]string
	byRepo             map[*repo][]runs.Secret
	// sieve has the first byte of each id, and spares nearly every file the maps.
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
func (t *taking) gatherSecrets(ctx context.Context) (secrets, error) {
	s := secrets{committed: map[object.ID]string{}, private: map[object.ID]string{}, byRepo: map[*repo][]runs.Secret{}, sieve: new([256]bool)}
	for _, r := range t.repos {
		if err := r.background.Wait(); err != nil {
			return s, err
		}
		for _, found := range r.memo.Secrets {
			s.committed[found.ID] = sameAs(r.path + found.Path)
		}
		for _, staged := range r.staged {
			for _, refused := range staged.Refused {
				if refused.Verdict.Named {
					s.private[refused.ID] = sameAs(r.path + staged.Path)
				}
			}
		}
	}
	for i := range t.files {
		if f := &t.files[i]; f.verdict.Named && f.Stat.Size > 0 && f.Stat.GitMode().IsFile() && !f.ID.IsZero() {
			s.private[f.ID] = sameAs(f.Path)
		}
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
	all := maps.Clone(s.private)
	maps.Copy(all, s.committed)
	for _, r := range t.repos {
		copies, err := r.findCopies(ctx, all)
		if err != nil {
			return s, err
		}
		s.byRepo[r] = slices.Concat(r.memo.Secrets, copies)
		for _, found := range copies {
			s.committed[found.ID] = found.Rule
		}
	}
	t.withholdCopies(s)
	return s, nil
}

// findCopies returns where the history that travels holds the bytes of a secret
// that it does not hold under the secret's own name.
func (r *repo) findCopies(ctx context.Context, all map[object.ID]string) ([]runs.Secret, error) {
	sought := maps.Clone(all)
	for _, found := range r.memo.Secrets {
		delete(sought, found.ID)
	}
	var names []string
	for id := range sought {
		names = append(names, id.String())
	}
	if len(names) == 0 || r.foreign {
		return nil, nil
	}
	slices.Sort(names)
	key := state.Key(append(names, r.memo.HistoryKey)...)
	if key == r.memo.CopiesKey {
		return r.memo.Copies, nil
	}
	var copies []runs.Secret
	// Nearly always the repository has no such object, and that is quick to ask.
	found, err := r.Describe(ctx, names)
	if err != nil || slices.ContainsFunc(found, func(d git.Description) bool { return !d.ID.IsZero() }) {
		err = r.memo.History.Extent.within(ctx, r.Runner, r.t.vault.Dir, func(runner git.Runner, commits []git.Commit) error {
			ids := make([]object.ID, len(commits))
			for i, commit := range commits {
				ids[i] = commit.ID
			}
			return runner.Introduced(ctx, ids, func(d git.Difference) {
				if rule, ok := sought[d.New]; ok {
					copies = append(copies, runs.Secret{Path: d.Path, ID: d.New, Rule: rule})
				}
			})
		})
	}
	r.memo.CopiesKey, r.memo.Copies, r.memoChanged[memoOther] = key, copies, true
	return copies, err
}

// spareTemplates lets go of a blob that HEAD also holds under a template's
// name and that passes the content scan, or under a name that the user allows.
func (t *taking) spareTemplates(s secrets) {
	for _, r := range t.repos {
		for i := range r.index.Entries {
			e := &r.index.Entries[i]
			if !s.mayHold(e.ID) || s.committed[e.ID] == "" && s.private[e.ID] == "" {
				continue
			}
			if staged, ok := r.staged[e.Path]; ok && staged.Head.ID != e.ID || !t.Rules.Allowed(r.path+e.Path) && !r.isTemplate(e.Path, e.ID) {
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
func (t *taking) withholdCopies(s secrets) {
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
