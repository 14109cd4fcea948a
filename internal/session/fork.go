package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport/kinds"
	"github.com/ferry/ferry/internal/wire"
)

// Fork starts a session for each of names, as a copy of this one at one moment. If one cannot be started, none is left.
func (l Live) Fork(ctx context.Context, names []string) (forks []*runs.Run, err error) {
	if err := cmp.Or(checkForkNames(names), checkForkable(l.run)); err != nil {
		return nil, err
	}
	// Calls that want the same names lock them in the same order.
	for _, name := range slices.Sorted(slices.Values(names)) {
		lock, err := lockFreeName(ctx, l.call, name)
		if err != nil {
			return nil, err
		}
		defer lock.Release()
	}
	// No pull or push moves the base meanwhile, so the record describes the copy.
	lock, err := l.run.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	point, err := follow.OpenForkPoint(ctx, l.call, l.run)
	if err != nil {
		return nil, err
	}
	defer point.Close()
	for _, name := range names {
		fork := l.call.Home.Adopt(forkRecord(l.run.Record, name))
		forks = append(forks, fork)
		if err := startFork(ctx, l.call, point, fork); err != nil {
			return nil, abandonForks(context.WithoutCancel(ctx), l.call, forks, cmp.Or(context.Cause(ctx), err))
		}
	}
	return forks, nil
}

func checkForkNames(names []string) error {
	if len(names) == 0 {
		return fault.New(fault.Usage, "a fork needs a name").WithHint("ferry session fork NAME NEW...")
	}
	for i, name := range names {
		if err := Check(name, settings.Values{}); err != nil {
			return err
		}
		if slices.Contains(names[:i], name) {
			return fault.New(fault.Usage, "the name %q is given twice; nothing was made", name).WithHint("give each fork its own")
		}
	}
	return nil
}

func checkForkable(run *runs.Run) error {
	const instead = "pull its edits, and start another with `ferry session up`"
	switch {
	case !run.IsSession():
		return fault.New(fault.Usage, "%s is no session, so it cannot be forked", run.Title()).
			WithHint("once it has ended, go on from its result: ferry session up NAME --from %s", run.ID)
	case kinds.Traits(run.Node).PerRun:
		return fault.New(fault.Usage, "%s cannot be forked, since no other pod can see its files; nothing was made", run.Title()).
			WithHint(instead)
	case run.Sandbox.Kind == protocol.NoSandbox:
		const text = "%s cannot be forked: with --sandbox none a copy has another path, and would go on using the session's files"
		return fault.New(fault.Usage, text, run.Title()).WithHint(instead)
	}
	return nil
}

// lockFreeName returns the sole right to a name that no session has.
func lockFreeName(ctx context.Context, c *call.Call, name string) (*state.Lock, error) {
	lock, err := c.Home.LockSession(ctx, name)
	if err != nil {
		return nil, err
	}
	taken, err := c.Home.Session(name)
	if taken != nil {
		err = fault.New(fault.Usage, "there is a session %q already; nothing was made", name).WithKind(fault.NameTaken).
			WithHint("choose another name, or end it first: ferry session down %s", name)
	}
	if err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

// forkRecord returns the record of a fork, which has its source's settings and bases, and nothing of its past.
func forkRecord(source runs.Record, name string) runs.Record {
	fork := runs.Record{
		Name: name, Dir: source.Dir, Node: source.Node, From: source.From, Wishes: source.Wishes, Trees: slices.Clone(source.Trees),
		Sandbox: source.Sandbox, Agent: source.Agent, Tunnels: source.Tunnels, Session: source.Session,
		Surroundings: source.Surroundings, Started: time.Now(),
	}
	fork.Session.Name = name
	fork.Tunnels.Publish = nil
	for _, port := range source.Tunnels.Publish {
		fork.Tunnels.Publish = append(fork.Tunnels.Publish, protocol.Published{Port: port.Port})
	}
	return fork
}

// startFork returns when the fork takes commands.
func startFork(ctx context.Context, c *call.Call, point *follow.ForkPoint, fork *runs.Run) error {
	if err := c.Home.NameSession(fork); err != nil {
		return err
	}
	if len(fork.Tunnels.Publish) > 0 {
		c.Notice("session %s gets ports of its own here", fork.Name)
	}
	owner, err := follow.NewOwner(ctx, c, fork, call.Streams{}, false)
	if err != nil {
		return err
	}
	defer owner.Close()
	config, err := c.UserConfig()
	if err != nil {
		return err
	}
	start := &protocol.Start{
		Run: fork.ID, Limit: point.Node.MaxRuns, Retention: protocol.Retention(config.GC), View: owner.View(),
		Sandbox: fork.Surroundings.Sandbox, Origin: &point.Origin,
	}
	conn, reply, err := c.Dialer.For(point.Node).Dial(ctx, protocol.Request{Start: start}, nil)
	if err != nil {
		return err
	}
	if reply.Status != nil {
		conn.Close()
		cause := fmt.Sprint("is full, with a `max_runs` of ", point.Node.MaxRuns)
		if reply.Status.GPUsTaken {
			cause = "has too few free GPUs, and each fork needs its own"
		}
		return fault.New(fault.NoNode, "%s %s", point.Node.Name, cause).WithHint("end a run or a session there, or make fewer forks")
	}
	if err := start.Sandbox.CheckGPUs(reply.Sandbox); err != nil {
		conn.Close()
		return err
	}
	channels, err := conn.OpenChannels()
	if err != nil {
		return err
	}
	record := func(_ context.Context, _ *wire.Channel, proceed func() error) error {
		if err := c.Home.CreateFork(fork); err != nil {
			return err
		}
		return proceed()
	}
	_, err = owner.Start(ctx, channels, follow.Sending{Transfer: record})
	if err = owner.Finish(ctx, err); err == nil && fork.State != runs.Running {
		return fault.New(fault.Transfer, "it was stopped as it started").WithHint("fork the session again")
	}
	return err
}

// abandonForks ends forks and drops their records, since all that they hold is in the session too. The last of them has failed with cause.
func abandonForks(ctx context.Context, c *call.Call, forks []*runs.Run, cause error) error {
	left := "no fork is left"
	for _, fork := range forks {
		if err := abandonFork(ctx, c, fork); err != nil {
			c.Notice("session %[1]s could not be ended (%[2]v); end it with `ferry session down %[1]s`", fork.Name, err)
			left = "the session is as it was"
		}
	}
	if notStarted, ok := errors.AsType[*link.NotStarted](cause); ok {
		cause = notStarted.Cause
	}
	failure := fault.From(cause, fault.Transfer)
	return fault.New(failure.Code, "the fork %q could not be started: %w; %s", forks[len(forks)-1].Name, cause, left).
		WithHint("%s", failure.Hint)
}

func abandonFork(ctx context.Context, c *call.Call, fork *runs.Run) error {
	if !fork.IsOnRecord() {
		return nil
	}
	if fork.State == runs.Running {
		if err := follow.EndSession(ctx, c, fork); fork.State == runs.Running {
			return err
		}
	}
	return c.WithResult(ctx, fork, func(opened *result.Result) error {
		opened.RemoveRefs(ctx)
		return fork.Drop()
	})
}
