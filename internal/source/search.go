package source

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// searched is the saved progress of the search of a repository's history under one set of rules. All its worktrees
// share it. With it, a snapshot reads only what new commits add.
type searched struct {
	// Covered are the commits whose whole trees have been searched, as pushed bytes at least.
	Covered []object.ID
	// Local are the commits whose own changes have been searched as bytes that no remote has.
	Local []object.ID
	// Digest sums up the known values that Local was searched for.
	Digest string
	// Tags are the annotated tags whose messages have been searched.
	Tags []object.ID
	Hits []hit
	// Unread are the objects that the repository lacked. A partial clone may fetch them yet.
	Unread []*suspect
}

// A hit is a committed object that holds a secret under one of its names.
type hit struct {
	Path    string // as in a suspect
	ID      object.ID
	Commits []object.ID
	// Local applies while no remote has one of Commits, and Pushed after that.
	Local, Pushed secret.Ruling
}

// A version names a suspect or a hit.
type version struct {
	path string
	id   object.ID
}

// A search extends a repository's saved search to the history that is to be sent.
type search struct {
	*repo
	searched
	digest string
	// travels has the commits of the extent, and unpushed those of any extent that no remote has.
	travels, unpushed map[object.ID]bool
	// nonePushed says that no commit counts as pushed, in the extent or outside it.
	nonePushed bool
	recent     []object.ID
	// suspects are in the order in which they were committed.
	suspects  []*suspect
	byVersion map[version]*suspect
}

func (r *repo) searchedPath() string {
	return filepath.Join(r.t.snapshotStore.Dir, "search-"+state.Key(r.path, r.CommonDir, r.t.Rules.Fingerprint()))
}

// planSearch lists what has yet to be read. runner sees only the extent, whose commits come parents first.
func (r *repo) planSearch(ctx context.Context, runner git.Runner, commits []git.Commit, digest string) (*search, error) {
	s := &search{repo: r, digest: digest, travels: setOf(idsOf(commits)), byVersion: map[version]*suspect{}}
	tips := setOf(r.memo.History.Extent.Tips)
	for i, commit := range commits {
		if tips[commit.ID] || i >= len(commits)-recentCommits {
			s.recent = append(s.recent, commit.ID)
		}
	}
	s.searched, _ = state.Load[searched](r.searchedPath())
	if s.Digest != digest {
		s.Digest = digest
		s.Local = nil
		s.Tags = nil
	}
	for _, unread := range s.Unread {
		s.add(unread)
	}
	s.Unread = nil

	unpushed, somePushed, err := r.unpushedCommits(ctx)
	if err != nil {
		return nil, err
	}
	// An unpushed commit is compared with its real parents, even if those do not travel.
	differ := r.Runner
	if !somePushed {
		s.nonePushed = true
		unpushed = idsOf(commits)
		differ = runner
	}
	s.unpushed = setOf(unpushed)
	local := without(unpushed, setOf(s.Local))
	s.Local = append(s.Local, local...)
	// A treeless clone may lack what a commit is compared with. The commit's tree is searched below all the same.
	_, treeless := r.partial()
	if err := s.addCommits(ctx, differ, local, secret.Committed); err != nil && !treeless {
		return nil, err
	}

	fresh := without(idsOf(commits), setOf(s.Covered))
	s.Covered = append(s.Covered, fresh...)
	// A commit on the boundary brings in its whole tree, and not only its own changes.
	boundary := setOf(r.memo.History.Extent.Boundary)
	pushed := slices.DeleteFunc(fresh, func(id object.ID) bool { return s.unpushed[id] && !boundary[id] })
	if err := s.addCommits(ctx, runner, pushed, secret.Pushed); err != nil {
		return nil, err
	}

	for _, tag := range without(without(r.memo.History.Extent.Tips, s.travels), setOf(s.Tags)) {
		s.Tags = append(s.Tags, tag)
		// Git does not record which tags a remote has.
		s.add(&suspect{ID: tag, Standing: secret.Committed})
	}
	s.byVersion = nil // nothing more is added, and in a huge tree it is large
	return s, nil
}

// unpushedCommits lists, parents first, the commits that no remote is known to have.
// somePushed is false, and nothing is listed, if there is no remote or if they are too many.
func (r *repo) unpushedCommits(ctx context.Context) (unpushed []object.ID, somePushed bool, err error) {
	published, tips := r.publishedTips(), r.memo.History.Extent.Tips
	if len(published) == 0 || len(tips) == 0 {
		return nil, false, nil
	}
	revisions := git.Lines("", tips) + git.Lines("^", published)
	commits, err := r.Commits(ctx, revisions, "--topo-order", "--reverse", fmt.Sprint("--max-count=", smallHistoryCommits+1))
	if err != nil || len(commits) > smallHistoryCommits {
		return nil, false, err
	}
	return idsOf(commits), true, nil
}

