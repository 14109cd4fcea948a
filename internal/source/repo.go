package source

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/heap"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A repo is one repository of the tree being taken.
type repo struct {
	*git.Repo
	t    *builder
	path string
	// foreign says that its hash function is not the tree's, so only its files travel.
	foreign bool
	// storePath is CommonDir as a path in the tree, or "" if it lies outside.
	storePath string
	objects   *git.Objects

	config     git.Config
	head       git.Head
	checkedOut string
	refs       []git.Ref
	index      git.Index
	excludes   []byte
	hooksDir   string
	// files has, for each entry of the index, its file or nil.
	files []*file
	// converts says that some file may differ from its blob and yet be unmodified.
	converts bool

	memo        memo
	memoChanged [3]bool
	// background works out staged, memo's history and search while the tree is scanned.
	background errgroup.Group
	cancel     context.CancelFunc
	staged     map[string]*stagedFile
	search     *search

	// secrets are the committed blobs that stay home, and masks the objects that travel as masked copies.
	secrets []runs.Secret
	masks   map[object.ID]*maskedObject
	// stagedOutcomes has the blobs of the index that cannot travel as they are.
	stagedOutcomes map[version]outcome
}

// A memo caches git's answers between snapshots, each with a key made of everything that it depends on. Only
// exported fields are saved, at any depth.
type memo struct {
	HistoryKey string
	History    history

	FindingsKey string
	Findings    findings

	StagedKey string
	Staged    []stagedFile

	StagedSecretsKey string
	StagedSecrets    []stagedSecret

	// Twins has, by commit, its trees that hold masked blobs, each with its twin.
	TwinsKey string
	Twins    map[object.ID][]protocol.Masked

	CopiesKey string
	Copies    []runs.Secret
	// Stored has, by a key of path, raw bytes, attributes and filters, the blob that git makes of them.
	Stored map[string]object.ID
}

// The parts of a memo that change independently.
const (
	memoHistory = iota
	memoStaged
	memoOther
)

func (t *builder) newRepo(found *git.Repo, path string) *repo {
	own := *found
	own.TempDir = string(t.checkoutState) // which clean-up sweeps
	r := &repo{Repo: &own, t: t, path: path, foreign: found.Hash != t.Hash(), objects: found.Objects(), cancel: func() {}}
	r.storePath, _ = paths.Below(t.Root, found.CommonDir+"/")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.repos = append(t.repos, r)
	return r
}

func (t *builder) openRepo(ctx context.Context, found *git.Repo, path string) (*repo, error) {
	r := t.newRepo(found, path)
	return r, r.load(ctx, nil)
}

func (r *repo) memoPath() string {
	return r.t.checkoutState.Path("git-" + state.Key(r.path, r.CommonDir))
}

