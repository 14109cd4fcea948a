package transport

import (
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/wire"
)

// Unreachable is a stream that ended with a complaint from the program that
// carried it, such as ssh, or from the shell at its far end.
type Unreachable struct {
	// Said is the complaint's last line, and All is the whole of it.
	Said, All string
}

func (e *Unreachable) Error() string { return e.Said }

func (e *Unreachable) Unwrap() error { return wire.ErrLost }

// Gone is the error for a run whose node has ended for good, and with it all that had not come home.
type Gone struct{ Cause *fault.Error }

func (e *Gone) Error() string { return e.Cause.Error() }

func (e *Gone) Unwrap() error { return e.Cause }
