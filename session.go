package ferry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
)

// defaultIdle is how long a session lasts with no command running and nobody connected.
const defaultIdle = time.Hour

// ErrNoSession is in the chain of the error for a session that was never opened, or has ended.
var ErrNoSession = errors.New("there is no session")

// A Session is a sandbox that stays, with a copy of the checkout in it. It
// belongs to no process: it lasts until [Session.Down], or until it has been
// idle for Options.Idle, and either way its unpulled work is held. Its methods
// are safe for concurrent use, also with other processes.
type Session struct {
	Name string `json:"name"`
	// ID is that of the run which stands for the session, and holds what is left at its end.
	ID      string `json:"id"`
	Dir     string `json:"dir"`
	Node    string `json:"node"`
	Sandbox string `json:"sandbox"`
	Image   string `json:"image"`
	Network string `json:"network"`
	// Workdir is where commands start, inside.
	Workdir   string     `json:"workdir"`
	StartedAt time.Time  `json:"started_at"`
	Deadline  *time.Time `json:"deadline"`
	Withheld  []Withheld `json:"withheld"`
	Masked    []Withheld `json:"masked"`
	// Reused says that Open found the session there already.
	Reused bool `json:"reused"`
	// Ended says that Sessions found it expired or stopped. Down fetches what it left.
	Ended bool `json:"ended"`

	client *Client
}

func (c *Client) newSession(run *runs.Run) *Session {
	r := describe(run)
	return &Session{
		Name: run.Session.Name, ID: r.ID, Dir: r.Dir, Node: r.Node, Sandbox: r.Sandbox, Image: r.Image, Network: r.Network,
		Workdir: run.Session.Workdir, StartedAt: r.StartedAt, Deadline: r.Deadline, Withheld: r.Withheld, Masked: r.Masked, client: c,
	}
}

// Open opens a session on the checkout that holds dir. See [Client.Open].
func Open(ctx context.Context, dir, name string, options Options) (*Session, error) {
	return (&Client{Dir: dir}).Open(ctx, name, options)
}

// Open starts the session of that name, or returns the one that is there if it
// has the same settings. Of two calls that race, one starts it and the other
// waits for that. options has no Command, and its Streams get the set-up's output.
// If the end of ctx fails the call, a session that it has started is ended.
func (c *Client) Open(ctx context.Context, name string, options Options) (*Session, error) {
	if err := checkSession(name, options); err != nil {
		return nil, publicError(err)
	}
	options.Name, options.Stdin, options.Terminal = name, nil, nil
	return do(ctx, c, func(k *call) (*Session, error) {
		t := newTrip(options)
		defer t.close()
		if err := t.plan(ctx, k, options); err != nil {
			return nil, err
		}
		waiting, stop := t.untilSignal(ctx)
		lock, err := k.home.LockSession(waiting, name)
		if stop(); err != nil {
			return nil, err
		}
		defer lock.Release()
		run, err := t.findSession(ctx, name)
		if run == nil && err == nil {
			run, err = t.run, t.startSession(ctx, name)
			if ended := context.Cause(ctx); ended != nil && errors.Is(err, ended) && run.State == runs.Running {
				// The caller gets no Session to end it with. Failing this, it expires.
				_, _ = c.newSession(run).Down(context.WithoutCancel(ctx))
			}
		}
		if err != nil {
			return nil, err
		}
		s := c.newSession(run)
		s.Reused = run != t.run
		k.notify(Event{Phase: Ready})
		return s, nil
	})
}

func checkSession(name string, o Options) error {
	switch {
	case sandbox.Inside():
		return cannotInPlace("a session")
	case name == "" || strings.ContainsAny(name, ":/"):
		return fault.New(fault.Usage, "a session cannot be named %q", name).WithHint("use a word with no colon or slash")
	case len(o.Command) > 0:
		return fault.New(fault.Usage, "a session takes no command").WithHint("start it, then: ferry session exec %s -- COMMAND", name)
	case o.Name != "" && o.Name != name || o.Branch != "" || o.Check != "" || o.Detach:
		return fault.New(fault.Usage, "--name, --branch, --check and -d are not for a session").WithHint("a pull with --hold can be put on a branch: ferry apply --branch NAME")
	}
	return nil
}

// digests sums up the settings that make a session what it is. They may hold
// secrets, so each is salted with the run's id.
func (s *settings) digests(root, salt string) map[string]string {
	defaults := s.config.Run
	files := slices.Clone(s.layout.Files)
	slices.SortFunc(files, func(a, b protocol.File) int { return strings.Compare(a.Dest, b.Dest) })
	var trees []string
	for _, p := range s.layout.parts {
		trees = append(trees, p.right())
	}
	if s.NoWorkspace {
		root = ""
	}
	box := s.sandbox
	if box.Kind == protocol.Auto || box.Kind == protocol.Namespaces {
		box.Kind = "" // ns has no image, and is then the default
	}
	digests := map[string]string{}
	for name, values := range map[string][]any{
		"checkout": {root, s.Ref, s.From}, "node": {s.On}, "sandbox": {box}, "variables": {slices.Sorted(slices.Values(environment(s.Env)))},
		"network": {s.Network, defaults.Network}, "agent or keys": {s.Agent, defaults.Agent}, "set-up or tools": {s.Tools, defaults.Tools},
		"sources, mounts or files": {trees, s.layout.Mounts, files}, "rules for what travels and lands": {s.wishes}, "timeouts": {s.Timeout, s.Idle},
	} {
		encoded, _ := json.Marshal(values) // settings are plain data
		digests[name] = state.Key(salt, string(encoded))
	}
	return digests
}

