package source

import (
	"context"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/tree"
)

// A suspect is an object of a repository that is to be judged, under one name.
type suspect struct {
	// Path is in the repository, and "" for a commit or a tag.
	Path string
	ID   object.ID
	// Commits are those that bring it in.
	Commits []object.ID
	// Standing is the least shared standing that it has in any of them.
	Standing secret.Standing
	// Before lists the blobs that it replaces, unless it is pushed.
	Before []object.ID

	// ruling applies at Standing, and pushed applies once a remote has the object.
	ruling, pushed secret.Ruling
	// wasRead is false if the repository lacks the object.
	wasRead bool
}

// judges has a judge for each standing.
type judges [secret.Pushed + 1]judge

func (t *builder) newJudges() (all judges) {
	for standing := range all {
		all[standing] = t.newJudge(secret.Standing(standing))
	}
	return all
}

// judgeSuspects reads each suspect once, from several goroutines, and gives it its rulings.
func (r *repo) judgeSuspects(ctx context.Context, by judges, suspects []*suspect) error {
	workers := runtime.GOMAXPROCS(0)
	// A file that is checked out is read several times as fast as git can unpack its blob.
	err := tree.InParallel(ctx, workers, len(suspects), func(i int) error {
		r.judgeFromDisk(ctx, by, suspects[i])
		return nil
	})
	if err != nil {
		return err
	}
	rest := slices.DeleteFunc(slices.Clone(suspects), func(s *suspect) bool { return s.wasRead })
	if rest, err = r.withoutUnfetched(ctx, rest); err != nil || len(rest) == 0 {
		return err
	}
	// Git stores the versions of one path as deltas of each other, so it is fastest to read them together.
	slices.SortStableFunc(rest, func(a, b *suspect) int { return strings.Compare(a.Path, b.Path) })
	const fewestPerProcess, sharesPerWorker = 256, 4
	shares := slices.Collect(slices.Chunk(rest, max(fewestPerProcess, len(rest)/(sharesPerWorker*workers)+1)))
	return tree.InParallel(ctx, workers, len(shares), func(i int) error { return r.judgeFromGit(ctx, by, shares[i]) })
}

// withoutUnfetched leaves out the blobs that a partial clone lacks, because git would exit if it were asked for
// one.
func (r *repo) withoutUnfetched(ctx context.Context, suspects []*suspect) ([]*suspect, error) {
	if partial, _ := r.partial(); !partial {
		return suspects, nil
	}
	var blobs []object.ID
	for _, s := range suspects {
		if s.Path != "" {
			blobs = append(blobs, s.ID)
		}
	}
	if len(blobs) == 0 {
		return suspects, nil
	}
	fetched, err := r.Reachable(ctx, git.Lines("", blobs), func(object.ID) bool { return false })
	has := setOf(fetched)
	return slices.DeleteFunc(suspects, func(s *suspect) bool { return s.Path != "" && !has[s.ID] }), err
}

// judgeFromDisk judges a suspect if its very bytes are in the working tree, and stay so while they are read.
func (r *repo) judgeFromDisk(ctx context.Context, by judges, s *suspect) {
	if r.t.dir == nil || s.Path == "" {
		return
	}
	f := r.t.findFile(r.path + s.Path)
	if f == nil || f.ID != s.ID || f.Unsure || !f.Stat.GitMode().IsFile() {
		return
	}
	content, err := r.t.dir.Open(f.Path)
	if err != nil {
		return
	}
	defer content.Close()
	if content.Stat == f.Stat {
		s.wasRead = r.judgeContent(ctx, by, s, content, content.Size()) == nil && content.Unchanged()
	}
}

func (r *repo) judgeFromGit(ctx context.Context, by judges, suspects []*suspect) error {
	ids := make([]object.ID, len(suspects))
	for i, s := range suspects {
		ids[i] = s.ID
	}
	return r.ReadEach(ctx, ids, func(i int, found git.Description, content io.Reader) error {
		if found.ID.IsZero() {
			return nil
		}
		suspects[i].wasRead = true
		return r.judgeContent(ctx, by, suspects[i], content, found.Size)
	})
}

func (r *repo) judgeContent(ctx context.Context, by judges, s *suspect, from io.Reader, size int64) error {
	if s.Path != "" && size > secret.MaxMasked {
		verdict, err := by[s.Standing].ruleStream(r.path+s.Path, from)
		s.ruling = secret.Ruling{Verdict: verdict}
		s.pushed = s.ruling
		return err
	}
	return inMemory(ctx, from, size, func(content []byte) error {
		rule := func(j judge) secret.Ruling {
			if s.Path == "" {
				return j.ruleMessage(content)
			}
			return j.rule(r.path+s.Path, content)
		}
		s.ruling = rule(by[s.Standing])
		s.pushed = s.ruling
		if s.Standing != secret.Pushed && !isClear(s.ruling) {
			s.pushed = rule(by[secret.Pushed])
		}
		return nil
	})
}

// excuseSuspect takes out of a suspect's ruling what the versions before it show. rulingOf says how those travel.
func (r *repo) excuseSuspect(by judges, s *suspect, rulingOf func(object.ID) secret.Ruling) {
	if isClear(s.ruling) {
		return
	}
	var before []byte
	for _, id := range s.Before {
		before = append(before, r.asItTravels(id, rulingOf(id))...)
	}
	if len(before) == 0 {
		return
	}
	if _, content, err := object.ReadAll(r.objects, s.ID, secret.MaxMasked); err == nil {
		s.ruling = stricter(by[s.Standing].excuse(r.path+s.Path, s.ruling, content, before), s.pushed)
	}
}