// ask asks git for what a scan needs, unless that is remembered, and reads the memo. The index is read only if withIndex.
func (r *repo) ask(ctx context.Context, withIndex bool) error {
	if r.t.Memory.recall(r) {
		r.memo, _ = state.Load[memo](r.memoPath())
		return nil
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		r.config, err = r.Config(ctx)
		return err
	})
	group.Go(func() (err error) {
		r.head, r.refs, err = r.Refs(ctx, "refs/heads", "refs/remotes", "refs/tags", "refs/replace", "refs/notes/commits")
		return err
	})
	group.Go(func() (err error) {
		r.memo, _ = state.Load[memo](r.memoPath())
		if withIndex {
			r.index, err = r.ReadIndex(ctx)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	r.t.Memory.remember(r)
	return nil
}

// load asks git for what a scan needs, and starts the rest in the background. If at is set, that commit is used as
// HEAD, and the caller has filled the index.
func (r *repo) load(ctx context.Context, at *git.Head) error {
	if err := r.ask(ctx, at == nil); err != nil {
		return err
	}
	r.excludes = r.readExcludes(ctx)
	r.hooksDir = filepath.Clean(cmp.Or(r.Path(ctx, r.config, "core.hookspath"), filepath.Join(r.CommonDir, "hooks"))) + "/"
	r.checkedOut = r.head.Branch
	if at != nil {
		r.head = *at
	}
	if r.foreign {
		return nil
	}
	// ctx may be the scan's context, which ends before the background work does.
	ctx, r.cancel = context.WithCancel(r.t.lifetime)
	r.background.Go(func() error { return r.learnHistory(ctx) })
	if at == nil {
		r.background.Go(func() error { return r.learnStaged(ctx) })
	}
	return nil
}

// readExcludes returns the ignore rules that hold beside the .gitignore files.
func (r *repo) readExcludes(ctx context.Context) []byte {
	userRules := trimBOM(r.userFile(ctx, "core.excludesfile", "ignore"))
	return slices.Concat(r.folding().Header(), userRules, []byte("\n"), trimBOM(readSmall(r.CommonDir, "info/exclude")))
}

// trimBOM skips a UTF-8 byte-order mark, as git does. It decodes nothing, because ignore rules match raw bytes.
func trimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// userFile reads the file that a setting names, or git's default for it.
func (r *repo) userFile(ctx context.Context, key, name string) []byte {
	if r.config.Has(key) && r.config.Get(key) == "" {
		return nil // this turns the default off
	}
	return readSmall(cmp.Or(r.Path(ctx, r.config, key), defaultUserFile(name)))
}

func defaultUserFile(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(os.Getenv("HOME"), ".config")), "git", name)
}

func (r *repo) close() {
	r.cancel()
	_ = r.background.Wait() // its error was reported, or follows from one that was
	r.objects.Close()
}

func (r *repo) saveMemo() error {
	if r.memoChanged == [3]bool{} {
		return nil
	}
	return state.Save(r.memoPath(), &r.memo, state.Disposable)
}

// entriesFrom returns the index from the first path that is not less than path.
func entriesFrom(entries []object.IndexEntry, path string) []object.IndexEntry {
	for range 2 {
		if len(entries) == 0 || entries[0].Path >= path {
			return entries
		}
		entries = entries[1:]
	}
	return entries[sort.Search(len(entries), func(i int) bool { return entries[i].Path >= path }):]
}

// joinIndex links each entry of the index to its file. files are those under the repository.
func (r *repo) joinIndex(files []file) {
	entries := r.index.Entries
	r.files = heap.Make[*file](len(entries), len(entries))
	next, written := 0, r.index.Written.UnixNano()
	for i := range files {
		f := &files[i]
		path := f.Path[len(r.path):]
		order := -1
		for ; next < len(entries); next++ {
			if order = strings.Compare(entries[next].Path, path); order >= 0 {
				break
			}
		}
		if order != 0 {
			if f.entry == nil {
				f.repo = r
			}
			continue
		}
		f.repo = r
		f.entry = &entries[next]
		r.files[next] = f
		f.clean = !r.foreign && statMatches(f.entry, f.Stat, written)
		next++
	}
}

// statMatches reports whether the index proves that a file with this status is unmodified.
func statMatches(e *object.IndexEntry, stat tree.Stat, written int64) bool {
	same := func(sec, nsec uint32, t int64) bool { return sec == uint32(t/1e9) && nsec == uint32(t%1e9) }
	// An entry as recent as the index may hide a change made within that instant.
	racy := max(stat.Mtime, stat.Ctime) >= written
	return e.Flags&(object.StageMask|object.IntentToAdd) == 0 && e.Mode.IsBlob() && !racy &&
		e.Stat.Size == uint32(stat.Size) && e.Stat.Ino == uint32(stat.Ino) &&
		same(e.Stat.MtimeSec, e.Stat.MtimeNsec, stat.Mtime) && same(e.Stat.CtimeSec, e.Stat.CtimeNsec, stat.Ctime)
}
