package result

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// CheckBranch refuses a name that no new branch of the repository at root can have.
func CheckBranch(ctx context.Context, root string, isRepo bool, name string) error {
	if !isRepo {
		return fault.New(fault.Usage, "--branch needs a repository, and %q is none", root).WithHint("leave out --branch, or use --hold")
	}
	if !git.ValidRefName(name) || strings.HasPrefix(name, "-") || name == "HEAD" || name == "@" {
		return fault.New(fault.Usage, "%q is no valid name for a branch", name).WithHint("use letters, digits, dashes and slashes")
	}
	head, refs, err := git.At(root).Refs(ctx, "refs/heads")
	for _, ref := range append(refs, git.Ref{Name: head.Branch}) {
		have := ref.Name + "/"
		want := "refs/heads/" + name + "/"
		if ref.Name != "" && (strings.HasPrefix(have, want) || strings.HasPrefix(want, have)) {
			return fault.New(fault.Usage, "the name %q is taken by %s", name, git.BranchName(ref.Name)).
				WithKind(fault.NameTaken).WithHint("ferry only makes new branches: choose another name")
		}
	}
	return err
}

// Branch puts the result on a new branch, in the first tree and in each other
// repository that has work, and touches no file. A plain folder's work is left out.
func (r *Result) Branch(ctx context.Context, branch runs.Branched) error {
	due := r.treesToBranch(ctx, branch.Name)
	if len(due) == 0 {
		return nil
	}
	err := r.makeBranches(ctx, due, branch.Name)
	if err == nil {
		r.run.LandedAt = time.Now()
		return r.saveEvent(branch)
	}
	if !r.run.LandingDue {
		return err
	}
	held := fault.New(fault.Held, "the result is held, since its branch could not be made: %w", err).
		WithHint("ferry apply %s --branch NAME", r.run.ID)
	if err := r.Hold(held); err != nil {
		return err
	}
	return held
}

// treesToBranch returns the trees that need the branch and do not have it yet. It notes the plain folders as left out.
func (r *Result) treesToBranch(ctx context.Context, name string) (due []*Tree) {
	for _, t := range r.Trees {
		switch {
		case t.index > 0 && t.base.Repo("") == nil:
			t.leaveOutOfBranch()
		case t.index > 0 && !t.hasWork():
		case r.run.Branch != name || !t.hasBranch(ctx, name):
			due = append(due, t)
		}
	}
	return due
}

func (t *Tree) hasBranch(ctx context.Context, name string) bool {
	id, _ := git.At(t.base.Root).Commit(ctx, "refs/heads/"+name)
	return !id.IsZero()
}

// makeBranches checks all the trees before it writes to any.
func (r *Result) makeBranches(ctx context.Context, trees []*Tree, name string) error {
	moves := make([]secretMoves, len(trees))
	for i, t := range trees {
		var err error
		if moves[i], err = t.findSecretMoves(t.Changes); err != nil {
			return err
		}
		if moved := moves[i].moved; len(moved) > 0 && r.run.LandingDue {
			return fmt.Errorf("%q: %s", t.record.AtHome(moved[0].Path), moved[0].Reason)
		}
		if err := t.checkSame(ctx); err != nil {
			return err
		}
		if err := CheckBranch(ctx, t.base.Root, t.base.Repo("") != nil, name); err != nil {
			return err
		}
	}
	for i, t := range trees {
		if err := r.makeBranch(ctx, t, name); err != nil {
			return err
		}
		r.tellSecretMoves(t, moves[i])
		t.record.Conflicts = nil
		t.record.Held = false
	}
	return nil
}

func (t *Tree) leaveOutOfBranch() {
	if t.record.Held {
		const why = "it is no repository, so its edits are on no branch; `ferry apply` lands them when given its path"
		t.record.LeftOut = append(slices.Clip(t.Notes), protocol.Note{Reason: why, Kind: protocol.NotOnBranch})
	}
}

// A brancher builds the commits of one branch in an index of its own.
type brancher struct {
	*Tree
	ctx   context.Context
	run   *runs.Run
	git   git.Runner
	guard *guard
	repo  *runs.Repo
	index tree.Manifest
	// head is what the commit that was sent holds, as the command saw it.
	head overlay
	// copies has the masked copy of each committed blob that has one.
	copies map[object.ID]object.ID
	// made has the commits that the brancher has written.
	made map[object.ID]bool
}

