package ferry

import (
	"cmp"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/transport/kinds"
	"github.com/ferry/ferry/internal/tree"
)

// conclude describes a run as a method leaves it, with that method's error. It returns no Result for a nil run.
func conclude(run *runs.Run, err error) (*Result, error) {
	if run == nil {
		return nil, err
	}
	r := describe(run)
	if !run.IsOnRecord() {
		r.State = Failed
	}
	if err == nil {
		return r, nil
	}
	r.Error = publicError(err)
	return r, r.Error
}

// listOf returns a copy that is never nil, so that JSON has [] for it.
func listOf(texts []string) []string { return append([]string{}, texts...) }

func describe(run *runs.Run) *Result {
	allowed, revoked := run.Tunnels.Changed()
	r := &Result{
		ID:            run.ID,
		Name:          run.Name,
		Command:       listOf(run.Command),
		Dir:           run.Dir,
		Session:       run.Session.Name,
		From:          run.From,
		Node:          run.Node.Name,
		Sandbox:       cmp.Or(run.Sandbox.Kind, protocol.Namespaces),
		Image:         run.Sandbox.Image,
		Network:       "enforced",
		Loosened:      listOf(run.Sandbox.Loosened),
		Agent:         run.Agent.Profile,
		Conversation:  run.HasConversation(),
		Logins:        listOf(run.Agent.LoginNames()),
		Terminal:      run.Terminal,
		State:         State(run.State),
		Finished:      run.State != runs.Running,
		ExitCode:      exitCode(run, run.Ending, run.Collected),
		Usage:         describeUsage(run.Reports.Usage),
		TimedOut:      run.Ending.TimedOut,
		OutOfMemory:   run.Ending.OutOfMemory,
		TokenStop:     describeTokenStop(run.Ending.TokenStop),
		Branch:        run.Branch,
		Allowed:       listOf(allowed),
		Revoked:       listOf(revoked),
		Blocked:       listOf(run.Reports.Network.Blocked),
		Unblock:       listOf(run.Reports.Network.Rules),
		Unreached:     describeMisses(run.Reports.Network.Unreached),
		Hidden:        describeNotes(run.Reports.Tools.Hidden),
		Lines:         (*Lines)(run.Lines),
		StartedAt:     run.Started,
		BytesSent:     run.Sent,
		BytesReceived: run.Received,
		TimingsMS:     map[string]float64{},

		Trees: []Tree{}, Withheld: []Withheld{}, Masked: []Withheld{}, Skipped: []Note{}, Changes: []Change{}, Output: []string{},
		Conflicts: []Note{}, LeftOut: []Note{}, Merged: []string{}, Marked: []string{}, Commits: []Commit{},
	}
	if run.Sandbox.Advisory {
		r.Network = "advisory"
	}
	if deadline := kinds.Traits(run.Node).Deadline; !deadline.IsZero() && run.State == runs.Running {
		r.Deadline = &deadline
	}
	if run.Attempt > 0 {
		r.Attempt = new(run.Attempt)
	}
	if run.Ending.Checked {
		r.CheckExitCode = new(run.Ending.CheckCode)
	}
	if run.Error != nil {
		r.Error = publicError(run.Error)
	}
	if !run.Ended.IsZero() {
		r.EndedAt = new(run.Ended)
	}
	for phase, took := range run.Timings {
		r.TimingsMS[phase] = milliseconds(took)
	}
	r.addTrees(run)
	return r
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// exitCode is nil where no command has ended by itself or by its timeout.
func exitCode(run *runs.Run, ending protocol.Ending, hasEnded bool) *int {
	switch {
	case ending.SetupFailed || run.IsSession() || run.Session.Pull:
		return nil
	case ending.TimedOut:
		return new(protocol.TimeoutCode)
	case hasEnded && !ending.Lost:
		return new(ending.Code)
	}
	return nil
}

func (r *Result) addTrees(run *runs.Run) {
	r.NewBranches = listOf(run.NewBranches())
	r.LeftOut = append(r.LeftOut, describeNotes(run.Loose)...)
	results, err := run.Results()
	if err != nil {
		r.Error = publicError(err)
	}
	for i := range run.Trees {
		var changes []tree.Change
		if i < len(results) {
			changes = results[i].Changes
		}
		r.addTree(&run.Trees[i], changes)
		r.Trees = append(r.Trees, Tree{run.Trees[i].Top(), State(treeState(run, i, changes))})
	}
	if err == nil && run.State != runs.Running {
		r.ChangeCount = new(len(r.Changes))
	}
	r.Withheld = append(r.Withheld, keptIn(run.Dir, run.Reports.Tools.Kept.Withheld)...)
	r.Masked = append(r.Masked, keptIn(run.Dir, run.Reports.Tools.Kept.Masked)...)
	if run.Applied != nil {
		r.Applied = []Change{}
	}
	for i, applied := range run.Applied {
		r.Applied = append(r.Applied, changesAt(&run.Trees[i], applied)...)
	}
}

func (r *Result) addTree(t *runs.Tree, changes []tree.Change) {
	r.Changes = append(r.Changes, changesAt(t, changes)...)
	r.Changes = append(r.Changes, changesAt(t, t.Reverted)...)
	r.Withheld = append(r.Withheld, withheldAt(t, t.Base.Withheld)...)
	r.Masked = append(r.Masked, withheldAt(t, t.Base.Masked)...)
	r.Skipped = append(r.Skipped, notesAt(t, t.Base.Skipped)...)
	r.Conflicts = append(r.Conflicts, notesAt(t, t.Conflicts)...)
	r.LeftOut = append(r.LeftOut, notesAt(t, t.LeftOut)...)
	r.Output = append(r.Output, pathsAt(t, t.Output)...)
	r.Merged = append(r.Merged, pathsAt(t, t.Merged)...)
	r.Marked = append(r.Marked, pathsAt(t, t.Marked)...)
	for _, c := range t.Commits {
		r.Commits = append(r.Commits, Commit{c.ID.String(), t.AtHome(c.Repo), c.Ref, c.Author, c.Subject})
	}
}

// treeState says where one tree stands, since the trees of a run land or are held one by one.
func treeState(run *runs.Run, i int, changes []tree.Change) runs.State {
	switch t := &run.Trees[i]; {
	case run.State != runs.Held && run.State != runs.Landed:
		return run.State
	case len(changes)+len(t.Reverted)+len(t.Commits) == 0:
		return runs.Unchanged
	case t.Held:
		return runs.Held
	case len(run.Trees) > 1:
		return runs.Landed
	}
	return run.State
}

// The functions that end in At give a tree's paths as a Result has them.

func pathsAt(t *runs.Tree, paths []string) (described []string) {
	for _, path := range paths {
		described = append(described, t.AtHome(path))
	}
	return described
}

func notesAt(t *runs.Tree, notes []protocol.Note) (described []Note) {
	for _, note := range notes {
		described = append(described, Note{Path: t.AtHome(note.Path), Reason: note.Reason, Kind: NoteKind(note.Kind)})
	}
	return described
}

func withheldAt(t *runs.Tree, list []runs.Withheld) (described []Withheld) {
	for _, w := range list {
		described = append(described, Withheld{Path: t.AtHome(w.Path), Rule: w.Rule, InHistory: w.Past, Repeated: w.Repeated})
	}
	return described
}

// changesAt names a folder only if no change in it says as much.
func changesAt(t *runs.Tree, changes []tree.Change) (described []Change) {
	for i, c := range changes {
		isFolder := c.Old.Mode == object.Folder || c.New.Mode == object.Folder
		switch {
		case isFolder && i+1 < len(changes) && strings.HasPrefix(changes[i+1].Path, c.Path):
		case !c.Old.Exists():
			described = append(described, Change{t.AtHome(c.Path), Added})
		case !c.New.Exists():
			described = append(described, Change{t.AtHome(c.Path), Deleted})
		default:
			described = append(described, Change{t.AtHome(c.Path), Modified})
		}
	}
	return described
}

func describeNotes(list []protocol.Note) []Note {
	described := make([]Note, len(list))
	for i, note := range list {
		described[i] = Note{Path: note.Path, Reason: note.Reason, Kind: NoteKind(note.Kind)}
	}
	return described
}

// keptIn describes secrets in lent folders. Those of the checkout at root get their paths in it.
func keptIn(root string, notes []protocol.Note) (described []Withheld) {
	for _, note := range notes {
		if root != "" {
			note.Path = strings.TrimPrefix(note.Path, root+"/")
		}
		described = append(described, Withheld{Path: note.Path, Rule: note.Reason, Lent: true})
	}
	return described
}
