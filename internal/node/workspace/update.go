package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// An Update moves a tree in which commands are paused to another snapshot, just
// after a live Capture. All is first written to a folder that no command can
// reach, and then renamed into place through descriptors, so that a process
// which wakes up meanwhile cannot lead a write astray.
type Update struct {
	// Next is the tree that the update's packs are for.
	Next *Tree
	// Notices say what Stage has left as it is.
	Notices []string

	tree   *Tree
	spec   protocol.Tree
	writes tree.Patch
	// withGit says that each .git is replaced too.
	withGit bool
}

// BeginUpdate takes the new snapshot, and the encoded patch to make on disk.
func (t *Tree) BeginUpdate(spec protocol.Tree, writes []byte) (u *Update, err error) {
	spec.Name = t.Name
	spec.Dest = t.Dest
	spec.Lent = t.mountPoints
	u = &Update{tree: t, spec: spec, Next: t.workspace.newTree(spec, t.store, t.index)}
	if err := u.load(writes); err != nil {
		u.Close()
		return nil, err
	}
	return u, nil
}

func (u *Update) load(writes []byte) (err error) {
	if u.writes, err = tree.ParsePatch(string(writes), math.MaxInt); err != nil {
		return err
	}
	u.Next.pending = map[object.ID][]pendingFile{}
	for _, e := range u.writes {
		if err := tree.CheckPath(e.Path); err != nil {
			return err
		}
		if e.Mode.IsBlob() {
			u.Next.pending[e.ID] = nil
		}
	}
	return u.Next.load(u.spec)
}

// Writes returns the patch that Write makes on disk.
func (u *Update) Writes() tree.Patch { return u.writes }

func (u *Update) stagePath() string {
	return filepath.Join(u.tree.workspace.Dir, fmt.Sprint("stage-", u.tree.index))
}

// Close deletes what was staged, and what was replaced.
func (u *Update) Close() {
	u.Next.close()
	_ = state.RemoveAll(u.stagePath()) // the next update tries again
}

// Stage writes all new content, and changes nothing that a command sees. With
// git, the repositories follow home's too, if nothing is lost by that.
func (u *Update) Stage(git bool) (err error) {
	if err := u.Next.storing.Wait(); err != nil {
		return err
	}
	if err := state.RemoveAll(u.stagePath()); err != nil {
		return err
	}
	if err := os.Mkdir(u.stagePath(), 0o700); err != nil {
		return err
	}
	if u.Next.dir, err = tree.OpenDir(u.stagePath()); err != nil {
		return err
	}
	if u.tree.dir == nil && len(u.writes) > 0 {
		return fmt.Errorf("the folder %q is gone from the session", u.tree.Name)
	}
	if err := u.checkHidden(); err != nil {
		return err
	}
	if err := u.stageFiles(); err != nil {
		return err
	}
	if !git || slices.EqualFunc(u.tree.Repos, u.Next.Repos, sameState) {
		return nil
	}
	if reason := u.keepsGit(); reason != "" {
		const notice = "git in %s/%s keeps its own HEAD and index, since %s; the files were pushed"
		u.Notices = append(u.Notices, fmt.Sprintf(notice, protocol.WorkspaceDir, u.tree.Name, reason))
		return nil
	}
	u.withGit = true
	return u.stageGit()
}

// stageFiles writes each new file under its position in the patch, with times in home's order.
func (u *Update) stageFiles() error {
	atHome := u.Next.timesAtHome()
	var files []datedFile
	for i, e := range u.writes {
		if !e.Mode.IsBlob() {
			continue
		}
		if err := u.stageFile(fmt.Sprint(i), e); err != nil {
			return fmt.Errorf("writing %q: %w", e.Path, err)
		}
		files = append(files, datedFile{fmt.Sprint(i), atHome[e.Path]})
	}
	return dateInOrder(u.Next.dir, files, 0)
}

func (u *Update) stageFile(name string, e tree.Entry) error {
	if _, err := u.Next.create(name, e.Mode, u.Next.copyOf(e.ID)); err != nil {
		return err
	}
	return u.keepPermissions(name, e)
}

