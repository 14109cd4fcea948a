package protocol

import (
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// Control is something that a client asks of a run, or of one job.
type Control struct {
	// Proceed lets the command start. Home sends it once the run is on record,
	// and until then knows that a broken stream has started nothing.
	Proceed bool
	Signal  Signal
	// Kill ends every process in the sandbox; Stop asks first.
	Kill, Stop bool
	Resize     *Size
	// Redraw makes a full-screen program paint again, after Resize.
	Redraw bool
	// Continue answers an Event.Stopped.
	Continue *Continue
	// Broken says that nobody reads stdout, or stderr, any more.
	Broken [2]bool
	// Shown has, where positive, the offset of stdout or stderr before which the
	// client will never ask again.
	Shown [2]int64
	// Leave says that the client goes on purpose, so nothing need wait for it.
	Leave bool
	// Received says that the result is safe at home.
	Received bool
}

// ConfirmEvery is how many bytes of a stream pass between one Control.Shown, or
// one Event.InputTaken, and the next. The sender keeps all that is unconfirmed.
// A channel's window cannot bound that, since it counts compressed bytes.
const ConfirmEvery = 1 << 20

// Signal is a signal by name, since systems number them differently.
type Signal string

// Signals are those that are passed on to a command.
var Signals = map[Signal]syscall.Signal{
	"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM,
	"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2,
}

// A PlainSignal reaches a command as it is. A second SIGINT of this type does not kill, as a second Ctrl-C does.
type PlainSignal syscall.Signal

// Signal makes it an os.Signal.
func (PlainSignal) Signal() {}

func (s PlainSignal) String() string { return syscall.Signal(s).String() }

// Event is news of a run.
type Event struct {
	// Progress comes now and then while a long transfer fills the workspace.
	Progress *Progress
	Started  bool
	// Ready says that a session is set up, and that its own output has ended.
	Ready bool
	// Notice is a line for the user.
	Notice string
	// InputTaken, if positive, counts the bytes of stdin that need not be sent again.
	InputTaken int64
	// Stopped is sent to an owner when a command with JobControl has stopped.
	Stopped *Stop
	// Fault ends the exchange. Before Started, the command has not run.
	Fault *fault.Error
	// Ended is the last Event of a run whose result is ready.
	Ended *Ending
}

// Progress counts bytes of files.
type Progress struct{ Done, Total int64 }

// Ending is how a command ended.
type Ending struct {
	Code     int
	TimedOut bool
	// Lost says that the supervisor died first, so Code is unknown.
	Lost bool
	// Rebooted says that the whole node went down, and files may be half written.
	Rebooted bool
	// Recaptured says that the node lost the first capture, and has made another of
	// a workspace that had lain idle, in which more may have changed than the command did.
	Recaptured  bool
	OutOfMemory bool
	// Closed says that a job was killed because the run's own command had ended.
	Closed bool
	// Expired says that a session ended because it was idle.
	Expired bool
	// SetupFailed says that Code is the set-up's, and the command never started.
	SetupFailed bool
	// Checked says that the trip's check ran, and ended with CheckCode.
	Checked   bool
	CheckCode int
	// TokenStop, if set, says that a limit on tokens has ended the sandbox. Code is then ferry's own.
	TokenStop TokenStop
}

// TimeoutCode is the exit code of a command that was stopped at its timeout.
const TimeoutCode = 124

// Result is what a command left. For each tree there follow its changes, as an
// encoded tree.Patch, and a pack if it has one; then a stream for each attachment.
type Result struct {
	// Gone says that home has already received the result, and nothing follows.
	Gone      bool
	Workspace string
	Trees     []TreeResult
	Timings   map[string]time.Duration
	Reports   Reports
	// Loose has the Notes and Kept of a run that has no tree.
	Loose TreeResult
	// Attachments name the files that come home beside the trees.
	Attachments []string
	// Basis is the View.Brought whose content the packs leave out, or "" if they are whole.
	Basis string
	// Brought, in an exchange, is the name for what home has once it keeps this content: the blobs of these
	// changes, and the objects of the commits of this and earlier exchanges.
	Brought string
}

// Reports are what a node has noticed of a command.
type Reports struct {
	Network NetworkReport
	Tools   ToolsReport
	// Usage is nil if it is not known.
	Usage *Usage
}

// TreeResult is what a command left in one tree.
type TreeResult struct {
	// Against names the manifest that the changes start from. It differs from the
	// one that the trip brought only after an exchange.
	Against tree.Key
	Refs    []Ref
	// Notes name what stayed out of the result, up to MaxNotes.
	Notes []Note
	// Kept names what the command made that no checkout can take, and that comes home in the attachment KeptArchive.
	Kept []Note
	// Output names ignored files and folders that the command wrote and that are not in the result, up to MaxOutputNames.
	Output []string
	// PackSize is zero if no pack follows.
	PackSize int64
	// CommitsAnew says that later exchanges rely on no earlier commits but those that Refs lead to.
	CommitsAnew bool
	// Edits are the large files that are not in the pack. They follow it, and then a pack of those that home has not taken, if any.
	Edits []object.Edit
}

// Ref is a name that leads to commits made in the sandbox.
type Ref struct {
	Repo string // its Path
	// Name is HeadRef, "heads/…", "tags/…", "notes/…", "stash", "stash-N" or "detached-N".
	Name string
	ID   object.ID
}

// HeadRef is the Ref.Name of the sandbox's HEAD.
const HeadRef = "head"

// Limits on a result.
const (
	MaxChanges = 1_000_000
	MaxObjects = 2_000_000
	MaxRefs    = 1000
	MaxNotes   = 200

	MaxAttachments    = 16
	MaxAttachmentSize = 1 << 30
)

// CheckFault makes a node's Fault fit to be shown and to be an exit code: a node
// must not be able to report a failure that ends in success.
func CheckFault(f *fault.Error) *fault.Error {
	if f.Code < fault.NoNode || f.Code > fault.Refused || f.Code == fault.Held {
		f.Code = fault.Transfer
	}
	migrateFault(f)
	const longest = 2000
	f.Message = f.Message[:min(len(f.Message), longest)]
	f.Hint = f.Hint[:min(len(f.Hint), longest)]
	return f
}

// IsAttachment reports whether name may be an attachment's: a short word in lower case.
func IsAttachment(name string) bool {
	return name != "" && len(name) <= 32 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz") == ""
}
