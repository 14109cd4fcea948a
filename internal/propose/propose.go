// Package propose takes a result to a pull request: it makes the branch, pushes that with the user's own git, and opens the request.
// All of it happens at home, so no sandbox needs a token. Start with Run.
package propose

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/forge"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
)

// Options say how to make a pull request. Each that is left unset has a default.
type Options struct {
	// Branch is pushed to Remote, and is to be merged into Base.
	Branch, Remote, Base string
	Title, Body          string
	Draft                bool
	// Allow lets protected paths onto the branch, and lets paths be pushed that seem to hold a secret.
	Allow []string
	// Uncommitted is asked whether to push the work that was uncommitted when the run was sent, or
	// to take it off the branch. Without it, such work is an error.
	Uncommitted func(paths []string) (push bool, err error)
	// Confirm, if set, is shown the request before anything is pushed. Its error ends the call.
	Confirm func(Request) error
}

// A Request is a pull request, or what is to become one. Its texts come from the command, so escape them for a terminal.
type Request struct {
	Branch, Remote, Base string
	// Title and Body are empty if the request was open already.
	Title, Body string
	// Commits has the subjects of the commits that no remote had, oldest first.
	Commits []string
	// URL is the address of the request if IsOpen, and otherwise that of the page which opens it, if there is one.
	URL    string
	IsOpen bool
}

// A proposer is one call of Run.
type proposer struct {
	Options
	call   *call.Call
	run    *runs.Run
	opened *result.Result
	git    git.Runner
	config git.Config
	remote remote
}

// Run makes or updates the pull request for a run's result. The caller holds the run's lock.
func Run(ctx context.Context, c *call.Call, run *runs.Run, opened *result.Result, options Options) (_ *Request, err error) {
	if run.State == runs.Unchanged {
		return nil, fault.New(fault.Usage, "run %s changed nothing, so there is nothing to propose", run.ID).
			WithKind(fault.NoResult).WithHint("`ferry ls` lists the other runs")
	}
	base := run.Trees[0].Base
	if base.Repo("") == nil {
		return nil, fault.New(fault.Usage, "a pull request needs a repository, and %q is none", base.Root).
			WithHint("land the result with: ferry apply %s", run.ID)
	}
	p := &proposer{Options: options, call: c, run: run, opened: opened, git: git.At(base.Root)}
	p.Branch = cmp.Or(p.Branch, p.defaultBranch(ctx))
	if p.config, err = p.git.Config(ctx); err != nil {
		return nil, err
	}
	defer opened.HandBack(ctx)
	if p.remote, err = p.askRemote(ctx); err != nil {
		return nil, err
	}
	if err := p.checkNameIsFree(ctx); err != nil {
		return nil, err
	}
	said := p.lastMessage()
	draft, err := p.makeBranch(ctx, headline(said))
	if err != nil {
		return nil, err
	}
	if draft, err = p.makeReady(ctx, draft); err != nil {
		return nil, err
	}
	return p.publish(ctx, draft, said)
}

// defaultBranch is the one that the result or an earlier round is on, or the command's own, or one named after the run.
func (p *proposer) defaultBranch(ctx context.Context) string {
	if marks := p.call.Home.Marks(p.run, 0); len(marks) > 0 {
		if i := slices.IndexFunc(marks, func(m runs.BranchMark) bool { return !m.Pushed.IsZero() }); i >= 0 {
			return marks[i].Name
		}
		return marks[0].Name
	}
	if own := p.opened.OwnBranch(); own != "" {
		return own
	}
	if p.run.Name != "" && git.ValidRefName(p.run.Name) {
		if id, _ := p.git.Commit(ctx, "refs/heads/ferry/"+p.run.Name); id.IsZero() {
			return "ferry/" + p.run.Name
		}
	}
	return "ferry/" + p.run.ID
}

// A draft is the branch as it is to be pushed. Nothing refers to its commits yet, unless tip is still local.
type draft struct {
	mark runs.BranchMark
	// local is where the branch stands here.
	local, tip object.ID
	// isMerged says that tip has commits which came from the remote.
	isMerged bool
}

