package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/state"
)

// A stagedFile is a path whose entries in the index are not HEAD's.
type stagedFile struct {
	Path string
	Head blob // zero if HEAD has no such path
}

type blob struct {
	Mode object.Mode
	ID   object.ID
}

// A stagedSecret is a blob of the index that cannot travel as it is.
type stagedSecret struct {
	Path   string
	ID     object.ID
	Ruling secret.Ruling
}

var errIndexMoved = errors.New("the index changed while it was read")

// learnStaged finds the paths at which the index differs from HEAD.
func (r *repo) learnStaged(ctx context.Context) error {
	if key := state.Key(r.index.Version, r.head.Commit.String()); key != r.memo.StagedKey {
		staged, err := r.findStaged(ctx)
		if err != nil {
			return err
		}
		// If the index has changed meanwhile, a secret that was just staged could be mistaken for a committed one.
		if r.IndexVersion() != r.index.Version {
			return errIndexMoved
		}
		r.memo.StagedKey = key
		r.memo.Staged = staged
		r.memoChanged[memoStaged] = true
	}
	r.staged = make(map[string]*stagedFile, len(r.memo.Staged))
	for i := range r.memo.Staged {
		r.staged[r.memo.Staged[i].Path] = &r.memo.Staged[i]
	}
	return nil
}

func (r *repo) findStaged(ctx context.Context) (staged []stagedFile, err error) {
	if r.head.Commit.IsZero() {
		for _, e := range r.index.Entries {
			staged = append(staged, stagedFile{Path: e.Path})
		}
		return staged, nil
	}
	err = r.Staged(ctx, r.head.Commit, func(d git.Difference) {
		file := stagedFile{Path: d.Path}
		if d.OldMode != 0 {
			file.Head = blob{d.OldMode, d.Old}
		}
		staged = append(staged, file)
	})
	return staged, err
}

// judgeStaged sets stagedOutcomes.
func (r *repo) judgeStaged(ctx context.Context, by judges) error {
	r.stagedOutcomes = map[version]outcome{}
	if len(r.staged) == 0 {
		return nil
	}
	key := state.Key(r.memo.StagedKey, r.memo.FindingsKey, by[secret.Uncommitted].known.Digest, fmt.Sprint(r.incoming()))
	if key != r.memo.StagedSecretsKey {
		found, err := r.searchStaged(ctx, by)
		if err != nil {
			return err
		}
		r.memo.StagedSecretsKey = key
		r.memo.StagedSecrets = found
		r.memoChanged[memoStaged] = true
	}
	for _, found := range r.memo.StagedSecrets {
		result := outcome{Verdict: found.Ruling.Verdict}
		if found.Ruling.Rule == "" {
			var err error
			if result, err = r.maskObject(found.Path, found.ID, secret.Uncommitted, found.Ruling.Finds); err != nil {
				return err
			}
		}
		r.stagedOutcomes[version{found.Path, found.ID}] = result
	}
	return nil
}

func (r *repo) searchStaged(ctx context.Context, by judges) (found []stagedSecret, err error) {
	var suspects []*suspect
	for i := range r.index.Entries {
		e := &r.index.Entries[i]
		if staged := r.staged[e.Path]; staged != nil && e.Mode.IsFile() && e.ID != staged.Head.ID && e.Flags&object.IntentToAdd == 0 {
			suspects = append(suspects, &suspect{Path: e.Path, ID: e.ID, Standing: secret.Uncommitted})
		}
	}
	if err := r.judgeSuspects(ctx, by, suspects); err != nil {
		return nil, err
	}
	for _, s := range suspects {
		if !s.wasRead {
			s.ruling.Verdict = secret.Verdict{Rule: unreadable(object.ErrMissing), Named: true}
		} else if !isClear(s.ruling) {
			s.Before = r.versionsBefore(ctx, s.Path, s.ID)
			r.excuseSuspect(by, s, r.rulingOn)
		}
		if !isClear(s.ruling) {
			found = append(found, stagedSecret{s.Path, s.ID, s.ruling})
		}
	}
	return found, nil
}

// incoming returns the commits that a merge, or the like, is bringing in, if they travel.
func (r *repo) incoming() (commits []object.ID) {
	if r.t.History == settings.HistoryNone {
		return nil
	}
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"} {
		commits = append(commits, parseIDs(string(readSmall(r.GitDir, name)))...)
	}
	// One that was named after the history was chosen has not been searched.
	return slices.DeleteFunc(commits, func(id object.ID) bool { return !slices.Contains(r.memo.History.Extent.Tips, id) })
}

// versionsBefore returns the committed blobs that the uncommitted blob id at path was made from.
func (r *repo) versionsBefore(ctx context.Context, path string, id object.ID) (blobs []object.ID) {
	if staged := r.staged[path]; staged != nil {
		blobs = append(blobs, staged.Head.ID)
	} else if entries := entriesFrom(r.index.Entries, path); len(entries) > 0 && entries[0].Path == path {
		blobs = append(blobs, entries[0].ID)
	}
	// It may be a file that was only renamed or copied.
	if slices.ContainsFunc(r.memo.Staged, func(s stagedFile) bool { return s.Head.ID == id }) ||
		slices.ContainsFunc(r.index.Entries, func(e object.IndexEntry) bool { return e.ID == id && r.staged[e.Path] == nil }) {
		blobs = append(blobs, id)
	}
	for _, commit := range r.incoming() {
		entries, _ := r.ListPaths(ctx, commit, []string{path}) // without them, every find counts
		for _, e := range entries {
			if e.Path == path {
				blobs = append(blobs, e.ID)
			}
		}
	}
	return slices.DeleteFunc(blobs, object.ID.IsZero)
}
