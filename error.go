package ferry

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferry/ferry/internal/fault"
)

// Error says what happened and what is safe. Its Hint says what to do.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint"`

	cause error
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

// publicError returns nil for nil. Mind that a nil *Error is no nil error.
func publicError(err error) *Error {
	if err == nil {
		return nil
	}
	if public, ok := err.(*Error); ok { //nolint:errorlint // a wrapper has more to say
		return public
	}
	known := fault.From(err, fault.Transfer)
	return &Error{Code: Code(known.Code), Message: known.Message, Hint: cmp.Or(known.Hint, defaultHint), cause: err}
}

const defaultHint = "`ferry doctor` checks the set-up"

// under adds the end of ctx to the causes of work that was cut short. A node
// that is told to stop does not know why.
func (e *Error) under(ctx context.Context) *Error {
	if ctx.Err() == nil || e.Code != CodeTransfer {
		return e
	}
	ended := *e
	ended.cause = errors.Join(e.cause, ctx.Err(), context.Cause(ctx))
	if e.Hint == defaultHint {
		ended.Hint = "the call was cancelled, or its time ran out; make it again if you still want it"
	}
	return &ended
}