// publishedTips returns commits and tags that have come from a remote, or gone to one.
func (r *repo) publishedTips() []object.ID {
	// A shallow clone was cut by its remote.
	tips := parseIDs(string(readSmall(r.CommonDir, "shallow")))
	var fetched []string
	for _, setting := range r.config {
		if strings.HasPrefix(setting.Key, "remote.") && strings.HasSuffix(setting.Key, ".fetch") {
			// `git clone --single-branch --branch TAG` makes no remote branch.
			_, name, _ := strings.Cut(setting.Value, ":")
			fetched = append(fetched, name)
		}
	}
	for _, ref := range r.refs {
		isFetchedTag := strings.HasPrefix(ref.Name, "refs/tags/") && slices.Contains(fetched, ref.Name)
		if !ref.ID.IsZero() && (strings.HasPrefix(ref.Name, "refs/remotes/") || isFetchedTag) {
			tips = append(tips, ref.ID)
		}
	}
	return tips
}

// addCommits makes a suspect of each commit's message, and of each file that it brings in.
func (s *search) addCommits(ctx context.Context, runner git.Runner, commits []object.ID, standing secret.Standing) error {
	for _, commit := range commits {
		s.add(&suspect{ID: commit, Commits: []object.ID{commit}, Standing: standing})
	}
	// Every empty file has the same id, so that blob cannot be withheld.
	empty := s.Hash.Sum(object.Blob, nil)
	type removal struct{ commit, blob object.ID }
	removed := map[removal]bool{}
	first := len(s.suspects)
	err := runner.Novel(ctx, commits, func(d git.Difference) {
		var before []object.ID
		if standing != secret.Pushed && d.OldMode.IsFile() {
			before = []object.ID{d.Old}
			removed[removal{d.Commit, d.Old}] = true
		}
		if d.NewMode.IsFile() && d.New != empty && !s.t.Rules.Allowed(s.path+d.Path) {
			s.add(&suspect{Path: d.Path, ID: d.New, Commits: []object.ID{d.Commit}, Standing: standing,
				Before: append(before, d.Merged...)})
		}
	})
	for _, added := range s.suspects[first:] {
		if removed[removal{added.Commits[0], added.ID}] {
			added.Before = append(added.Before, added.ID) // it was only renamed
		}
	}
	return err
}

func (s *search) add(next *suspect) {
	name := version{next.Path, next.ID}
	if known := s.byVersion[name]; known != nil {
		known.Commits = append(known.Commits, next.Commits...)
		known.Standing = min(known.Standing, next.Standing)
		return
	}
	s.byVersion[name] = next
	s.suspects = append(s.suspects, next)
}

// run reads the suspects, and remembers the hits.
func (s *search) run(ctx context.Context) error {
	if len(s.suspects) == 0 {
		return nil
	}
	by := s.t.newJudges()
	if err := s.judgeSuspects(ctx, by, s.suspects); err != nil {
		return err
	}
	hitsOf := map[object.ID][]int{}
	for i, h := range s.Hits {
		hitsOf[h.ID] = append(hitsOf[h.ID], i)
	}
	rulingOf := func(id object.ID) (ruling secret.Ruling) {
		for _, i := range hitsOf[id] {
			ruling = stricter(ruling, s.rulingNow(s.Hits[i]))
		}
		return ruling
	}
	for _, next := range s.suspects {
		if !next.wasRead {
			s.Unread = append(s.Unread, next)
			continue
		}
		if next.Standing != secret.Pushed {
			s.excuseSuspect(by, next, rulingOf)
		}
		at := slices.IndexFunc(hitsOf[next.ID], func(i int) bool { return s.Hits[i].Path == next.Path })
		if at < 0 && isClear(next.ruling) {
			continue
		}
		if at < 0 {
			at = len(hitsOf[next.ID])
			hitsOf[next.ID] = append(hitsOf[next.ID], len(s.Hits))
			s.Hits = append(s.Hits, hit{Path: next.Path, ID: next.ID})
		}
		h := &s.Hits[hitsOf[next.ID][at]]
		h.Commits = append(h.Commits, without(next.Commits, setOf(h.Commits))...)
		h.Local = stricter(h.Local, next.ruling)
		h.Pushed = next.pushed
	}
	return state.Save(s.searchedPath(), &s.searched, state.Disposable)
}

func (s *search) rulingNow(h hit) secret.Ruling {
	if s.isUnpushed(h) {
		return h.Local
	}
	return h.Pushed
}

func (s *search) isUnpushed(h hit) bool {
	isTag := len(h.Commits) == 0
	return s.nonePushed || isTag || slices.ContainsFunc(h.Commits, func(id object.ID) bool { return s.unpushed[id] })
}

func idsOf(commits []git.Commit) []object.ID {
	ids := make([]object.ID, len(commits))
	for i, commit := range commits {
		ids[i] = commit.ID
	}
	return ids
}

// without returns a copy of ids that lacks those in set.
func without(ids []object.ID, set map[object.ID]bool) []object.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id object.ID) bool { return set[id] })
}

func setOf(ids []object.ID) map[object.ID]bool {
	set := make(map[object.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
