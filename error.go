package ferry

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferry/ferry/internal/fault"
)

// Error says what happened and what is safe. Its Hint says what to do.
type Error struct {
	// Code is the class of the failure, and the exit code of the ferry command.
	Code Code `json:"code"`
	// Kind lets programs tell errors apart. Message and Hint are for people, and their wording may change.
	Kind ErrorKind `json:"kind"`
	// Message says what happened, and what is safe.
	Message string `json:"message"`
	// Hint says what to do next.
	Hint string `json:"hint"`

	cause error
	// hasOwnHint is false if Hint is only the general one.
	hasOwnHint bool
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the cause, such as a context's error.
func (e *Error) Unwrap() error { return e.cause }

// Code is the class of an Error, and the ferry command's exit code for it.
type Code int

// The classes of Error.
const (
	CodeUsage       = Code(fault.Usage)       // wrong usage or config
	CodeNoNode      = Code(fault.NoNode)      // no node can take the run
	CodeCredential  = Code(fault.Credential)  // a credential is missing or unreadable
	CodeTransfer    = Code(fault.Transfer)    // snapshot or transfer failed
	CodeHeld        = Code(fault.Held)        // the result is safe but could not be landed
	CodeUncontained = Code(fault.Uncontained) // the command cannot be contained as asked
	CodeRefused     = Code(fault.Refused)     // refused by a limit or rule
)

// ErrorKind says what went wrong, in a word that keeps its meaning. Every Error has one of the kinds below.
// A later version may give a kind of its own to an error that has only a general one now. Its Code then stays the same.
type ErrorKind string

// The specific kinds of Error.
const (
	KindNoRun        = ErrorKind(fault.NoRun)        // no run has that id or name, or it has been dropped
	KindNoSession    = ErrorKind(fault.NoSession)    // no session of that name is up
	KindNoResult     = ErrorKind(fault.NoResult)     // the run failed, and has no result
	KindNoFolder     = ErrorKind(fault.NoFolder)     // a command cannot enter the folder that it is to start in
	KindNotFound     = ErrorKind(fault.NotFound)     // a file, folder, node or output is not there
	KindIsFolder     = ErrorKind(fault.IsFolder)     // a folder is where a file was wanted
	KindNotFolder    = ErrorKind(fault.NotFolder)    // a path leads through something that is no folder
	KindPermission   = ErrorKind(fault.Permission)   // a file or folder may not be read or written
	KindNoSpace      = ErrorKind(fault.NoSpace)      // a disk or quota is full
	KindTooLarge     = ErrorKind(fault.TooLarge)     // what was to be sent is over a size limit
	KindAmbiguous    = ErrorKind(fault.Ambiguous)    // more than one run could be meant
	KindStillRunning = ErrorKind(fault.StillRunning) // the run or session has to end first
	KindNameTaken    = ErrorKind(fault.NameTaken)    // a branch, or a session with other settings, has that name
	KindConflict     = ErrorKind(fault.Conflict)     // edits conflict, and nothing was written
	KindSetupFailed  = ErrorKind(fault.SetupFailed)  // the set-up failed, so the command was not started
	KindCutOff       = ErrorKind(fault.CutOff)       // the sandbox ended under the command
	KindInterrupted  = ErrorKind(fault.Interrupted)  // a signal came, or the call's context ended
	KindDamaged      = ErrorKind(fault.Damaged)      // something that ferry has stored is damaged
	KindTokenLimit   = ErrorKind(fault.TokenLimit)   // --max-tokens stopped the run
)

// The general kinds, one for each Code. An Error has one of them if no specific kind fits.
const (
	KindUsage       ErrorKind = "usage"       // any other mistake in usage or config
	KindNoNode      ErrorKind = "no_node"     // any other reason why no node can take the run
	KindCredential  ErrorKind = "credential"  // a credential is missing or unreadable
	KindTransfer    ErrorKind = "transfer"    // any other failure of a snapshot or transfer
	KindHeld        ErrorKind = "held"        // any other reason why a result could not be landed
	KindUncontained ErrorKind = "uncontained" // the command cannot be contained as asked
	KindRefused     ErrorKind = "refused"     // any other refusal by a limit or rule
)

// publicError returns nil for nil. Mind that a nil *Error is no nil error.
func publicError(err error) *Error {
	if err == nil {
		return nil
	}
	if public, ok := err.(*Error); ok { //nolint:errorlint // a wrapper has more to say
		return public
	}
	known := fault.From(err, fault.Transfer)
	return &Error{
		Code:       Code(known.Code),
		Kind:       ErrorKind(known.PublicKind()),
		Message:    known.Message,
		Hint:       cmp.Or(known.Hint, "`ferry doctor` checks the set-up"),
		cause:      err,
		hasOwnHint: known.Hint != "",
	}
}

// under adds the end of ctx to the causes of work that was cut short. A node
// that is told to stop does not know why.
func (e *Error) under(ctx context.Context) *Error {
	if ctx.Err() == nil || e.Code != CodeTransfer {
		return e
	}
	ended := *e
	ended.cause = errors.Join(e.cause, ctx.Err(), context.Cause(ctx))
	if e.Kind == KindTransfer {
		ended.Kind = KindInterrupted
	}
	if !e.hasOwnHint {
		ended.Hint = "the call was cancelled, or its time ran out; make it again if you still want it"
	}
	return &ended
}
