package propose

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/forge"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
)

// A remote is where the branch goes.
type remote struct {
	name string
	// source is what to fetch from, to see what has been pushed: its name, or its address for pushes if that is another.
	source  string
	project forge.Project
	isOnly  bool
	// fork is the project's owner, if another remote has another.
	fork string
	// sameProject names the remotes that are fetched from the project that is pushed to, or from one of its name on its site, as a fork is.
	sameProject []string
	// heads has its branches as they are now, and defaultBranch is "" if it has not said.
	heads         map[string]object.ID
	defaultBranch string
}

// sentBranch is what was checked out when the run was sent, or "".
func (p *proposer) sentBranch() string {
	base := p.run.Trees[0].Base
	if base.OfCommit {
		return strings.TrimPrefix(base.Repos[0].Head.Branch, "refs/heads/")
	}
	return strings.TrimPrefix(base.Branch, "refs/heads/")
}

// chooseRemote goes by the settings that `git push` would, on the branch or on the one that it starts from.
func (p *proposer) chooseRemote(names []string) (string, error) {
	if p.Remote != "" && !slices.Contains(names, p.Remote) {
		return "", fault.New(fault.Usage, "this repository has no remote %q", p.Remote).WithHint("`git remote` lists them")
	}
	own, sent := "branch."+p.Branch, "branch."+p.sentBranch()
	for _, name := range []string{
		p.Remote, p.config.Get(own + ".pushremote"), p.config.Get("remote.pushdefault"), p.config.Get(own + ".remote"),
		p.config.Get(sent + ".pushremote"), p.config.Get(sent + ".remote"), "origin",
	} {
		if slices.Contains(names, name) {
			return name, nil
		}
	}
	switch len(names) {
	case 0:
		return "", fault.New(fault.Usage, "this repository has no remote to push to").WithHint("add one: git remote add origin URL")
	case 1:
		return names[0], nil
	}
	return "", fault.New(fault.Usage, "this repository has several remotes, and none is its default").
		WithKind(fault.Ambiguous).WithHint("name one of %s with --remote", strings.Join(names, ", "))
}

// askRemote chooses the remote, and lists its branches.
func (p *proposer) askRemote(ctx context.Context) (r remote, err error) {
	listed, err := p.git.Output(ctx, "", "remote")
	if err != nil {
		return r, err
	}
	names := strings.Fields(listed)
	if r.name, err = p.chooseRemote(names); err != nil {
		return r, err
	}
	fetches, fetchErr := p.git.Line(ctx, "", "remote", "get-url", "--", r.name)
	pushes, pushErr := p.git.Line(ctx, "", "remote", "get-url", "--push", "--", r.name)
	if err := cmp.Or(fetchErr, pushErr); err != nil {
		return r, err
	}
	if r.source = r.name; pushes != fetches {
		r.source = pushes
	}
	// An address that git rewrites, as for a mirror, may be the only one that names the site.
	written := forge.Parse(p.config.Get("remote." + r.name + ".url"))
	if r.project = forge.Parse(pushes); !r.project.IsKnown() && (written.IsKnown() || r.project.Path == "") {
		r.project = written
	}
	r.isOnly = len(names) == 1
	for _, name := range names {
		other := forge.Parse(p.config.Get("remote." + name + ".url"))
		if other.Site == r.project.Site && other.Owner() != r.project.Owner() {
			r.fork = r.project.Owner()
		}
		isKin := other.Path != "" && other.Site == r.project.Site && path.Base(other.Path) == path.Base(r.project.Path)
		if isKin || name == r.source {
			r.sameProject = append(r.sameProject, name)
		}
	}
	refs, err := p.git.AsUser().Output(ctx, "", "ls-remote", "--symref", "--", r.source, "HEAD", "refs/heads/*")
	if err != nil {
		return r, p.remoteFailure("cannot reach the remote "+r.name, err).
			WithHint("nothing was pushed; see that `git fetch %s` works", r.name)
	}
	r.heads = map[string]object.ID{}
	for line := range strings.Lines(refs) {
		value, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if target, isSymbolic := strings.CutPrefix(value, "ref: refs/heads/"); isSymbolic && ref == "HEAD" {
			r.defaultBranch = target
		} else if name, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch && !isSymbolic {
			r.heads[name], _ = object.ParseID(value) // a zero id counts as no branch
		}
	}
	return r, nil
}

