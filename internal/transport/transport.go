// Package transport defines how home reaches a node. Each kind of node has a
// package below this one that implements [Transport], and package kinds has the
// table that picks among them.
//
// A transport starts the node program and returns a [Conn] to it. From there on,
// every node speaks the same protocol.
package transport

import (
	"context"
	"io"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
)

// A Transport reaches one node. It is cheap to make, holds no connection, and is
// safe for concurrent use. [Base] supplies every method but Traits and Dial for
// a node that outlasts its runs.
type Transport interface {
	// Traits describes the node. It contacts nothing.
	Traits() Traits
	// Accepts returns the reason why the node would refuse a run, if that is
	// known without contacting it.
	Accepts(start *protocol.Start) error
	// Locate returns the node with whatever depends on the user's environment
	// written out, so that it leads to the same place later.
	Locate(ctx context.Context) (config.Node, error)
	// Dial opens a stream, sends request and returns the reply. A reply with a
	// Fault is returned as that error. alive, unless it is nil, is called when the
	// node has answered but must be set up before it can reply.
	Dial(ctx context.Context, request protocol.Request, alive func()) (*Conn, protocol.Reply, error)
	// Check reports how the node is, or why it cannot take a run.
	Check(ctx context.Context, probe protocol.Probe) (Report, error)
	// Ended returns those of runs that have ended.
	Ended(ctx context.Context, runs []string) ([]string, error)
	// KilledForMemory reports whether a run that was cut off died of its memory
	// limit, in a way that the node program could not see.
	KilledForMemory(ctx context.Context, run string) bool
	// Release removes what was made for one run alone. It is for a run whose result
	// is safe at home or unwanted, or that never started. It may be called twice.
	Release(ctx context.Context, run string) error
	// KeptOutput writes a run's output, if Release has kept that at home.
	KeptOutput(run string, stdout, stderr io.Writer) (kept bool, err error)
	// Collect cleans up on the node, and returns how many bytes that freed.
	Collect(ctx context.Context, request protocol.Collect) (freed int64, err error)
}

// Traits are what the rest of ferry may know about a node. The zero value of
// each promises the least.
type Traits struct {
	// IsHome says that the node program runs directly on this machine, and so
	// shares the user's files, network and logins.
	IsHome bool
	// OnThisMachine says that users call the node "local". It is home, or a
	// container on home's engine.
	OnThisMachine bool
	// HasHostFolders says that the node has a machine's own files: tools to lend,
	// folders to mount and certificates.
	HasHostFolders bool
	// PerRun says that each run gets a node of its own, which goes with the run.
	PerRun bool
	// AdHoc says that the node's name is all that it takes to reach it, so that it
	// needs no entry in the config.
	AdHoc bool
	// Deadline, unless it is zero, is when the node ends, with any result that is still on it.
	Deadline time.Time
	// Sandbox is set for a node that is itself the sandbox, and names that kind of
	// sandbox. Image is then the image of a run that names none.
	Sandbox, Image string
	// Label, if it is set, tells the node from others of its name in a report.
	Label string
}

// IsOtherMachine reports whether the node is a whole machine other than home.
func (t Traits) IsOtherMachine() bool { return t.HasHostFolders && !t.IsHome }

// A Report is the outcome of a check that found no fault.
type Report struct {
	// Status is the node program's answer. It is nil for a node that is PerRun,
	// where no node program is running to ask.
	Status *protocol.Status
	// Detail says what was found where there is no Status.
	Detail string
}

// A Kind is a row in the table of package kinds. Owns and New are required.
type Kind struct {
	// Owns reports whether a node is of this kind.
	Owns func(config.Node) bool
	// New returns the transport for a node that the kind owns. It does no work.
	New func(*Env, config.Node) Transport
	// Parse returns the node for a place in --on. ok is false if the place is not of this kind.
	Parse func(place string, cfg *config.Config) (node config.Node, ok bool, err error)
	// Form shows users how to write such a place, as in "ssh://HOST".
	Form string
	// Used lists the nodes that clean-up must visit because home has used them,
	// whether or not a run's record still names them.
	Used func(context.Context, *Env) []config.Node
	// Drop removes what was made for one run alone, even with work that is nowhere
	// else. It takes no node, since the run's record may be damaged.
	Drop func(ctx context.Context, env *Env, run string) error
}

// Env is what transports need from home.
type Env struct {
	StateDir string
	Programs *nodebin.Builder
	// LocalProgram, if set, is the node program for this machine. It need not be static.
	LocalProgram string
	// Notice, if set, is given lines for the user.
	Notice func(format string, args ...any)
	// Trunks, if set, carries the requests of a transport that calls [Env.Share].
	Trunks *Trunks
}

// Tell passes a line on to Notice.
func (e *Env) Tell(format string, args ...any) {
	if e.Notice != nil {
		e.Notice(format, args...)
	}
}
