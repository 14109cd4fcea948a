package ferry

import (
	"time"

	"github.com/ferry/ferry/internal/protocol"

	"github.com/ferry/ferry/internal/runs"
)

// Result is the record of a run, as `--report` and `show --json` write it.
// Its lists are never nil, but for Applied. Paths are relative to Dir, but absolute in a source or
// a synced folder. A folder's ends in "/".
type Result struct {
	// ID identifies the run to the other commands.
	ID string `json:"id"`
	// Name is the one that --name gave the run.
	Name string `json:"name"`
	// Command is the program and its arguments.
	Command []string `json:"command"`
	// Dir is the root of the run's checkout.
	Dir string `json:"dir"`
	// Session is the name of the session that this run is, or is a pull of.
	Session string `json:"session"`
	// Trees says what has become of each tree, since each lands or is held on its own.
	Trees []Tree `json:"trees"`
	// From is the run that this one went on from.
	From string `json:"from"`
	// Node is where the run took place.
	Node string `json:"node"`
	// Sandbox is "ns", "docker", "podman", "pod" or "none", or "inherited" for a run inside another run's sandbox.
	Sandbox string `json:"sandbox"`
	// Image is that of the container or pod.
	Image string `json:"image"`
	// Network is "enforced", or "advisory" if the command could go around the proxy.
	Network string `json:"network"`
	// Loosened names the flags that loosened containment.
	Loosened []string `json:"loosened"`
	// Agent is the profile that the command ran with.
	Agent string `json:"agent"`
	// Conversation says that the run has brought one of the agent's home, which Options.From resumes.
	Conversation bool `json:"conversation"`
	// Logins names the agent's logins that the run uses. [Client.RenewLogins] keeps them fresh.
	Logins []string `json:"logins"`
	// Terminal says that the command has a pty.
	Terminal bool `json:"terminal"`
	// State says what has become of the run's result.
	State State `json:"state"`
	// Finished says that the command has ended. State stays "running" until the result has been fetched.
	Finished bool `json:"finished"`
	// NodeError says why the node of a run that is out could not be asked how it is doing. Otherwise it is nil.
	NodeError *Error `json:"node_error"`
	// Activity says what the command is doing. It is nil if that is not known, and once the command has ended.
	Activity *Activity `json:"activity"`
	// Usage counts the tokens that the command has used. It is nil if they are not known.
	Usage *Usage `json:"usage"`
	// ExitCode is the command's, or nil if it has none yet. It is 128+N after signal N, 124 after the timeout,
	// and 85 after --max-tokens.
	ExitCode *int `json:"exit_code"`
	// TimedOut says that the timeout ended the command.
	TimedOut bool `json:"timed_out"`
	// OutOfMemory says that a lack of memory ended the command.
	OutOfMemory bool `json:"out_of_memory"`
	// TokenStop says why --max-tokens stopped the command. It is nil if that did not.
	TokenStop *TokenStop `json:"token_stop"`
	// Error is ferry's own failure, or nil. A command that fails is no such failure.
	Error *Error `json:"error"`

	// Withheld lists the secrets that stayed home.
	Withheld []Withheld `json:"withheld"`
	// Masked lists the files that travelled with a placeholder for each secret.
	Masked []Withheld `json:"masked"`
	// Skipped lists what stayed home for another reason than being a secret.
	Skipped []Note `json:"skipped"`
	// Changes lists what the command changed. For a run that is out it has the changes so far, and of very many only the first.
	Changes []Change `json:"changes"`
	// ChangeCount counts all the changes. It is nil for a run that is out, if its node has not said how many there are.
	ChangeCount *int `json:"change_count"`
	// Conflicts lists the paths that kept the result from landing.
	Conflicts []Note `json:"conflicts"`
	// LeftOut lists what the command did that does not land.
	LeftOut []Note `json:"left_out"`
	// Output lists some of the ignored files and folders that the command wrote and that did not come home, but no dependencies or caches.
	Output []string `json:"output"`
	// Merged lists the files that got the edits of both sides in the last landing or undo.
	Merged []string `json:"merged"`
	// Marked lists the files that the last landing or undo wrote conflict markers into.
	Marked []string `json:"marked"`
	// Commits lists the commits that the command made.
	Commits []Commit `json:"commits"`
	// Applied lists those of Changes that the call which returned this Result has landed, or
	// as an Undo has taken back. It is nil if the call tried neither.
	Applied []Change `json:"-"`
	// Branch is the branch that the result was put on.
	Branch string `json:"branch"`
	// NewBranches names the branches that the command made, and that `ferry apply --branch` adopts.
	NewBranches []string `json:"new_branches"`

	// Allowed lists the rules that `ferry allow` has added, even if they were revoked later.
	Allowed []string `json:"allowed"`
	// Revoked lists the rules that `ferry allow --revoke` has closed, and that were not allowed again.
	Revoked []string `json:"revoked"`
	// Blocked lists the hosts that the proxy refused, and that have not been allowed since.
	Blocked []string `json:"blocked"`
	// Unblock lists the values of --net that would have allowed the hosts in Blocked.
	Unblock []string `json:"unblock"`
	// Unreached lists the hosts that were allowed and did not answer their last request.
	Unreached []Miss `json:"unreached"`
	// Hidden lists what a failed command looked for and the sandbox lacked, each with the flag that would help as its reason.
	Hidden []Note `json:"hidden"`
	// Attempt is the run's number, from 1, among several from one snapshot. It is nil for any other run.
	Attempt *int `json:"attempt"`
	// CheckExitCode is that of the command in --check, or nil if none has run.
	CheckExitCode *int `json:"check_exit_code"`

	// Lines counts the lines that an attempt has changed. It is nil for any other run.
	Lines *Lines `json:"lines"`

	// StartedAt is when the run began.
	StartedAt time.Time `json:"started_at"`
	// EndedAt is when the run ended, or nil until then.
	EndedAt *time.Time `json:"ended_at"`
	// Deadline is when the run's pod ends, as long as its result has not come home. Otherwise it is nil.
	Deadline *time.Time `json:"deadline"`
	// BytesSent counts what went to the node, without the node's own program.
	BytesSent int64 `json:"bytes_sent"`
	// BytesReceived counts what came back from the node.
	BytesReceived int64 `json:"bytes_received"`
	// TimingsMS has the milliseconds of each phase: "snapshot" and "connect", which overlap, then "prepare", "setup", "command",
	// "capture", "check", "receive" and "land". The entry "total" ends when `ferry run` returns, so with --detach it ends as the
	// command starts.
	// With services, "services" is the part of "prepare" that they took.
	TimingsMS map[string]float64 `json:"timings_ms"`
}

