// Package fault is the error that ferry shows to people: what happened, what
// to do about it, and the exit code that goes with it.
package fault

import (
	"errors"
	"fmt"
)

// Code is the class of a failure, and the command's exit code for it.
type Code int

// The codes are a contract with scripts.
const (
	Usage       Code = 2  // wrong usage or config
	NoNode      Code = 80 // no node can take the run
	Credential  Code = 81 // a credential is missing or unreadable
	Transfer    Code = 82 // snapshot or transfer failed
	Held        Code = 83 // the result is safe but could not be landed
	Uncontained Code = 84 // the command cannot be contained as asked
	Refused     Code = 85 // refused by a limit or rule
)

// Error keeps its hint apart from its message, so that callers can present
// the two their own way. Both are one line.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
	// Kind is empty if there is no more to say than Code does. PublicKind is never empty.
	Kind Kind `json:"-"`
	// Passing says that the cause has been removed, so another try may succeed.
	Passing bool `json:"-"`

	cause error
}

// New formats an Error as fmt.Errorf would, %w included. Its Kind is the one that the wrapped error implies.
func New(code Code, format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: code, Kind: kindOf(code, cause), Message: cause.Error(), cause: cause}
}

// WithHint says what the user can do next.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// From returns the Error in err's chain. For any other err it makes one with
// the given code. From(nil) is nil.
func From(err error, code Code) *Error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	made := New(code, "%w", err)
	if isFull(err) {
		made.Hint = "free some space (`ferry gc` removes old runs and workspaces), " +
			"or set FERRY_HOME, or an SSH node's `dir`, to a folder on another disk"
	}
	return made
}