// remoteFailure passes on all that git and the server have said, since the first line seldom has the cause.
func (p *proposer) remoteFailure(what string, err error) *fault.Error {
	const mostLines = 20
	exit, isExit := errors.AsType[*git.ExitError](err)
	if !isExit {
		return fault.New(fault.Transfer, "%s: %w", what, err)
	}
	lines := slices.DeleteFunc(strings.Split(exit.Stderr, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	for _, line := range lines[max(0, len(lines)-mostLines):] {
		p.call.Notice("git: %.500s", strings.TrimSpace(line))
	}
	return fault.New(fault.Transfer, "%s", what)
}

// baseBranch is the one that the run was sent from, under the name that the remote has for it. It is "" for the default.
func (p *proposer) baseBranch() string {
	sent := p.sentBranch()
	upstream := strings.TrimPrefix(p.config.Get("branch."+sent+".merge"), "refs/heads/")
	isFromAnother := p.config.Get("branch."+sent+".remote") != p.remote.name && p.remote.fork != ""
	switch {
	case p.Base != "":
		return p.Base
	case sent == p.Branch:
	case upstream != "" && isFromAnother:
		return upstream
	case p.remote.fork != "":
		return "" // the fork's branches say nothing of those that the request can go to
	case !p.remote.heads[sent].IsZero():
		return sent
	case !p.remote.heads[upstream].IsZero():
		return upstream
	}
	return p.remote.defaultBranch
}

// checkNameIsFree refuses a branch that the remote has, unless it came from this run or an earlier round. The command may
// have chosen the name, and a push would add to somebody else's branch without any force.
func (p *proposer) checkNameIsFree(ctx context.Context) error {
	theirs := p.remote.heads[p.Branch]
	if theirs.IsZero() {
		return nil
	}
	if mark := p.call.Home.MarkOf(p.run, 0, p.Branch); mark != nil {
		if err := p.fetch(ctx, theirs); err != nil {
			return err
		}
		if p.git.IsAncestor(ctx, mark.First, theirs) || p.git.IsAncestor(ctx, mark.Pushed, theirs) {
			return nil
		}
	}
	return fault.New(fault.Usage, "%s has a branch %s without the commits of this run; nothing was pushed", p.remote.name, p.Branch).
		WithKind(fault.NameTaken).WithHint("ferry never forces: choose another name with --branch")
}

// fetch gets the commit that the remote's branch is at, unless it is here. It moves no ref.
func (p *proposer) fetch(ctx context.Context, commit object.ID) error {
	if found, err := p.git.Commit(ctx, commit.String()); err != nil || !found.IsZero() {
		return err
	}
	_, err := p.git.AsUser().Output(ctx, "", "fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=",
		"--", p.remote.source, "refs/heads/"+p.Branch)
	if err != nil {
		return p.remoteFailure("cannot fetch branch "+p.Branch, err).WithHint("nothing was pushed; try again")
	}
	return nil
}

// A commit is one that is to be pushed.
type commit struct {
	id object.ID
	git.CommitText
}

// unpublished lists the commits of tip that no remote is known to have, parents first.
func (p *proposer) unpublished(ctx context.Context, tip object.ID) ([]commit, error) {
	return p.commitsBut(ctx, tip, "--remotes")
}

// commitsBut lists the commits of tip that are neither on the remote's branches nor on the refs that some options of rev-list name.
func (p *proposer) commitsBut(ctx context.Context, tip object.ID, refs ...string) (commits []commit, err error) {
	revisions := tip.String() + "\n" + git.Lines("^", slices.DeleteFunc(slices.Collect(maps.Values(p.remote.heads)), object.ID.IsZero))
	listed, err := p.git.Commits(ctx, revisions, slices.Concat([]string{"--topo-order", "--reverse", "--not"}, refs, []string{"--not"})...)
	if err != nil {
		return nil, err
	}
	objects := p.git.Objects()
	defer objects.Close()
	for _, each := range listed {
		_, content, err := object.ReadAll(objects, each.ID, maxRead)
		if err != nil {
			return nil, err
		}
		commits = append(commits, commit{each.ID, git.ParseCommit(string(content))})
	}
	return commits, nil
}

// push moves the branch here to the draft's tip, and pushes it. The user's hooks run, as for any push.
func (p *proposer) push(ctx context.Context, d draft) error {
	if err := p.opened.MoveBranch(ctx, p.Branch, d.local, d.tip, !d.isMerged); err != nil {
		return err
	}
	if err := p.saveMark(d.mark); err != nil {
		return err
	}
	ref := "refs/heads/" + p.Branch
	// The commit is named by its id, since that is what has been checked.
	_, err := p.git.AsUser().Output(ctx, "", "push", "--no-follow-tags", "--", p.remote.name, d.tip.String()+":"+ref)
	if err != nil {
		return p.remoteFailure("branch "+p.Branch+" could not be pushed", err).
			WithHint("the branch is safe here; mend the cause, then: ferry pr %s", p.run.ID)
	}
	if !p.config.Has("branch." + p.Branch + ".merge") {
		// This is for the user's own `git pull`. It fails in a clone that tracks a single branch.
		_, _ = p.git.Output(ctx, "", "branch", "--set-upstream-to=refs/remotes/"+p.remote.name+"/"+p.Branch, "--", p.Branch)
	}
	d.mark.Pushed = d.tip
	d.mark.Uncommitted = nil
	return p.saveMark(d.mark)
}

func (p *proposer) saveMark(mark runs.BranchMark) error {
	mark.Run = p.run.ID
	p.run.Trees[0].SetMark(mark)
	return p.run.Save()
}
