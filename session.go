package ferry

import (
	"cmp"
	"context"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/inplace"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/session"
)

// ErrNoSession is in the chain of the error for a session that was never opened, and for a session or an entered run that has ended.
var ErrNoSession = session.ErrNone

// A Session is a sandbox that stays, with a copy of the checkout in it. It
// belongs to no process: it lasts until [Session.Down], or until it has been
// idle for Options.Idle, and either way its unpulled work is held. Its methods
// are safe for concurrent use, also with other processes. [Client.Enter] returns one for the sandbox of any live run.
type Session struct {
	// Name is the one that the session was opened with. An entered run may have none.
	Name string `json:"name"`
	// ID is that of the run which stands for the session, and which holds what is left at its end.
	ID string `json:"id"`
	// Dir is the root of the session's checkout.
	Dir string `json:"dir"`
	// Node is where the session runs.
	Node string `json:"node"`
	// Sandbox is "ns", "docker", "podman", "pod" or "none".
	Sandbox string `json:"sandbox"`
	// Image is that of the container or pod.
	Image string `json:"image"`
	// Network is "enforced", or "advisory" if the command could go around the proxy.
	Network string `json:"network"`
	// Workdir is the folder in the sandbox where commands start.
	Workdir string `json:"workdir"`
	// StartedAt is when the session began.
	StartedAt time.Time `json:"started_at"`
	// Deadline is when the session's pod ends, or nil if it has no pod.
	Deadline *time.Time `json:"deadline"`
	// Withheld lists the secrets that stayed home.
	Withheld []Withheld `json:"withheld"`
	// Masked lists the files that travelled with a placeholder for each secret.
	Masked []Withheld `json:"masked"`
	// IsRun says that the sandbox is that of a run with a command, which was entered.
	IsRun bool `json:"-"`
	// Reused says that the session was up already when it was asked for.
	Reused bool `json:"reused"`
	// Ended says that the session has expired or was stopped. Taking it down fetches what it left.
	Ended bool `json:"ended"`

	client *Client
	user   string
}

// As returns the session for commands and copies of another user, as with [ExecOptions].User.
func (s Session) As(user string) *Session {
	s.user = user
	return &s
}

// Via returns the session for calls through another Client, such as one with a Notify of its own. Of s, it needs only the ID.
func (s Session) Via(client *Client) *Session {
	s.client = client
	return &s
}

func (c *Client) describeSession(run *runs.Run) *Session {
	r := describe(run)
	return &Session{
		Name:      cmp.Or(run.Session.Name, run.Name),
		ID:        r.ID,
		Dir:       r.Dir,
		Node:      r.Node,
		Sandbox:   r.Sandbox,
		Image:     r.Image,
		Network:   r.Network,
		Workdir:   run.Session.Workdir,
		StartedAt: r.StartedAt,
		Deadline:  r.Deadline,
		Withheld:  r.Withheld,
		Masked:    r.Masked,
		IsRun:     !run.IsSession(),
		client:    c,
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
func (c *Client) Open(ctx context.Context, name string, options Options) (opened *Session, err error) {
	if sandbox.Inside() {
		return nil, publicError(inplace.Refuse("a session"))
	}
	if err := session.Check(name, options.values()); err != nil {
		return nil, publicError(err)
	}
	err = c.inCheckout(ctx, func(k *call.Call) error {
		run, reused, err := session.Open(ctx, k, name, options.values(), options.internal())
		if err == nil {
			opened = c.describeSession(run)
			opened.Reused = reused
		}
		return err
	})
	return opened, err
}

// Session returns the session of that name, without asking its node.
func (c *Client) Session(ctx context.Context, name string) (found *Session, err error) {
	err = c.anywhere(ctx, func(k *call.Call) error {
		run, err := session.Find(k, name)
		if err == nil {
			found = c.describeSession(run)
		}
		return err
	})
	return found, err
}

// Enter returns the sandbox of a run or session that is live, without asking its node. In a run, all
// works as in a session, but the end of the run's command ends every other, and Down is [Client.Stop].
func (c *Client) Enter(ctx context.Context, run string) (entered *Session, err error) {
	err = c.inCheckout(ctx, func(k *call.Call) error {
		found, err := session.Enter(ctx, k, run)
		if err == nil {
			entered = c.describeSession(found)
		}
		return err
	})
	return entered, err
}

// Sessions lists the sessions, newest first.
func (c *Client) Sessions(ctx context.Context) (sessions []*Session, err error) {
	err = c.anywhere(ctx, func(k *call.Call) error {
		list := session.List(k)
		finished := follow.Finished(ctx, k, list)
		sessions = make([]*Session, len(list))
		for i, run := range list {
			sessions[i] = c.describeSession(run)
			sessions[i].Ended = finished[run.ID]
		}
		return nil
	})
	return sessions, err
}

// owner is the Client that the session came from. A Session that was decoded from JSON has the zero one.
func (s *Session) owner() *Client { return cmp.Or(s.client, new(Client)) }

// use does the work of a method that needs the session to be up.
func (s *Session) use(ctx context.Context, work func(session.Live) error) error {
	asUser := func(live session.Live) error { return work(live.As(s.user).Keeping(s.owner().Connections)) }
	return s.owner().anywhere(ctx, func(k *call.Call) error { return session.Use(k, s.Name, s.ID, asUser) })
}

// Fork starts a session for each of names, on the same node and with the same settings and rights. Each has a
// copy of this one's files as they are now, with unpulled edits, ignored files and the home folder, and none
// of its processes. No set-up runs. If a name is taken or a fork cannot be started, none is left.
func (s *Session) Fork(ctx context.Context, names ...string) (forks []*Session, err error) {
	err = s.use(ctx, func(live session.Live) error {
		started, err := live.Fork(ctx, names)
		for _, run := range started {
			forks = append(forks, s.owner().describeSession(run))
		}
		return err
	})
	return forks, err
}

// Down ends the session's commands and its sandbox. Work that was not pulled is
// not landed but held, in the Result. If the node cannot be reached, the session
// and its work stay there. Calling it again is harmless.
func (s *Session) Down(ctx context.Context) (*Result, error) {
	var run *runs.Run
	err := s.owner().anywhere(ctx, func(k *call.Call) (err error) {
		run, err = session.Down(ctx, k, s.ID)
		return err
	})
	return conclude(run, err)
}

// Discard is Down, but then drops the work that was not pulled, even if that could
// not be fetched. The Result says what it was. One that has landed stays, for Undo.
func (s *Session) Discard(ctx context.Context) (*Result, error) {
	left, downErr := s.Down(ctx)
	if left == nil || left.State == Landed {
		return left, downErr
	}
	if _, err := s.owner().Drop(ctx, left.ID, DropOptions{}); err != nil {
		return left, cmp.Or(downErr, err)
	}
	return left, nil
}