// Tree is the checkout, a source or a synced folder.
type Tree struct {
	// Dir is the tree's folder at home.
	Dir string `json:"dir"`
	// State says what has become of the edits to this tree.
	State State `json:"state"`
}

// Lines counts the lines of text that a run has changed.
type Lines struct {
	// Added counts the new lines.
	Added int `json:"added"`
	// Removed counts the lines that are gone.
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
	// Path names the file or folder.
	Path string `json:"path"`
	// Rule names the rule that matched it.
	Rule string `json:"rule"`
	// InHistory says that only versions in history or in the index are meant.
	InHistory bool `json:"in_history"`
	// Lent says that the file lies in a lent folder, where the sandbox covered it.
	Lent bool `json:"lent"`
	// Repeated says that the checkout's run before this one named it too.
	Repeated bool `json:"-"`
}

// Note is a path and the reason why it is listed.
type Note struct {
	// Path names the file or folder.
	Path string `json:"path"`
	// Reason says why it is listed.
	Reason string `json:"reason"`
	// Kind is for programs to go by. Reason is for people, and its wording may change.
	Kind NoteKind `json:"kind"`
}

// NoteKind says why a path is listed, in a word that keeps its meaning.
type NoteKind string

// The kinds of Note in Skipped and LeftOut.
const (
	NoteNotSent     = NoteKind(protocol.NotSent)        // it stayed home, though it is no secret
	NoteNotCaptured = NoteKind(protocol.NotCaptured)    // the node could not put it in the result
	NoteProtected   = NoteKind(protocol.Protected)      // a program at home would run or obey it, so it lands only by name
	NoteIgnored     = NoteKind(protocol.Ignored)        // git ignores it, so it lands only by name
	NoteForbidden   = NoteKind(protocol.Forbidden)      // it would replace a file that was not sent, or is unsafe, so it cannot land
	NoteNotOnBranch = NoteKind(protocol.NotOnBranch)    // a branch cannot hold it
	NoteRefRefused  = NoteKind(protocol.RefRefused)     // a ref that the command made was not imported
	NoteWithheld    = NoteKind(protocol.SecretWithheld) // it is a secret, so a copy of its folder lacks it
	NoteMasked      = NoteKind(protocol.SecretMasked)   // its copy has a placeholder for each secret
)

// The kinds of Note in Conflicts.
const (
	NoteConflict          = NoteKind(protocol.Conflict)          // the two sides cannot be combined
	NoteChangedSinceStart = NoteKind(protocol.ChangedSinceStart) // it changed at home during a strict run
	NoteBranchSwitched    = NoteKind(protocol.BranchSwitched)    // another branch is checked out now
	NoteStoredForm        = NoteKind(protocol.StoredForm)        // it came back as git stores it, such as an LFS pointer
	NoteSecretMoved       = NoteKind(protocol.SecretMoved)       // it would land with a placeholder for a secret
)

// The kinds of Note in Hidden.
const (
	NoteToolHidden = NoteKind(protocol.ToolHidden) // the sandbox hides a program that the command looked for
	NoteFolderLent = NoteKind(protocol.FolderLent) // the command could not remove a lent folder

	NoteFileWithheld     = NoteKind(protocol.FileWithheld)     // the command looked for a file that is withheld
	NoteFileIgnored      = NoteKind(protocol.FileIgnored)      // the command looked for a path that is ignored
	NoteVariableUnset    = NoteKind(protocol.VariableUnset)    // the command asked for a variable that is set only at home
	NoteOutsideReference = NoteKind(protocol.OutsideReference) // the file refers to something that does not travel
	NoteOwnSandbox       = NoteKind(protocol.OwnSandbox)       // the program cannot start its own sandbox
)

// Change is a file, symlink or empty folder that the command changed.
type Change struct {
	// Path names the file, symlink or empty folder.
	Path string `json:"path"`
	// Kind says what happened to it.
	Kind ChangeKind `json:"kind"`
}

// ChangeKind is what became of a path.
type ChangeKind string

// The kinds of Change.
const (
	Added    ChangeKind = "added"    // the path is new
	Modified ChangeKind = "modified" // its content or mode has changed, or a symlink has replaced a file
	Deleted  ChangeKind = "deleted"  // the path is gone
)

// Commit is one that the command made. Once the result has landed, Ref leads
// to it in the repository at Repo, which is "" for the checkout's own.
type Commit struct {
	// ID is the commit's hash.
	ID string `json:"id"`
	// Repo is the path of its repository, or "" for the checkout's own.
	Repo string `json:"repo"`
	// Ref leads to the commit once the result has landed.
	Ref string `json:"ref"`
	// Author is the commit's author.
	Author string `json:"author"`
	// Subject is the first line of its message.
	Subject string `json:"subject"`
}