// findSession returns the live session of that name once it is set up, or nil.
// What one that has ended left is brought home.
func (t *trip) findSession(ctx context.Context, name string) (*runs.Run, error) {
	run, err := t.home.Session(name)
	if run == nil {
		return nil, err
	}
	f := &follower{call: t.call, run: run}
	f.connect(Streams{}, link.NewView(false, true))
	f.link.UntilReady = true
	waiting, stop := t.untilSignal(ctx)
	err = f.attach(waiting)
	if stop(); !errors.Is(err, link.ErrDetached) {
		if err = f.finish(ctx, err); run.State == runs.Running {
			return nil, err
		} else if run.State == runs.Held {
			t.notice("the last session %q had ended; its unpulled work is held as run %s", name, run.ID)
		}
		return nil, nil
	}
	differing := t.digests(t.root(), run.ID)
	maps.DeleteFunc(differing, func(setting, digest string) bool { return cmp.Or(run.Session.Settings[setting], digest) == digest })
	// However --on is spelt, it is met if it allows the node that the session is on.
	if slices.ContainsFunc(t.placer.Nodes(), func(n config.Node) bool { return n.Name == run.Node.Name }) {
		delete(differing, "node")
	}
	if len(differing) > 0 {
		return nil, fault.New(fault.Usage, "session %q is up with other settings (%s), and was left as it is", name, strings.Join(slices.Sorted(maps.Keys(differing)), "; ")).
			WithHint("give the same ones, choose another name, or end it first: ferry session down %s", name)
	}
	return run, nil
}

func (t *trip) startSession(ctx context.Context, name string) error {
	t.run.Session = runs.Session{Name: name, Idle: t.Idle, Settings: t.digests(t.root(), t.run.ID)}
	take, err := t.ready(ctx)
	if err == nil {
		err = t.home.NameSession(t.run)
	}
	if err == nil {
		err = t.travel(ctx, take)
	}
	if err == nil && t.run.State != runs.Running {
		return fault.New(fault.Transfer, "session %q was stopped as it started", name).WithHint("start it again")
	}
	return err
}

func errNoSession(name string) error {
	return fault.New(fault.Usage, "%w %q", ErrNoSession, name).WithHint("start it with `ferry session up %s`; `ferry session ls` lists those that are up", name)
}

// Session returns the session of that name, without asking its node.
func (c *Client) Session(ctx context.Context, name string) (*Session, error) {
	return doAnywhere(ctx, c, func(k *call) (*Session, error) {
		run, err := k.home.Session(name)
		if run == nil {
			return nil, cmp.Or(err, errNoSession(name))
		}
		return c.newSession(run), nil
	})
}

// Sessions lists the sessions, newest first.
func (c *Client) Sessions(ctx context.Context) ([]*Session, error) {
	return doAnywhere(ctx, c, func(k *call) ([]*Session, error) {
		list := slices.DeleteFunc(k.home.List(), func(run *runs.Run) bool { return !run.IsSession() || run.State != runs.Running })
		sessions := make([]*Session, len(list))
		for i, described := range k.describeAll(ctx, list) {
			sessions[i] = c.newSession(list[i])
			sessions[i].Ended = described.Finished
		}
		return sessions, nil
	})
}

// onSession is do for a method of a session that must still be up.
func onSession[T any](ctx context.Context, s *Session, work func(*call, *runs.Run) (T, error)) (T, error) {
	return doAnywhere(ctx, cmp.Or(s.client, new(Client)), func(k *call) (value T, err error) {
		run, err := k.home.Session(s.Name)
		if run == nil || run.ID != s.ID {
			return value, cmp.Or(err, errNoSession(s.Name))
		}
		if value, err = work(k, run); errors.Is(err, link.ErrOver) {
			err = fault.New(fault.Usage, "%w %q any more: it was stopped, or idle for %s; its unpulled work is safe", ErrNoSession, s.Name, run.Session.Idle).
				WithHint("fetch that with `ferry session down %s`, or start it again", s.Name)
		}
		return value, err
	})
}

// Down ends the session's commands and its sandbox. Work that was not pulled is
// not landed but held, in the Result. If the node cannot be reached, the session
// and its work stay there. Calling it again is harmless.
func (s *Session) Down(ctx context.Context) (*Result, error) {
	var run *runs.Run
	_, err := doAnywhere(ctx, cmp.Or(s.client, new(Client)), func(k *call) (_ struct{}, err error) {
		if run, err = k.home.Find(s.ID, ""); err != nil || run.State != runs.Running && !run.LandingDue {
			return struct{}{}, err
		}
		f := &follower{call: k, run: run}
		f.connect(Streams{}, link.NewView(false, true))
		if f.link.First = (&protocol.Control{Stop: true}); run.State == runs.Running {
			err = f.attach(ctx)
		}
		if err = f.finish(ctx, err); run.State == runs.Held {
			err = cmp.Or(err, k.home.MakeLast(run))
		}
		return struct{}{}, err
	})
	if run == nil {
		return nil, err
	}
	return conclude(run, err)
}
