//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// Sandbox exists only on Linux.
type Sandbox struct{}

// Process exists only on Linux.
type Process struct{}

// Init exits: there is no sandbox to be process 1 of.
func Init() { os.Exit(int(fault.Uncontained)) }

// Inside is false.
func Inside() bool { return false }

// Identity returns the current user.
func Identity() (host, inside Owner) {
	me := Owner{os.Geteuid(), os.Getegid()}
	return me, me
}

// Start refuses.
func Start(Config) (*Sandbox, error) { return nil, Check("") }

// Check says why there is no sandbox.
func Check(string) error {
	return fault.New(fault.Uncontained, "the built-in sandbox needs Linux").
		WithHint("run ferry on a Linux machine")
}

func choose(context.Context, protocol.Sandbox, string) (*Maker, error) { return nil, Check("") }

func (*Sandbox) Path(usual string) string         { return usual }
func (*Sandbox) Done() <-chan struct{}            { return nil }
func (*Sandbox) Home() string                     { return "" }
func (*Sandbox) Notices() []string                { return nil }
func (*Sandbox) Listen(int) (net.Listener, error) { return nil, errors.ErrUnsupported }
func (*Sandbox) Dial(int) (net.Conn, error)       { return nil, errors.ErrUnsupported }
func (*Sandbox) Pause() (func(), error)           { return nil, errors.ErrUnsupported }
func (*Sandbox) KillAll() error                   { return errors.ErrUnsupported }
func (*Sandbox) OutOfMemory() bool                { return false }
func (*Process) OutOfMemory() bool                { return false }
func (*Process) Kill() error                      { return errors.ErrUnsupported }
func (*Sandbox) Env() []string                    { return nil }
func (*Sandbox) Run(Command) (*Process, error)    { return nil, errors.ErrUnsupported }
func (*Sandbox) Close() error                     { return nil }
func (*Process) Terminal() *os.File               { return nil }
func (*Process) Resize(Size) error                { return errors.ErrUnsupported }
func (*Process) Signal(syscall.Signal) error      { return errors.ErrUnsupported }
func (*Process) Wait() (code int, err error)      { return 0, errors.ErrUnsupported }
