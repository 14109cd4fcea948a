package ferry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// ExecOptions describe a command in a session.
type ExecOptions struct {
	Command []string
	// Dir is where it starts, inside; a relative one counts from the session's Workdir.
	Dir string
	// Env adds to the session's variables: NAME=VALUE, or NAME for the value that it has here.
	Env []string
	// Timeout stops the command's process group. The default is the session's, and -1 is no limit.
	Timeout time.Duration
	// Detach returns as soon as the command has started. [Session.Logs] has its output.
	Detach bool

	Streams
}

// Exit is how a command in a session has ended.
type Exit struct {
	ID string `json:"id"`
	// Code is as a Result's ExitCode, and nil for a command that goes on.
	Code        *int `json:"exit_code"`
	TimedOut    bool `json:"timed_out"`
	OutOfMemory bool `json:"out_of_memory"`
}

// Exec runs a command in the session, beside any others, and returns when its
// own process has ended. What it has started in the background goes on. A command
// that fails is no error. The end of ctx stops it.
func (s *Session) Exec(ctx context.Context, options ExecOptions) (*Exit, error) {
	err := cmp.Or(checkCommand(options.Command), checkText(options.Command, options.Env), checkText([]string{options.Dir}, nil))
	if options.Timeout != protocol.NoTimeout {
		err = cmp.Or(err, checkLimits(options.Timeout, 0))
	}
	if err != nil {
		return nil, publicError(err)
	}
	return onSession(ctx, s, func(k *call, run *runs.Run) (*Exit, error) {
		command := options.describe(options.Detach)
		command.Args, command.Dir, command.Env, command.Timeout = options.Command, options.Dir, environment(options.Env), options.Timeout
		if options.Terminal != nil {
			command.Env = append(environment([]string{"TERM", "COLORTERM"}), command.Env...)
		}
		if err := k.adaptJob(ctx, run, &command); err != nil {
			return nil, err
		}
		f := k.followJob(run, options.Streams, link.NewView(true, true), state.Key(rand.Text())[:12])
		f.link.Job.Kept, f.link.Leave, f.link.StopOnCancel = options.Detach, options.Detach, true
		if options.Detach && egress.KeeperOf(ctx) == nil || command.Args[0] == protocol.Program {
			f.link.Beside = nil
		} else if closeTunnels, err := f.openTunnels(ctx); err != nil {
			return nil, err
		} else {
			defer closeTunnels()
		}
		node, err := k.reachable(ctx, run)
		if err == nil {
			err = f.link.Exec(ctx, node, command)
		}
		return f.exit(ctx, explainFolder(err, command.Dir, run))
	})
}

// explainFolder words the error for a folder that a command cannot start in. The
// sandbox's errors come as text, and a node cannot call one wrong usage.
func explainFolder(err error, dir string, session *runs.Run) error {
	if _, notStarted := errors.AsType[*link.NotStarted](err); !notStarted || !strings.Contains(err.Error(), "cannot enter ") {
		return err
	}
	code := fault.Usage
	if dir == "" {
		code = fault.Transfer // the working folder is gone
	}
	return fault.New(code, "%w; the command was not started", err).
		WithHint("name a folder that the session has, with --cwd or a full path; a relative one counts from %s", session.Session.Workdir)
}

func (k *call) followJob(run *runs.Run, streams Streams, view protocol.View, id string) *follower {
	f := &follower{call: k, run: run}
	f.connect(streams, view)
	f.link.Job.ID = id
	return f
}

// exit takes the error that the link to a job has ended with.
func (f *follower) exit(ctx context.Context, err error) (*Exit, error) {
	f.notify(Event{Phase: Ended})
	exit, ending := &Exit{ID: f.link.Job.ID}, f.link.Ending
	switch {
	case errors.Is(err, link.ErrDetached):
		return exit, f.link.OutputError()
	case err != nil && !f.link.HasStarted():
		return nil, cmp.Or(context.Cause(ctx), err)
	case err != nil:
		return nil, err
	case ending == nil:
		return exit, nil
	case ending.Lost || ending.Code < 0 || ending.Code > 255:
		return nil, fault.New(fault.Transfer, "the session's sandbox ended under the command; its files are safe").
			WithHint("fetch them with: ferry session down %s", f.run.Session.Name)
	}
	if exit.Code, exit.TimedOut, exit.OutOfMemory = &ending.Code, ending.TimedOut, ending.OutOfMemory; exit.TimedOut {
		exit.Code = new(protocol.TimeoutCode)
	}
	return exit, cmp.Or(f.link.OutputError(), context.Cause(ctx))
}

// Logs writes the output so far of a command that was detached, or with follow,
// until it ends. Either way the Exit has its code once it has one. The session
// keeps the output of the last 64.
func (s *Session) Logs(ctx context.Context, id string, stdout, stderr io.Writer, follow bool) (*Exit, error) {
	return onSession(ctx, s, func(k *call, run *runs.Run) (*Exit, error) {
		if !state.IsKey(id) {
			return nil, fault.New(fault.Usage, "%q is no command's id", id).WithHint("give the one that `ferry session exec -d` printed")
		}
		view := link.NewView(true, false)
		view.Snapshot = !follow
		f := k.followJob(run, Streams{Stdout: stdout, Stderr: stderr}, view, id)
		err := f.attach(ctx)
		if !follow && errors.Is(err, link.ErrOver) {
			f.link.View.Snapshot = false // only who follows a command learns how it has ended
			err = f.attach(ctx)
		}
		return f.exit(ctx, err)
	})
}
