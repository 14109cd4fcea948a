package ferry

import (
	"cmp"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// Result is the record of a run, as `--report` and `show --json` write it.
// Its lists are never nil, but for Applied. Paths are relative to Dir, but absolute in a source or
// a synced folder. A folder's ends in "/".
type Result struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	Command []string `json:"command"`
	Dir     string   `json:"dir"`
	// Session is the name of the session that this run is, or is a pull of.
	Session string `json:"session"`
	// Trees says what has become of each tree: they land or are held one by one.
	Trees []Tree `json:"trees"`
	// From is the run that this one went on from.
	From    string `json:"from"`
	Node    string `json:"node"`
	Sandbox string `json:"sandbox"`
	Image   string `json:"image"`
	// Network is "enforced", or "advisory" if the command could go around the proxy.
	Network string `json:"network"`
	// Loosened names the flags that loosened containment.
	Loosened []string `json:"loosened"`
	// Agent is the profile that the command ran with.
	Agent string `json:"agent"`
	// Logins names the agent's logins, which [Client.RenewLogins] keeps fresh.
	Logins []string `json:"logins"`
	// Terminal says that the command has a pty.
	Terminal bool  `json:"terminal"`
	State    State `json:"state"`
	// Finished says that the command has ended. The State stays Running until
	// the result has been fetched.
	Finished bool `json:"finished"`
	// ExitCode is the command's: 128+N after signal N, 124 after the timeout.
	ExitCode    *int   `json:"exit_code"`
	TimedOut    bool   `json:"timed_out"`
	OutOfMemory bool   `json:"out_of_memory"`
	Error       *Error `json:"error"`

	Withheld []Withheld `json:"withheld"`
	// Masked are the files that travelled with a placeholder for each secret.
	Masked []Withheld `json:"masked"`
	// Skipped stayed home for another reason than being a secret.
	Skipped   []Note   `json:"skipped"`
	Changes   []Change `json:"changes"`
	Conflicts []Note   `json:"conflicts"`
	// LeftOut is what the command did that does not land.
	LeftOut []Note `json:"left_out"`
	// Merged files got the edits of both sides in the last landing or undo, and
	// Marked ones conflict markers.
	Merged  []string `json:"merged"`
	Marked  []string `json:"marked"`
	Commits []Commit `json:"commits"`
	// Applied lists those of Changes that the call which returned this Result has landed, or
	// as an Undo has taken back. It is nil if the call tried neither.
	Applied []Change `json:"-"`
	// Branch is the branch that the result was put on.
	Branch string `json:"branch"`

	// Blocked lists the hosts that the proxy refused.
	Blocked []string `json:"blocked"`
	// Unblock lists the values of --net that would have allowed those.
	Unblock []string `json:"unblock"`
	// Unreached lists the hosts that were allowed and did not answer their last request.
	Unreached []Miss `json:"unreached"`
	// Hidden lists programs of the node's that the command did not get.
	Hidden []Note `json:"hidden"`
	// Attempt counts from 1, for a run that is one of several from one snapshot.
	Attempt       *int `json:"attempt"`
	CheckExitCode *int `json:"check_exit_code"`

	// Lines is set for an attempt.
	Lines *Lines `json:"lines"`

	StartedAt time.Time  `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
	// Deadline is when the run's pod ends, with a result that has not come home.
	Deadline      *time.Time         `json:"deadline"`
	BytesSent     int64              `json:"bytes_sent"`
	BytesReceived int64              `json:"bytes_received"`
	TimingsMS     map[string]float64 `json:"timings_ms"`
}

// Tree is the checkout, a source or a synced folder.
type Tree struct {
	Dir   string `json:"dir"`
	State State  `json:"state"`
}

// Lines counts the lines of text that a run has changed.
type Lines struct {
	Added   int `json:"added"`
	Removed int `json:"removed"`
}

// State is where a run stands.
type State string

// The states of a run.
const (
	Running   = State(runs.Running)   // its result has not come home yet
	Landed    = State(runs.Landed)    // its edits are in the checkout, or on its branch
	Held      = State(runs.Held)      // its result is safe at home, and not or only partly landed
	Unchanged = State(runs.Unchanged) // the command changed nothing
	Undone    = State(runs.Undone)    // its landing was taken back
	Failed    = State(runs.Failed)    // it has no result
)

// Withheld is a path whose bytes stayed home, and the rule that kept them.
type Withheld struct {
	Path string `json:"path"`
	Rule string `json:"rule"`
	// InHistory says that only versions in history or in the index are meant.
	InHistory bool `json:"in_history"`
	// Lent says that it lies in a lent folder, where the sandbox covered it.
	Lent bool `json:"lent"`
	// Repeated says that the checkout's run before this one named it too.
	Repeated bool `json:"-"`
}

// Note is a path and the reason why it is listed.
type Note struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Change is a file, symlink or empty folder that the command changed.
type Change struct {
	Path string     `json:"path"`
	Kind ChangeKind `json:"kind"`
}

// ChangeKind is what became of a path.
type ChangeKind string

// The kinds of Change. A new mode, or a symlink for a file, counts as Modified.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// Commit is one that the command made. Once the result has landed, Ref leads
// to it in the repository at Repo, which is "" for the checkout's own.
type Commit struct {
	ID      string `json:"id"`
	Repo    string `json:"repo"`
	Ref     string `json:"ref"`
	Author  string `json:"author"`
	Subject string `json:"subject"`
}

func describe(run *runs.Run) *Result {
	r := &Result{
		ID: run.ID, Name: run.Name, Command: append([]string{}, run.Command...), Dir: run.Dir, From: run.From, Session: run.Session.Name, Trees: []Tree{},
		Node: run.Node.Name, Sandbox: cmp.Or(run.Sandbox.Kind, "ns"), Image: run.Sandbox.Image, Network: "enforced", Terminal: run.Terminal,
		Unblock: append([]string{}, run.Reports.Network.Rules...), Logins: append([]string{}, run.Agent.LoginNames()...), Unreached: describeMisses(run.Reports.Network.Unreached),
		Loosened: append([]string{}, run.Sandbox.Loosened...), Agent: run.Agent.Profile, OutOfMemory: run.Ending.OutOfMemory, Hidden: describeNotes(run.Reports.Tools.Hidden),
		State: State(run.State), Finished: run.State != runs.Running, Branch: run.Branch,
		Withheld: []Withheld{}, Masked: []Withheld{}, Skipped: []Note{}, Changes: []Change{}, Conflicts: []Note{}, LeftOut: []Note{},
		Merged: []string{}, Marked: []string{}, Commits: []Commit{}, Blocked: append([]string{}, run.Reports.Network.Blocked...),
		StartedAt: run.Started, BytesSent: run.Sent, BytesReceived: run.Received, TimingsMS: map[string]float64{},
	}
	if run.Sandbox.Advisory {
		r.Network = "advisory"
	}
	if deadline := reach.Deadline(run.Node); !deadline.IsZero() && run.State == runs.Running {
		r.Deadline = &deadline
	}
	if run.Attempt > 0 {
		r.Attempt = new(run.Attempt)
	}
	if run.Lines != nil {
		r.Lines = new(Lines(*run.Lines))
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
	if r.TimedOut = run.Ending.TimedOut; run.Ending.SetupFailed || run.Session.Name != "" {
		r.ExitCode = nil
	} else if r.TimedOut {
		r.ExitCode = new(protocol.TimeoutCode)
	} else if run.Collected && !run.Ending.Lost {
		r.ExitCode = new(run.Ending.Code)
	}
	for phase, took := range run.Timings {
		r.TimingsMS[phase] = float64(took.Microseconds()) / 1000
	}
	results, err := run.Results()
	if err != nil {
		r.Error = publicError(err)
	}
	for i := range run.Trees {
		var changes []tree.Change
		if i < len(results) {
			changes = results[i].Changes
		}
		r.addTree(&run.Trees[i], changes, run.State, len(run.Trees) > 1)
	}
	r.Withheld = append(r.Withheld, keptIn(run.Dir, run.Reports.Tools.Kept.Withheld)...)
	r.Masked = append(r.Masked, keptIn(run.Dir, run.Reports.Tools.Kept.Masked)...)
	if run.Applied != nil {
		r.Applied = []Change{}
	}
	for i, applied := range run.Applied {
		r.Applied = append(r.Applied, changesAt(&run.Trees[i], applied)...)
	}
	return r
}

func (r *Result) addTree(t *runs.Tree, changes []tree.Change, state runs.State, several bool) {
	r.Changes = append(append(r.Changes, changesAt(t, changes)...), changesAt(t, t.Reverted)...)
	r.Withheld, r.Skipped = append(r.Withheld, withheldAt(t, t.Base.Withheld)...), append(r.Skipped, notesAt(t, t.Base.Skipped)...)
	r.Masked = append(r.Masked, withheldAt(t, t.Base.Masked)...)
	r.Conflicts, r.LeftOut = append(r.Conflicts, notesAt(t, t.Conflicts)...), append(r.LeftOut, notesAt(t, t.LeftOut)...)
	r.Merged, r.Marked = append(r.Merged, pathsAt(t, t.Merged)...), append(r.Marked, pathsAt(t, t.Marked)...)
	for _, c := range t.Commits {
		r.Commits = append(r.Commits, Commit{c.ID.String(), t.AtHome(c.Repo), c.Ref, c.Author, c.Subject})
	}
	switch idle := len(changes)+len(t.Reverted)+len(t.Commits) == 0; {
	case state != runs.Held && state != runs.Landed:
	case idle:
		state = runs.Unchanged
	case t.Held:
		state = runs.Held
	case several:
		state = runs.Landed
	}
	r.Trees = append(r.Trees, Tree{t.Base.Root, State(state)})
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
		described = append(described, Note{t.AtHome(note.Path), note.Reason})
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
		described[i] = Note(note)
	}
	return described
}