func (r *Result) makeBranch(ctx context.Context, t *Tree, name string) error {
	dir, err := tree.OpenDir(t.base.Root)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := t.base.Load(); err != nil {
		return err
	}
	defer r.handBack(ctx, t, &t.base.Repos[0])
	indexFile := r.run.Path("index")
	_ = os.Remove(indexFile + ".lock") // left by a process that was killed
	defer os.Remove(indexFile)
	b := &brancher{
		Tree: t, ctx: ctx, run: r.run, guard: t.newGuard(dir, nil, nil), repo: &t.base.Repos[0], index: t.base.Indexes[0], head: overlay{},
	}
	b.git = withOwnIndex(t.base.Git(b.repo), indexFile)
	b.made = map[object.ID]bool{}
	b.copies = b.repo.Copies()
	imported, refused, err := r.importRefs(ctx, t, t.allRefs())
	t.record.LeftOut = slices.Concat(t.Notes, refused)
	if err != nil {
		return err
	}
	theirs := b.repo.Head.Commit
	if i := slices.IndexFunc(imported, func(ref protocol.Ref) bool { return ref.Repo == "" && ref.Name == protocol.HeadRef }); i >= 0 {
		theirs = imported[i].ID
	}
	tip, err := b.build(theirs)
	if err != nil {
		return err
	}
	restored, err := t.rewrite(ctx, b.repo, []object.ID{tip}, func(id object.ID) bool { return b.made[id] || t.objects.Has(id) })
	if err != nil {
		return err
	}
	tip = cmp.Or(restored[tip], tip)
	// The empty old value makes git refuse a branch that has appeared meanwhile.
	_, err = b.git.Output(ctx, "", "update-ref", "-m", "ferry: run "+r.run.ID, "refs/heads/"+name, tip.String(), "")
	return err
}

// build returns the branch's tip: what was sent uncommitted, the commits up to
// theirs, then what the command left uncommitted.
func (b *brancher) build(theirs object.ID) (tip object.ID, err error) {
	if tip = b.repo.Head.Commit; !tip.IsZero() {
		if b.head, err = b.list(tip); err != nil {
			return tip, err
		}
	}
	dirty, err := b.uncommitted()
	if err != nil {
		return tip, err
	}
	line, foot := b.firstParents(theirs)
	// Where the command rewrote HEAD, the uncommitted work has no place beneath its commits.
	beneath := overlay{}
	if foot == tip {
		if beneath, err = b.before(line, dirty); err != nil {
			return tip, err
		}
	}
	if len(beneath) > 0 {
		tip, err = b.commit(tip, beneath, "Add the uncommitted work that run "+b.run.ID+" started from")
	} else {
		tip = foot
	}
	for _, id := range line {
		if err == nil {
			tip, err = b.replay(id, tip, beneath)
		}
	}
	if err != nil {
		return tip, err
	}
	rest, err := b.remainder(theirs, dirty)
	if err != nil {
		return tip, err
	}
	return b.commit(tip, rest, fmt.Sprintf("Add the edits of run %s\n\n%s", b.run.ID, strings.Join(b.run.Command, " ")))
}

// before returns the part of dirty that belongs beneath the commits of line. A
// session's base takes in what was pulled, so it may hold those commits' own edits.
func (b *brancher) before(line []object.ID, dirty overlay) (overlay, error) {
	if !b.run.BaseMoves() && !b.run.Session.Pull || len(dirty) == 0 {
		return dirty, nil
	}
	rest := maps.Clone(dirty)
	for _, commit := range line {
		changed, err := b.changedBy(commit)
		if err != nil {
			return nil, err
		}
		for path := range changed {
			delete(rest, path)
		}
	}
	return rest, nil
}

func (b *brancher) list(commit object.ID) (overlay, error) {
	entries, err := b.git.ListTree(b.ctx, commit, false)
	files := overlay{}
	for _, e := range entries {
		if e.Mode.IsBlob() {
			files[e.Path] = tree.Version{Mode: e.Mode, ID: cmp.Or(b.copies[e.ID], e.ID)}
		}
	}
	return files, err
}

// apart is why a path stays as HEAD has it, or "".
func (b *brancher) apart(c tree.Change) objection {
	for _, repo := range b.base.Repos[1:] {
		if _, tracked := b.head[c.Path]; strings.HasPrefix(c.Path, repo.Path) && !tracked {
			return objection{protocol.NotOnBranch, "it lies in another repository; `ferry apply` lands it"}
		}
	}
	if c.Old.Flags&protocol.OneWay != 0 {
		return objection{protocol.NotOnBranch, "it is ignored"}
	}
	if (c.Old.Flags|c.New.Flags)&protocol.Aside != 0 {
		return objection{protocol.Ignored, "git ignores it, or did; `ferry apply` lands it by name"}
	}
	return b.guard.never(c)
}

