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
	"fmt"
	"path/filepath"
	"sync"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// nodeSource is all that cmd/ferry-node is built from.
//
//go:embed go.mod go.sum cmd/ferry-node/*.go internal/node/*.go internal/node/*/*.go internal/sandbox/*.go
//go:embed internal/fault/*.go internal/heap/*.go internal/ignore/*.go internal/object/*.go internal/protocol/*.go
//go:embed internal/state/*.go internal/tree/*.go internal/wire/*.go internal/egress/*.go internal/toolchain/*.go internal/engine/*.go
//go:embed internal/parcel/*.go internal/secret internal/lent/*.go
var nodeSource embed.FS

// Run makes one trip from the checkout that holds dir. See [Client.Run].
func Run(ctx context.Context, dir string, options Options) (*Result, error) {
	return (&Client{Dir: dir}).Run(ctx, options)
}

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
	// Notify, if set, is told what is going on, one call at a time for each method call.
	Notify func(Event)
}

// Event is news from a method that is under way.
type Event struct {
	Phase Phase
	// Done and Total count bytes while a long transfer lasts.
	Done, Total int64
	// Notice, if set, is a line for the user, and Phase is then empty. It may
	// quote file names, so escape it before it reaches a terminal.
	Notice string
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

// A call is what one method call works with.
type call struct {
	client *Client
	home   *runs.Home
	dialer *reach.Dialer
	// telling orders Events, also between the attempts of one call.
	telling *sync.Mutex
	attempt int
	// checkout is nil, and notFound says why, where Dir is of no use.
	checkout *source.Checkout
	notFound error
	// noProjectConfig is the option of that name, for a call that has Options.
	noProjectConfig *bool
}

// begin opens the state folder.
func (c *Client) begin(ctx context.Context) (*call, error) {
	stateDir, err := filepath.Abs(c.StateDir)
	if c.StateDir == "" {
		stateDir, err = config.StateDir()
	}
	if err != nil {
		return nil, err
	}
	k := &call{client: c.respelled(), telling: new(sync.Mutex)}
	if k.home, err = runs.Open(ctx, source.Respell(stateDir)); err != nil {
		return nil, err
	}
	k.dialer = &reach.Dialer{StateDir: k.home.Dir, LocalProgram: c.LocalNode, Notice: k.notice, Programs: &nodebin.Builder{
		Source: nodeSource, Fallback: k.home.Dir,
		Compiling: func(arch string) { k.notice("compiling ferry's node program for linux/%s, once", arch) },
	}}
	return k, nil
}

// respelled returns the Client with its Dir as the file system spells it. After a
// `cd` in another letter case, no path made from Dir would seem to lie in the checkout.
func (c *Client) respelled() *Client {
	typed, err := filepath.Abs(c.Dir)
	if err != nil {
		return c // findCheckout reports it
	}
	listed := source.Respell(typed)
	if listed == typed {
		return c
	}
	moved := *c
	moved.Dir = listed
	return &moved
}

// findCheckout also recovers a landing that was interrupted there.
func (k *call) findCheckout(ctx context.Context) error {
	if k.checkout, k.notFound = source.Find(ctx, k.client.Dir); k.checkout == nil {
		return nil
	}
	return result.Recover(ctx, k.home, k.checkout.Root, k.notice)
}

// root is the checkout's, or "".
func (k *call) root() string {
	if k.checkout == nil {
		return ""
	}
	return k.checkout.Root
}

// folder says where the user stands in the checkout at root: at its top, unless it is the call's own.
func (k *call) folder(root string) config.Folder {
	if root == "" || root != k.root() {
		return config.Folder{Root: root}
	}
	return config.Folder{Root: root, Subfolder: k.checkout.Subfolder}
}

func (k *call) config() (*config.Config, error) { return k.configOf(k.folder(k.root())) }

func (k *call) configOf(project config.Folder) (*config.Config, error) {
	return config.LoadIn(project, k.home.Dir, k.noProjectConfig)
}

func (k *call) notify(event Event) {
	if k.client.Notify != nil {
		k.telling.Lock()
		defer k.telling.Unlock()
		event.Attempt = k.attempt
		k.client.Notify(event)
	}
}

func (k *call) notice(format string, args ...any) {
	k.notify(Event{Notice: fmt.Sprintf(format, args...)})
}

// do runs one method's work in the Client's checkout, and gives its error the public type.
func do[T any](ctx context.Context, c *Client, work func(*call) (T, error)) (T, error) {
	return doAnywhere(ctx, c, func(k *call) (value T, err error) {
		if err := k.findCheckout(ctx); err != nil {
			return value, err
		}
		return work(k)
	})
}

// doAnywhere is do for work that needs no checkout.
func doAnywhere[T any](ctx context.Context, c *Client, work func(*call) (T, error)) (value T, err error) {
	k, err := c.begin(ctx)
	if err == nil {
		value, err = work(k)
	}
	if err != nil {
		return value, publicError(err).under(ctx)
	}
	return value, nil
}
