// Package call holds what one call of the library works with: the state folder, the
// way to the nodes, the checkout that the caller stands in, and the caller's ear for news.
package call

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// Caller is what the library's user has set. Its fields are those of ferry.Client.
type Caller struct {
	Dir, StateDir, LocalNode, Companion string
	Notify                              func(Event)
	// Trunks are those of its Connections.
	Trunks *transport.Trunks
	// NodeSource is what the node's program is built from.
	NodeSource fs.FS
}

// A Call never changes. Methods that would change it return a copy.
type Call struct {
	Home   *runs.Home
	Dialer *kinds.Dialer
	// Dir is the folder to act in. It is "" if the caller left that to the current one.
	Dir string
	// Checkout holds Dir. Where Dir is of no use, Checkout is nil and NotFound says why.
	Checkout *source.Checkout
	NotFound error
	// Keeper, if set, keeps the ports of runs open after the call has returned.
	Keeper *egress.Keeper
	// Companion, if set, is the ferry command, which is started to keep a run that the call leaves behind.
	Companion string

	listener listener
}

// Begin opens the state folder. The Call has no checkout yet.
func Begin(ctx context.Context, caller Caller) (*Call, error) {
	stateDir, err := filepath.Abs(caller.StateDir)
	if caller.StateDir == "" {
		stateDir, err = config.StateDir()
	}
	if err != nil {
		return nil, err
	}
	home, err := runs.Open(ctx, source.Respell(stateDir))
	if err != nil {
		return nil, err
	}
	c := &Call{
		Home:      home,
		Dir:       respelled(caller.Dir),
		Keeper:    egress.KeeperOf(ctx),
		Companion: caller.Companion,
		listener:  listener{notify: caller.Notify, turn: new(sync.Mutex)},
	}
	programs := &nodebin.Builder{
		Source:    caller.NodeSource,
		Fallback:  home.Dir,
		Compiling: func(arch string) { c.Notice("compiling ferry's node program for linux/%s, once", arch) },
	}
	c.Dialer = &kinds.Dialer{Env: transport.Env{StateDir: home.Dir, LocalProgram: caller.LocalNode, Notice: c.Notice, Programs: programs}}
	c.Dialer.Trunks = caller.Trunks
	return c, nil
}

// respelled returns dir as the file system spells it. After a `cd` in another
// letter case, no path made from dir would seem to lie in the checkout.
func respelled(dir string) string {
	typed, err := filepath.Abs(dir)
	if err != nil {
		return dir // FindCheckout reports it
	}
	if listed := source.Respell(typed); listed != typed {
		return listed
	}
	return dir
}

// FindCheckout returns the call in the checkout that holds its folder. It also
// finishes or takes back a landing that was interrupted there.
func (c *Call) FindCheckout(ctx context.Context) (*Call, error) {
	checkout, notFound := source.Find(ctx, c.Dir)
	found := c.In(checkout)
	found.NotFound = notFound
	if checkout == nil {
		return found, nil
	}
	return found, c.Recover(ctx, checkout.Root)
}

// In returns the call as if it had been made in another checkout. Relative paths still start at Dir.
func (c *Call) In(checkout *source.Checkout) *Call {
	moved := *c
	moved.Checkout = checkout
	moved.NotFound = nil
	return &moved
}

// Recover finishes or takes back a landing that was interrupted in the checkout at root.
func (c *Call) Recover(ctx context.Context, root string) error {
	return result.Recover(ctx, c.Home, root, c.Notice)
}

// Root is the top folder of the checkout, or "".
func (c *Call) Root() string {
	if c.Checkout == nil {
		return ""
	}
	return c.Checkout.Root
}

// Folder says where in the checkout the caller stands.
func (c *Call) Folder() config.Folder {
	if c.Checkout == nil {
		return config.Folder{}
	}
	return config.Folder{Root: c.Checkout.Root, Subfolder: c.Checkout.Subfolder}
}

// Absolute returns the full path for one that the caller gave.
func (c *Call) Absolute(given string) string {
	if rest, ok := strings.CutPrefix(given+"/", "~/"); ok && os.Getenv("HOME") != "" {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if !filepath.IsAbs(given) {
		given, _ = filepath.Abs(filepath.Join(c.Dir, given))
	}
	return filepath.Clean(given)
}

// Config loads the user's config and the checkout's. noProjectConfig is the option of that name, or nil.
func (c *Call) Config(noProjectConfig *bool) (*config.Config, error) {
	return config.LoadIn(c.Folder(), c.Home.Dir, noProjectConfig)
}

// UserConfig loads the user's config alone.
func (c *Call) UserConfig() (*config.Config, error) { return config.Load("", c.Home.Dir) }

// Nodes lists the nodes of the user's config and of its registry.
func (c *Call) Nodes() ([]config.Node, error) {
	cfg, err := c.UserConfig()
	if err != nil {
		return nil, err
	}
	return cfg.Nodes()
}

// AgentHome is where the user's agents keep their settings and logins.
func (c *Call) AgentHome() *agent.Home {
	home := &agent.Home{Dir: os.Getenv("HOME"), Getenv: os.Getenv, Environ: os.Environ(), Notice: c.Notice}
	home.ConfigFile, _ = config.UserFile() // without one there is no key_command
	if runtime.GOOS == "darwin" {
		home.Security = "/usr/bin/security"
	}
	return home
}

// FindRun returns the run with that id, prefix of an id, or name. "" and "last" are the checkout's last run.
// It also recovers an interrupted landing in the run's checkout.
func (c *Call) FindRun(ctx context.Context, ref string) (*runs.Run, error) {
	if c.NotFound != nil && (ref == "" || ref == "last") {
		return nil, c.NotFound
	}
	run, err := c.Home.Find(ref, c.Root())
	if err != nil || run.Dir == c.Root() {
		return run, err
	}
	return run, c.Recover(ctx, run.Dir)
}

// WithResult calls use under the run's lock, with the run's record read anew.
func (c *Call) WithResult(ctx context.Context, run *runs.Run, use func(*result.Result) error) error {
	lock, err := run.Lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	opened, err := result.Open(ctx, c.Home, run, c.Notice)
	if err != nil {
		return err
	}
	defer opened.Close()
	return use(opened)
}

// Take makes a snapshot of a tree: of the commit ref, or for "" of its files. release closes it.
func (c *Call) Take(ctx context.Context, tree source.Tree, kept runs.KeptOptions, ref string) (*source.Snapshot, func(), error) {
	return tree.Take(ctx, c.Home, kept, ref, c.Notice)
}
