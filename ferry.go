// Package ferry runs a command on a copy of a checkout, in a sandbox, here or
// on another machine, and brings its edits home as uncommitted changes.
//
// [Run] makes the whole trip. [Open] starts a [Session], a sandbox that stays for
// many commands. A [Client] does both with more control, and has a method for
// each verb of the ferry command. Nothing here prints, and
// nothing starts the calling program again: the far end of a trip is a small
// program of its own, compiled on first use unless FERRY_NODE names one.
package ferry

import (
	"context"
	"embed"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/session"
)

// nodeSource is all that cmd/ferry-node is built from.
//
//go:embed go.mod go.sum cmd/ferry-node/*.go internal/node/*.go internal/node/*/*.go internal/node/*/*/*.go internal/sandbox
//go:embed internal/disk/*.go internal/fault/*.go internal/heap/*.go internal/ignore/*.go internal/object/*.go internal/protocol/*.go
//go:embed internal/state/*.go internal/tree/*.go internal/wire/*.go internal/egress/*.go internal/toolchain/*.go internal/engine/*.go
//go:embed internal/dirwatch/*.go internal/archive/*.go internal/secret internal/lent/*.go internal/paths/*.go
//go:embed internal/usage/*.go internal/activity/*.go
var nodeSource embed.FS

// A Client works with one user's runs. Its zero value is ready to use, and its
// methods are safe for concurrent use, also with other processes.
//
// Where a method takes a run, that is an id, a unique prefix of one, a name, or
// "" or "last" for the last run of the checkout. Every error is an [*Error].
type Client struct {
	// Dir is the folder to act in. The default is the current one.
	Dir string
	// StateDir is where runs are kept. The default is the ferry command's.
	StateDir string
	// LocalNode, if set, is the program to start as the node on this machine.
	LocalNode string
	// Companion, if set, is the ferry command. It is started in the background to [Client.Keep] each run that a method leaves behind.
	Companion string
	// Notify, if set, is told what is going on, one call at a time for each method call.
	Notify func(Event)
	// Connections, if set, makes a session's commands and copies several times as quick.
	Connections *Connections
}

// Connections keeps a connection to each node open between calls, until it has been idle for two minutes or Close is called.
// The zero value is ready to use, and Clients may share one.
type Connections = session.Connections

// Event is news from a method that is under way.
type Event struct {
	Phase Phase
	// Done and Total count bytes while a long transfer lasts.
	Done, Total int64
	// Notice, if set, is a line for the user, and Phase is then empty. It may
	// quote file names, so escape it before it reaches a terminal.
	Notice string
	// Uncopied comes with the Notice for each path that CopyIn or CopyOut leaves out, or masks.
	Uncopied *Note
	// Log, if set, is a line that an engine has printed while it pulls or builds the image. Escape it likewise.
	Log string
	// Node comes with the first Event of Sending.
	Node string
	// Attempt says which one the Event is about, if any. Result comes with its last.
	Attempt int
	Result  *Result
}

// Phase is a step of a trip. More may be added.
type Phase string

// The phases, in order.
const (
	Preparing Phase = "preparing" // the snapshot is taken, and a node found
	Sending   Phase = "sending"
	Started   Phase = "started"
	Receiving Phase = "receiving"
	Ended     Phase = "ended" // the command's output is all through
	Ready     Phase = "ready" // a session takes commands
	Done      Phase = "done"  // an attempt is over
)

// The methods of this package only convert. Each hands its work to an internal
// package, and gives what comes back the public types. See package trip for a run.

// anywhere does one method's work, and gives its error the public type. The Client's folder need be no checkout.
func (c *Client) anywhere(ctx context.Context, work func(*call.Call) error) error {
	caller := call.Caller{Dir: c.Dir, StateDir: c.StateDir, LocalNode: c.LocalNode, Companion: c.Companion, NodeSource: nodeSource}
	caller.Trunks = session.TrunksOf(c.Connections)
	if c.Notify != nil {
		caller.Notify = func(event call.Event) { c.Notify(publicEvent(event)) }
	}
	k, err := call.Begin(ctx, caller)
	if err == nil {
		err = work(k)
	}
	if err != nil {
		return publicError(err).under(ctx)
	}
	return nil
}

// inCheckout is anywhere for work in the checkout that holds the Client's folder.
func (c *Client) inCheckout(ctx context.Context, work func(*call.Call) error) error {
	return c.anywhere(ctx, func(k *call.Call) error {
		k, err := k.FindCheckout(ctx)
		if err != nil {
			return err
		}
		return work(k)
	})
}

func publicEvent(event call.Event) Event {
	public := Event{
		Phase:   Phase(event.Phase),
		Done:    event.Done,
		Total:   event.Total,
		Notice:  event.Notice,
		Log:     event.Log,
		Node:    event.Node,
		Attempt: event.Attempt,
	}
	if note := event.Uncopied; note != nil {
		public.Uncopied = &Note{Path: note.Path, Reason: note.Reason, Kind: NoteKind(note.Kind)}
	}
	if outcome := event.Outcome; outcome != nil {
		public.Result, _ = conclude(outcome.Run, outcome.Err)
	}
	return public
}