func (p *proposer) makeBranch(ctx context.Context, message string) (d draft, err error) {
	isPartial := p.run.State == runs.Held && p.run.CountLanded() > 0
	if err := p.opened.Branch(ctx, result.Branching{Name: p.Branch, Allow: p.Allow, Message: message}); err != nil {
		return d, err
	}
	if isPartial {
		p.call.Notice("branch %s has all of run %s, also what you have not applied", p.Branch, p.run.ID)
	} else if path := p.opened.EditedSinceLanding(ctx); path != "" {
		p.call.Notice("branch %s has %q as the command left it, without your own edits", p.Branch, path)
	}
	p.tellLeftOut()
	mark := p.run.Trees[0].Mark(p.Branch)
	if mark == nil {
		return d, fault.New(fault.Usage, "an earlier ferry made branch %s, and did not note whose work it has", p.Branch).
			WithHint("choose another name with --branch")
	}
	d.mark = *mark
	d.local, err = p.git.Commit(ctx, "refs/heads/"+p.Branch)
	d.tip = d.local
	return d, err
}

func (p *proposer) tellLeftOut() {
	const most = 10
	notes := p.run.Trees[0].LeftOut
	for _, note := range notes[:min(len(notes), most)] {
		p.call.Notice("not on the branch: %s (%s)", note.Path, note.Reason)
	}
	if slices.ContainsFunc(notes, func(n protocol.Note) bool { return n.Kind == protocol.Protected }) {
		p.call.Notice("read a protected file with `ferry diff %[1]s`, then add it with `ferry pr %[1]s --allow PATH`", p.run.ID)
	}
	for _, other := range p.run.Trees[1:] {
		if other.Mark(p.Branch) != nil {
			p.call.Notice("%s has a branch %s too, which is not pushed", other.Base.Root, p.Branch)
		}
	}
}

// publish checks the draft's commits, asks the user, pushes, and opens the request unless it is open.
func (p *proposer) publish(ctx context.Context, d draft, said string) (*Request, error) {
	commits, err := p.unpublished(ctx, d.tip)
	if err != nil {
		return nil, err
	}
	if d.mark.First.IsZero() {
		return nil, fault.New(fault.Usage, "nothing of run %s can be on a branch, so nothing was pushed", p.run.ID).
			WithKind(fault.NoResult).WithHint("see what it left out with: ferry show %s", p.run.ID)
	}
	if err := p.checkSecrets(ctx, d.tip); err != nil {
		return nil, err
	}
	request := &Request{Branch: p.Branch, Remote: p.remote.name, Base: p.baseBranch()}
	for _, commit := range commits {
		request.Commits = append(request.Commits, subjectOf(commit.Message))
	}
	asked := forge.Request{Branch: p.Branch, Base: request.Base, Fork: p.remote.fork, Draft: p.Draft}
	tool, hasTool := forge.FindTool(ctx, p.run.Trees[0].Base.Root, p.remote.project, p.remote.isOnly)
	if hasTool && !p.remote.heads[p.Branch].IsZero() {
		request.URL, _ = tool.Find(ctx, asked) // if the tool cannot list requests, it says why when it is to open one
		request.IsOpen = request.URL != ""
	}
	if !request.IsOpen {
		request.Title, request.Body = p.describe(ctx, d, said)
	} else if p.Title+p.Body != "" {
		p.call.Notice("the request is open already, and keeps its title and body")
	}
	if p.Confirm != nil && (!request.IsOpen || d.tip != p.remote.heads[p.Branch]) {
		if err := p.Confirm(*request); err != nil {
			return nil, err
		}
	}
	if err := p.push(ctx, d); err != nil || request.IsOpen {
		return request, err
	}
	if hasTool {
		asked.Title = request.Title
		asked.Body = request.Body
		request.URL, err = tool.Open(ctx, asked)
		if request.IsOpen = err == nil; request.IsOpen {
			return request, nil
		}
		p.call.Notice("the branch is pushed, but no request was opened: %v", err)
	}
	request.URL = p.remote.project.CompareAddress(request.Base, p.Branch)
	return request, ctx.Err()
}
