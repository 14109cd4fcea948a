package fault

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
)

// Kind is the word by which a program tells one failure from another. Kinds are
// stored, sent by nodes and printed in JSON, so none may change its spelling.
type Kind string

// These kinds say more than a Code does. The root package documents each for users.
const (
	NoRun        Kind = "no_run"
	NoSession    Kind = "no_session"
	NoResult     Kind = "no_result"
	NoFolder     Kind = "no_folder"
	NotFound     Kind = "not_found"
	IsFolder     Kind = "is_folder"
	NotFolder    Kind = "not_folder"
	Permission   Kind = "permission"
	NoSpace      Kind = "no_space"
	TooLarge     Kind = "too_large"
	Ambiguous    Kind = "ambiguous"
	StillRunning Kind = "still_running"
	NameTaken    Kind = "name_taken"
	Conflict     Kind = "conflict"
	SetupFailed  Kind = "setup_failed"
	CutOff       Kind = "cut_off"
	Interrupted  Kind = "interrupted"
	Damaged      Kind = "damaged"
	TokenLimit   Kind = "token_limit"
)

var specificKinds = []Kind{
	NoRun, NoSession, NoResult, NoFolder, NotFound, IsFolder, NotFolder, Permission, NoSpace, TooLarge,
	Ambiguous, StillRunning, NameTaken, Conflict, SetupFailed, CutOff, Interrupted, Damaged, TokenLimit,
}

// Kind is the kind of a failure about which no more is known than its code.
func (c Code) Kind() Kind {
	switch c {
	case Usage:
		return "usage"
	case NoNode:
		return "no_node"
	case Credential:
		return "credential"
	case Held:
		return "held"
	case Uncontained:
		return "uncontained"
	case Refused:
		return "refused"
	default:
		return "transfer"
	}
}

// WithKind says what kind of failure this is.
func (e *Error) WithKind(kind Kind) *Error {
	e.Kind = kind
	return e
}

// PublicKind is the kind that users see. It is always one of the documented list, whatever a node has sent.
func (e *Error) PublicKind() Kind {
	if slices.Contains(specificKinds, e.Kind) {
		return e.Kind
	}
	return e.Code.Kind()
}

// HasKind reports whether the first Error in err's chain is of that kind.
func HasKind(err error, kind Kind) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && known.Kind == kind
}

// kindOf returns the kind that an error's cause implies, or "".
func kindOf(code Code, cause error) Kind {
	if inner, ok := errors.AsType[*Error](cause); ok {
		return inner.Kind
	}
	switch {
	case isFull(cause):
		return NoSpace
	case errors.Is(cause, context.Canceled):
		return Interrupted
	case code != Usage && code != Transfer && code != Held:
		// That a node, a key or a sandbox is not to be had says more than which system call failed.
		return ""
	case errors.Is(cause, fs.ErrNotExist):
		return NotFound
	case errors.Is(cause, syscall.EISDIR):
		return IsFolder
	case errors.Is(cause, syscall.ENOTDIR):
		return NotFolder
	case errors.Is(cause, fs.ErrPermission), errors.Is(cause, syscall.EROFS):
		return Permission
	}
	return ""
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
