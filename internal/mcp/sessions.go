package mcp

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/excerpt"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/fleet"
)

func (s *server) addSessionTools() {
	addTool(s, "session_up", changes, "Start a sandbox that stays, with a copy of the checkout, or reuse the one of that name. "+
		"Edits move only by session_push and session_pull.", (*call).up)
	addTool(s, "session_exec", mayLose, "Run a command in a session, and wait for it. "+
		"For a server, or a command that may take over a minute, set background and use session_logs.", (*call).exec)
	addTool(s, "session_logs", reads,
		"Read the output of a session's background command, a page at a time, and its exit code once it has one.", (*call).sessionLogs)
	addTool(s, "session_push", changes, "Take the checkout's new edits into a session, merged with its own.", (*call).push)
	addTool(s, "session_pull", mayLose,
		"Land a session's edits in the checkout, unless they are held or conflict. The answer is a run like any other.", (*call).pull)
	addTool(s, "session_down", changes, "End a session. Edits that were not pulled are held as a run.", (*call).down)
}

type sessionArg struct {
	Session string `json:"session" jsonschema:"the session's name, such as dev"`
}

type upAnswer struct {
	Session  string   `json:"session"`
	Node     string   `json:"node"`
	Workdir  string   `json:"workdir"`
	Reused   bool     `json:"reused"`
	Withheld []string `json:"withheld,omitempty"`
	Notices  []string `json:"notices,omitempty"`
}

func (c *call) up(ctx context.Context, args sessionArg) (upAnswer, error) {
	name, err := c.sessionName(ctx, args.Session)
	if err != nil {
		return upAnswer{}, err
	}
	options, printed := c.options, &excerpt.Writer{Limit: c.MaxOutput / 2}
	options.Stdout = printed
	options.Stderr = printed
	s, err := c.client.Open(fleet.WaitUntil(ctx, time.Now().Add(defaultWait)), name, options)
	if text := outputOf(printed).Output; err != nil && text != "" {
		return upAnswer{}, fmt.Errorf("%s\n%w", text, err)
	} else if err != nil {
		return upAnswer{}, err
	}
	if r, err := c.client.Show(ctx, s.ID); err == nil {
		c.keepRenewing(r)
	}
	return upAnswer{args.Session, s.Node, s.Workdir, s.Reused, listOf(c, s.Withheld, withheldLine), c.takeNotices()}, nil
}

type execArgs struct {
	sessionArg
	commandArgs
	stdinArg
	Background bool `json:"background,omitempty" jsonschema:"answer at once with a job id; the command gets no input"`
}

// An exit has no code for a command that goes on.
type exit struct {
	ExitCode    *int `json:"exit_code,omitempty"`
	TimedOut    bool `json:"timed_out,omitempty"`
	OutOfMemory bool `json:"out_of_memory,omitempty"`
}

func exitOf(e *ferry.Exit) exit { return exit{e.Code, e.TimedOut, e.OutOfMemory} }

type execAnswer struct {
	Job string `json:"job,omitempty"`
	exit
	output
	Notices []string `json:"notices,omitempty"`
}

func (c *call) exec(ctx context.Context, args execArgs) (execAnswer, error) {
	s, err := c.session(ctx, args.Session)
	timeout, timeoutErr := c.timeout(args.TimeoutSeconds)
	if err := cmp.Or(err, timeoutErr, c.checkCommand(args.Command)); err != nil {
		return execAnswer{}, err
	} else if args.Background && args.Stdin != "" {
		return execAnswer{}, fault.New(fault.Usage, "a background command gets no input").
			WithHint("write stdin to a file with one command, and read that in the next")
	}
	printed := &excerpt.Writer{Limit: c.MaxOutput}
	ended, err := s.Exec(ctx,
		ferry.ExecOptions{Command: args.Command, Timeout: timeout, Detach: args.Background, Streams: args.streams(printed)})
	if err != nil {
		return execAnswer{}, err
	}
	answer := execAnswer{exit: exitOf(ended), output: outputOf(printed), Notices: c.takeNotices()}
	if args.Background {
		answer.Job = ended.ID
	}
	return answer, nil
}

type sessionLogsArgs struct {
	sessionArg
	Job string `json:"job" jsonschema:"the id that session_exec gave"`
	offsetArg
	WaitSeconds int `json:"wait_seconds,omitempty" jsonschema:"first wait up to so long for the command to end; default 2"`
}

type sessionLogsAnswer struct {
	exit
	page
}

func (c *call) sessionLogs(ctx context.Context, args sessionLogsArgs) (sessionLogsAnswer, error) {
	s, err := c.session(ctx, args.Session)
	part, offsetErr := c.window(args.Offset)
	wait, waitErr := duration("wait_seconds", args.WaitSeconds)
	if err := cmp.Or(err, offsetErr, waitErr); err != nil {
		return sessionLogsAnswer{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(wait, 2*time.Second))
	defer cancel()
	ended, err := s.Logs(waiting, args.Job, part, part, true)
	if err != nil && waiting.Err() != nil {
		part = &window{offset: part.offset, limit: part.limit}
		ended, err = s.Logs(ctx, args.Job, part, part, false)
	}
	if err != nil {
		return sessionLogsAnswer{}, err
	}
	return sessionLogsAnswer{exitOf(ended), c.page(part)}, nil
}

type pushAnswer struct {
	Changes  []string `json:"changes,omitempty"`
	Merged   []string `json:"merged,omitempty"`
	Withheld []string `json:"withheld,omitempty"`
	Notices  []string `json:"notices,omitempty"`
}

func (c *call) push(ctx context.Context, args sessionArg) (pushAnswer, error) {
	s, err := c.session(ctx, args.Session)
	if err != nil {
		return pushAnswer{}, err
	}
	pushed, err := s.Push(ctx)
	if failure := failureOf(err); failure != nil && pushed != nil && len(pushed.Conflicts) > 1 {
		return pushAnswer{}, c.withConflicts(failure, pushed.Conflicts)
	} else if err != nil {
		return pushAnswer{}, err
	}
	return pushAnswer{
		listOf(c, pushed.Changes, changeLine), c.list(pushed.Merged), listOf(c, pushed.Withheld, withheldLine), c.takeNotices(),
	}, nil
}

type pullArgs struct {
	sessionArg
	Hold bool `json:"hold,omitempty" jsonschema:"fetch the edits but do not land them"`
}

func (c *call) pull(ctx context.Context, args pullArgs) (record, error) {
	s, err := c.session(ctx, args.Session)
	if err != nil {
		return record{}, err
	}
	r, err := s.Pull(ctx, ferry.PullOptions{Hold: c.hold(args.Hold)})
	return c.outcome(r, err, new(excerpt.Writer))
}

func (c *call) down(ctx context.Context, args sessionArg) (record, error) {
	s, err := c.session(ctx, args.Session)
	if err == nil {
		return c.answer(s.Down(ctx))
	}
	// A caller that missed the first answer still has to learn of the held work.
	newestFirst, _ := c.client.List(ctx)
	for _, r := range newestFirst {
		if c.owns(r) && r.Session != "" && c.shortName(r.Name) == args.Session && r.State != ferry.Running {
			return c.describe(r), nil
		}
	}
	return record{}, err
}