// keepPermissions gives a staged file the permissions of the one that it replaces. As in a landing, only the executable bit travels.
func (u *Update) keepPermissions(name string, e tree.Entry) error {
	var st unix.Stat_t
	err := u.at(e.Path, func(parent int, name string) error { return unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	old := tree.StatOf(&st)
	if replacesFile := err == nil && old.GitMode().IsFile(); !replacesFile || !e.Mode.IsFile() {
		return nil
	}
	perm := old.Mode & 0o777
	switch e.Mode {
	case old.GitMode():
	case object.Executable:
		perm |= perm&0o444>>2 | 0o100
	default:
		perm &^= 0o111
	}
	return unix.Fchmodat(u.Next.dir.Fd(), name, perm, 0)
}

// sameState reports whether git would find the same refs, objects, config and staged content in both.
func sameState(a, b *Repo) bool {
	const ofTheFile = protocol.IndexClean | protocol.IndexFiltered
	if !slices.Equal(a.Withheld, b.Withheld) || !slices.Equal(a.Masked, b.Masked) {
		return false
	}
	return a.Path == b.Path && string(a.Meta) == string(b.Meta) && slices.EqualFunc(a.index, b.index, func(a, b tree.Entry) bool {
		return a.Path == b.Path && a.Same(b.Version) && a.Flags&^ofTheFile == b.Flags&^ofTheFile
	})
}

// operations are the files in a .git that show one which is not finished.
var operations = []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge/onto", "rebase-apply", "sequencer", "BISECT_START"}

// keepsGit is why the repositories cannot follow home's, or "".
func (u *Update) keepsGit() string {
	if !slices.EqualFunc(u.tree.Repos, u.Next.Repos, func(a, b *Repo) bool { return a.Path == b.Path && a.History == b.History }) {
		return "home has other repositories than when the session began"
	}
	if u.tree.forced.Load() {
		return "an ignored file is staged there that home does not have"
	}
	for i, repo := range u.tree.Repos {
		root, err := u.tree.openGit(repo)
		if err != nil {
			return "its .git is gone"
		}
		defer root.Close()
		if _, err := root.Lstat("index.lock"); err == nil {
			return "a git command is at work there"
		}
		// Commits made in these are on no ref of this folder's.
		for _, name := range []string{"worktrees", "modules"} {
			if entries, _ := fs.ReadDir(noBlocking{root}, name); len(entries) > 0 {
				return "it holds worktrees or submodules that were added there"
			}
		}
		for _, name := range operations {
			if _, err := root.Lstat(name); err == nil && !repo.meta.Find(name).Exists() {
				return "a merge, rebase or the like is under way there"
			}
		}
		// Commits that were made here, and are on a branch at home by now, come back with this update.
		next := u.Next.Repos[i]
		if own := u.tree.ownRefs(repo, root); len(own) > 0 && !next.Store.Contains(&next.Repo, own) {
			return "it has commits that no branch sent from home has"
		}
	}
	return ""
}

func (u *Update) stageGit() error {
	u.Next.cache = u.tree.cache
	for i, repo := range u.Next.Repos {
		// Only a file that is as home has it may get home's word that it is clean.
		repo.index = slices.Clone(repo.index)
		for j := range repo.index {
			path := repo.Path + repo.index[j].Path
			if item := u.tree.cache.Find(path); item == nil || !item.Version().Same(u.Next.files.Find(path)) {
				repo.index[j].Flags &^= protocol.IndexClean
			}
		}
		if err := u.stageRepo(i); err != nil {
			return fmt.Errorf("writing the repository in %q: %w", u.tree.Name+"/"+repo.Path, err)
		}
	}
	return nil
}

func (u *Update) stageRepo(i int) (err error) {
	t, repo := u.tree, u.Next.Repos[i]
	staged := &Tree{Name: t.Name, index: t.index, workspace: t.workspace, store: t.store, cache: t.cache}
	dir := u.Next.dir.Join(fmt.Sprint("git-", i))
	if err := os.MkdirAll(filepath.Join(dir, repo.Path), 0o700); err != nil {
		return err
	}
	if staged.dir, err = tree.OpenDir(dir); err != nil {
		return err
	}
	defer staged.dir.Close()
	if err := staged.writeRepo(repo); err != nil {
		return err
	}
	return t.carryInto(staged, t.Repos[i])
}

// Write puts all that was staged in place.
func (u *Update) Write() error {
	stage, owner := u.Next.dir.Fd(), u.tree.workspace.Identity.Host
	for _, e := range slices.Backward(u.writes) {
		if e.Exists() {
			continue
		}
		err := u.at(e.Path, func(parent int, name string) error {
			if strings.HasSuffix(e.Path, "/") {
				return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
			}
			return unix.Unlinkat(parent, name, 0)
		})
		// A folder that holds ignored files stays.
		if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
	}
	for i, e := range u.writes {
		if !e.Exists() {
			continue
		}
		err := u.at(e.Path, func(parent int, name string) error {
			if e.Mode != object.Folder {
				return unix.Renameat(stage, fmt.Sprint(i), parent, name)
			}
			if err := unix.Mkdirat(parent, name, 0o755); err != nil || !u.tree.workspace.foreign() {
				return err
			}
			return unix.Fchownat(parent, name, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
		})
		if err != nil && (e.Mode != object.Folder || !errors.Is(err, unix.EEXIST)) {
			return err
		}
	}
	if !u.withGit {
		return nil
	}
	return u.replaceGit()
}

func (u *Update) replaceGit() error {
	stage := u.Next.dir.Fd()
	for i, repo := range u.Next.Repos {
		err := u.at(repo.Path+".git", func(parent int, name string) error {
			if err := unix.Renameat(parent, name, stage, fmt.Sprint("old-", i)); err != nil {
				return err
			}
			return unix.Renameat(stage, fmt.Sprint("git-", i, "/", repo.Path, name), parent, name)
		})
		if err != nil {
			return err
		}
	}
	return u.Next.lend()
}

// at calls do with the open folder that holds path, and path's name in it.
func (u *Update) at(path string, do func(parent int, name string) error) error {
	parent, err := u.tree.dir.Sub(tree.Parent(path))
	if err == nil {
		defer parent.Close()
		err = do(parent.Fd(), tree.Base(path))
	}
	if err != nil {
		return fmt.Errorf("writing %q in the session: %w", path, err)
	}
	return nil
}

// Spec takes the spec that the tree had, and returns the one that it has after Commit.
func (u *Update) Spec(before protocol.Tree) protocol.Tree {
	spec := u.spec
	spec.Out = before.Out
	if !u.withGit {
		spec.Repos = before.Repos
	}
	return spec
}

// Commit makes the new snapshot the one that captures compare with.
func (u *Update) Commit() {
	t, next := u.tree, u.Next
	t.owe(next.files)
	t.files = next.files
	t.excludes = next.excludes
	t.Keys.Files = next.Keys.Files
	if u.withGit {
		t.Repos = next.Repos
		t.Keys = next.Keys
		t.lent, next.lent = next.lent, t.lent
	}
}
