package ferry

import (
	"time"

	"github.com/ferry/ferry/internal/runs"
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
