package watch

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/tree"
)

// A gitState knows when git has put other files in the checkout than those that the user works on with the
// sandbox: another branch's, or what a stash leaves. Those are no edits, and must neither be sent nor landed on.
type gitState struct {
	// repo is nil for a plain folder.
	repo *git.Repo
	// stamp is the status of git's files when they were last read.
	stamp []tree.Stat
	// stashes lists those that there were when the watch began.
	stashes []string

	// pause is why nothing may move, or "". newBranch is a branch that was made at the same commit, and that the watch follows.
	pause, newBranch string
}

// gitCalm is how long git's files must lie still. A checkout moves HEAD only after it has written the index.
const gitCalm = 50 * time.Millisecond

func newGitState(ctx context.Context, repo *git.Repo) (g *gitState, err error) {
	g = &gitState{repo: repo}
	if repo == nil {
		return g, nil
	}
	g.stashes, err = g.listStashes(ctx)
	return g, err
}

func (g *gitState) takeStamp() (stamp []tree.Stat) {
	if g.repo == nil {
		return nil
	}
	for _, dir := range slices.Compact([]string{g.repo.GitDir, g.repo.CommonDir}) {
		for _, name := range []string{"HEAD", "index", "index.lock", "logs/refs/stash", "reftable/tables.list"} {
			var st unix.Stat_t
			_ = unix.Lstat(filepath.Join(dir, name), &st) // one that is not there has the zero status
			stamp = append(stamp, tree.StatOf(&st))
		}
	}
	return stamp
}

// hasMoved reports whether git has been at work since read. It starts no process.
func (g *gitState) hasMoved() bool { return !slices.Equal(g.stamp, g.takeStamp()) }

// read waits for git to finish, and decides whether the watch of branch must pause.
func (g *gitState) read(ctx context.Context, branch string) error {
	for try := 0; try < 20 && g.hasMoved(); try++ {
		g.stamp = g.takeStamp()
		if slices.ContainsFunc(g.stamp, func(s tree.Stat) bool { return time.Since(time.Unix(0, s.Ctime)).Abs() < gitCalm }) {
			time.Sleep(gitCalm)
		}
	}
	now, err := g.repo.Branch(ctx)
	if err != nil {
		return err
	}
	stashes, err := g.listStashes(ctx)
	if err != nil {
		return err
	}
	// All worktrees share one list of stashes, in which each names its branch.
	label := "n " + strings.TrimPrefix(branch, "refs/heads/") + ":"
	isNew := func(stash string) bool {
		return !slices.Contains(g.stashes, stash) && (branch == "" || strings.Contains(stash, label))
	}
	g.newBranch = ""
	switch {
	case now != branch && !g.switchedInPlace(ctx, branch, now):
		g.pause = fmt.Sprintf("the run is on %s, and %s is checked out here; it goes on when you switch back",
			git.BranchName(branch), git.BranchName(now))
	case slices.ContainsFunc(stashes, isNew):
		g.pause = "you have stashed your edits; it goes on after `git stash pop`, and a new watch takes your files as they are"
	default:
		g.pause = ""
		g.newBranch = now
	}
	return nil
}

// switchedInPlace reports whether the user has gone from one branch to another at the same commit, as `git switch -c` does.
func (g *gitState) switchedInPlace(ctx context.Context, from, to string) bool {
	// With no log, the answer is no.
	listed, _ := g.repo.Output(ctx, "", "log", "-g", "-n", "50", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
	entries := slices.Collect(strings.Lines(listed))
	step := fmt.Sprintf(" checkout: moving from %s to %s\n", strings.TrimPrefix(from, "refs/heads/"), strings.TrimPrefix(to, "refs/heads/"))
	// Only the last switch counts. An earlier one between the two, such as that which made the branch, says nothing of its files now.
	i := slices.IndexFunc(entries, func(entry string) bool { return strings.Contains(entry, " checkout: moving from ") })
	if i < 0 || i+1 == len(entries) {
		return false
	}
	commit, isStep := strings.CutSuffix(entries[i], step)
	return isStep && strings.HasPrefix(entries[i+1], commit)
}

// listStashes returns each stash's id and message.
func (g *gitState) listStashes(ctx context.Context) ([]string, error) {
	listed, err := g.repo.Output(ctx, "", "stash", "list", "--no-show-signature", "--format=%H %gs")
	return slices.Collect(strings.Lines(listed)), err
}