// uncommitted returns how the snapshot differs from HEAD, in git's stored form.
func (b *brancher) uncommitted() (overlay, error) {
	dirty, raw := overlay{}, overlay{}
	for _, e := range b.base.Manifest {
		if !e.Mode.IsBlob() || b.apart(tree.Change{Path: e.Path, Old: e.Version}).exists() {
			continue
		}
		if staged := b.index.Find(e.Path); staged.Flags&protocol.IndexClean != 0 {
			dirty[e.Path] = tree.Version{Mode: staged.Mode, ID: staged.ID}
		} else if !e.Same(b.head[e.Path]) {
			raw[e.Path] = e.Version
		}
	}
	for path := range b.head {
		sparse := object.IndexFlags(b.index.Find(path).Flags)&object.SkipWorktree != 0
		if !b.base.Manifest.Find(path).Exists() && !sparse && !b.apart(tree.Change{Path: path}).exists() {
			dirty[path] = tree.Version{}
		}
	}
	err := b.store(raw)
	maps.Copy(dirty, raw)
	maps.DeleteFunc(dirty, func(path string, version tree.Version) bool { return version.Same(b.head[path]) })
	return dirty, err
}

// remainder returns what turns the command's last commit into the files that it left.
func (b *brancher) remainder(theirs object.ID, dirty overlay) (overlay, error) {
	rest, raw := maps.Clone(dirty), overlay{}
	committed, err := b.changedBy(theirs)
	if err != nil {
		return nil, err
	}
	for path := range committed {
		// Unless a change below says otherwise, the file is as it was sent.
		if !hasPath(dirty, path) && (within(path, b.guard.local) || !b.unseen(path)) {
			rest[path] = b.head[path]
		}
	}
	for _, c := range b.Changes {
		if !c.Old.Mode.IsBlob() && !c.New.Mode.IsBlob() {
			continue
		}
		if o := b.apart(c); o.exists() {
			b.record.LeftOut = append(b.record.LeftOut, o.noteOn(c.Path))
		} else {
			raw[c.Path] = c.New
		}
	}
	err = b.store(raw)
	maps.Copy(rest, raw)
	return rest, err
}

// unseen reports whether only the command's commits tell what became of path:
// it lies outside a sparse checkout, is new and ignored, or could not be captured.
func (b *brancher) unseen(path string) bool {
	if slices.ContainsFunc(b.Notes, func(n protocol.Note) bool { return covers(n.Path, path) }) {
		return true
	}
	if hasPath(b.head, path) {
		return !b.base.Manifest.Find(path).Exists()
	}
	return b.guard.ignored.ignores(path)
}

func hasPath(o overlay, path string) bool {
	_, ok := o[path]
	return ok
}

// changedBy returns the files of commit that differ from the commit that was sent.
func (b *brancher) changedBy(commit object.ID) (files overlay, err error) {
	files = overlay{}
	if commit == b.repo.Head.Commit {
		return files, nil
	}
	from := cmp.Or(b.repo.Head.Commit, b.base.Hash.Sum(object.Tree, nil))
	err = b.git.Between(b.ctx, from, commit, func(d git.Difference) {
		onlyMasked := d.OldMode == d.NewMode && b.copies[d.Old] == d.New
		if d.OldMode != object.Gitlink && d.NewMode != object.Gitlink && !onlyMasked {
			files[d.Path] = tree.Version{Mode: d.NewMode, ID: d.New}
		}
	})
	return files, err
}

// commit returns parent if files change nothing.
func (b *brancher) commit(parent object.ID, files overlay, message string) (object.ID, error) {
	root, err := files.writeTree(b.ctx, b.git, b.base.Hash, parent)
	if err != nil {
		return parent, err
	}
	args := []string{"commit-tree", "--no-gpg-sign", root.String()}
	if !parent.IsZero() {
		if before, err := b.git.ID(b.ctx, "", "rev-parse", parent.String()+"^{tree}"); err != nil || before == root {
			return parent, err
		}
		args = append(args, "-p", parent.String())
	}
	runner := b.git
	if _, err := runner.Output(b.ctx, "", "var", "GIT_COMMITTER_IDENT"); err != nil {
		runner = runner.WithConfig("user.name=ferry", "user.email=ferry@localhost")
	}
	id, err := runner.ID(b.ctx, message+"\n", args...)
	b.made[id] = true
	return id, err
}
