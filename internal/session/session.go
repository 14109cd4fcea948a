// Package session works with a sandbox that stays: it opens one, runs commands
// in it, moves edits and files each way, and ends it.
//
// A session is a run that has no command of its own. So it is sent, followed and
// collected as a run is, and what keeps a run's work safe keeps a session's.
// In turn, all that a Live does works in any run whose command has not ended.
package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/trip"
)

// ErrNone is in the chain of the error for a session that was never opened, or for a session or run that has ended.
var ErrNone = errors.New("there is no session")

func errNone(name string) error {
	return fault.New(fault.Usage, "%w %q", ErrNone, name).WithKind(fault.NoSession).
		WithHint("start it with `ferry session up %s`; `ferry session ls` lists those that are up", name)
}

// Check refuses a name, or options, that no session can have.
func Check(name string, options settings.Values) error {
	switch {
	case name == "" || strings.ContainsAny(name, ":/"):
		return fault.New(fault.Usage, "a session cannot be named %q", name).WithHint("use a word with no colon or slash")
	case len(options.Command) > 0:
		return fault.New(fault.Usage, "a session takes no command").WithHint("start it, then: ferry session exec %s -- COMMAND", name)
	case options.Name != "" && options.Name != name || options.Branch != "" || options.Check != "" || options.Detach:
		return fault.New(fault.Usage, "--name, --branch, --check and -d are not for a session").
			WithHint("a pull with --hold can be put on a branch: ferry apply --branch NAME")
	}
	return nil
}

// Open starts the session of that name, or returns the one that is up if it has the same settings.
func Open(
	ctx context.Context, c *call.Call, name string, options settings.Values, streams call.Streams,
) (run *runs.Run, reused bool, err error) {
	options.Name = name
	streams.Stdin = nil
	streams.Terminal = nil
	request := spec.Request{Options: options, IsSession: true}
	request.Options.From = fromAsAtStart(ctx, c, name, options.From)
	fresh := trip.NewRun(c, options, streams)
	s, err := trip.Resolve(ctx, c, request, streams)
	if err != nil {
		return nil, false, err
	}
	// Of two calls that race, one starts the session and the other waits here.
	untilSignal, stop := streams.UntilSignal(ctx)
	lock, err := c.Home.LockSession(untilSignal, name)
	interrupted := stop()
	if err != nil {
		return nil, false, err
	}
	defer lock.Release()
	if interrupted != nil {
		return nil, false, interrupted
	}
	run, err = findUp(ctx, s, options, streams)
	if run == nil && err == nil {
		run = fresh
		err = start(ctx, s, options, run, streams)
	}
	if err != nil {
		return nil, false, err
	}
	c.Notify(call.Event{Phase: call.Ready})
	return run, run != fresh, nil
}

// fromAsAtStart is for the same command given twice. Once a session is up, the
// last run is that session itself, so `--from last` means what it meant the first time.
func fromAsAtStart(ctx context.Context, c *call.Call, name, from string) string {
	if from != "last" {
		return from
	}
	up, _ := c.Home.Session(name) // an error comes again later
	if up == nil || up.From == "" || c.Home.LastID(up.Dir) != up.ID {
		return from
	}
	if ended, _ := follow.HasEnded(ctx, c, up); ended {
		return from
	}
	return up.From
}

// findUp returns the session that has the Spec's name, once it takes commands, or nil if none is up.
func findUp(ctx context.Context, s *spec.Spec, typed settings.Values, streams call.Streams) (*runs.Run, error) {
	run, err := s.Call.Home.Session(s.Options.Name)
	if run == nil {
		return nil, err
	}
	isUp, err := follow.AwaitSession(ctx, s.Call, run, streams)
	switch {
	case isUp:
		return run, checkSameSettings(run, s, typed)
	case run.State == runs.Running:
		return nil, err
	case run.State == runs.Held:
		s.Call.Notice("the last session %q had ended; its unpulled work is held as run %s", run.Session.Name, run.ID)
	}
	return nil, nil
}

func start(ctx context.Context, s *spec.Spec, typed settings.Values, run *runs.Run, streams call.Streams) error {
	run.Session = runs.SessionInfo{Name: s.Options.Name, Idle: s.Idle, Options: storedOptions(s, typed, run.ID)}
	if err := s.Call.Home.NameSession(run); err != nil {
		return err
	}
	err := trip.Start(ctx, s, run, streams)
	if cancelled := context.Cause(ctx); cancelled != nil && errors.Is(err, cancelled) && run.State == runs.Running {
		// The caller gets no session to end it with. If this fails too, the session expires.
		_, _ = Down(context.WithoutCancel(ctx), s.Call, run.ID)
		return err
	}
	if err == nil && run.State != runs.Running {
		return fault.New(fault.Transfer, "session %q was stopped as it started", run.Session.Name).WithHint("start it again")
	}
	return err
}

// Find returns the session of that name, without asking its node.
func Find(c *call.Call, name string) (*runs.Run, error) {
	run, err := c.Home.Session(name)
	if run == nil && err == nil {
		return nil, errNone(name)
	}
	return run, err
}

// List returns the sessions whose end has not come home, newest first.
func List(c *call.Call) []*runs.Run {
	return slices.DeleteFunc(c.Home.Catalog().Open(), func(run *runs.Run) bool { return !run.IsSession() || run.State != runs.Running })
}

// Down ends the session with that id, and holds its unpulled work. Calling it again is harmless.
// A run that has a command is stopped, and its result is fetched.
func Down(ctx context.Context, c *call.Call, id string) (*runs.Run, error) {
	if !state.IsKey(id) {
		return nil, errNone(id) // Find would take it for a name, or for the last run
	}
	run, err := c.Home.Find(id, "")
	if fault.HasKind(err, fault.NoRun) {
		return nil, errDropped(id)
	}
	if err != nil || run.State != runs.Running && !run.LandingDue {
		return run, err
	}
	if !run.IsSession() {
		return run, follow.Stop(ctx, c, run)
	}
	err = follow.EndSession(ctx, c, run)
	if run.State != runs.Held {
		return run, err
	}
	lastErr := c.Home.MakeLast(run)
	return run, cmp.Or(err, lastErr)
}
