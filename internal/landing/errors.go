package landing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
)

var (
	errChanged    = errors.New("it changed here during the landing")
	errWrongBytes = errors.New("its bytes do not match their id")
)

// A pathError is a failure at one path of the checkout.
type pathError struct {
	path string
	err  error
}

// Error leaves out the name that the system call saw: it is a slot's, or a
// part of the path that is not escaped.
func (e *pathError) Error() string {
	if call, ok := errors.AsType[*fs.PathError](e.err); ok {
		return fmt.Sprintf("%q: %s: %v", e.path, call.Op, call.Err)
	}
	return fmt.Sprintf("%q: %v", e.path, e.err)
}

func (e *pathError) Unwrap() error { return e.err }

func atPath(path string, err error) error {
	if err == nil {
		return nil
	}
	return &pathError{path, err}
}

// An aftermath is an error after which the checkout is not as it was. Its
// message says how things stand.
type aftermath struct{ told *fault.Error }

func (a *aftermath) Error() string { return a.told.Error() }

func (i intent) subject() string {
	if i.Undo {
		return fmt.Sprintf("the undo of run %s", i.Run)
	}
	return fmt.Sprintf("the landing of run %s", i.Run)
}

// remedy is the first half of a hint.
func remedy(err error) string {
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Hint != "" {
		return known.Hint
	}
	switch {
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		return "free some space"
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS):
		return "make sure that you may write there"
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return "wait until you are ready"
	}
	return "remove the cause"
}

// explain turns the failure of a task into what Apply and Undo return.
func (t *task) explain(outcome Outcome, err error) (Outcome, error) {
	if err == nil {
		return outcome, nil
	}
	if after, ok := errors.AsType[*aftermath](err); ok {
		return outcome, after.told
	}
	if at, ok := errors.AsType[*pathError](err); ok {
		if t.Series && errors.Is(at, fs.ErrPermission) {
			return Outcome{Conflicts: []Conflict{{Path: at.path, Reason: "you may not write it here"}}}, nil
		}
		for _, conflict := range []error{errChanged, errOpenForWriting} {
			if errors.Is(at, conflict) {
				return Outcome{Conflicts: []Conflict{{Path: at.path, Reason: conflict.Error()}}}, nil
			}
		}
	}
	if errors.Is(err, errWrongBytes) || errors.Is(err, object.ErrMissing) {
		return Outcome{}, t.explainDamage(err)
	}
	verb := "apply"
	if t.undo {
		verb = "undo"
	}
	return Outcome{}, fault.New(fault.Held, "cannot %s run %s: %w; your checkout is as it was", verb, t.Run, err).
		WithHint("%s, then: ferry %s %s", remedy(err), verb, t.Run)
}

// explainDamage is for bytes that ferry should have kept and cannot find. Trying again would not help.
func (t *task) explainDamage(err error) error {
	const what = "cannot %s run %s: what ferry keeps of it is damaged or incomplete: %w; your checkout is as it was"
	if t.undo {
		return fault.New(fault.Held, what, "undo", t.Run, err).WithKind(fault.Damaged).
			WithHint("`ferry diff %s` prints its edits, which `git apply -R` takes back; "+
				"what is left of the files that it replaced is in %s",
				t.Run, t.Dir)
	}
	return fault.New(fault.Held, what, "apply", t.Run, err).
		WithKind(fault.Damaged).WithHint("land its other paths by name: ferry apply %s PATH...", t.Run)
}
