package mcp

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/excerpt"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/fleet"
)

// defaultWait is below the minute after which most clients give a call up.
const defaultWait = 50 * time.Second

// maxAttempts leaves each a useful share of the limit on output.
const maxAttempts = 16

func (s *server) addRunTools() {
	addTool(s, "run", mayLose,
		"Run a command in a fresh sandbox, on a copy of the checkout. Its edits land in the checkout, merged with the user's, "+
			"unless they are held or conflict. If the answer's state is running, go on with wait.", (*call).run)
	addTool(s, "attempts", changes, "Run a command several times side by side from one snapshot, each with FERRY_ATTEMPT set from 1. "+
		"Every result is held: compare them with diff, land one, and drop the others.", (*call).attempts)
	addTool(s, "wait", mayLose, "Wait for a run that is still running, get its new output, and end as run would have.", (*call).wait)
	addTool(s, "stop", changes, "End a run's command. Its edits so far are held.", (*call).stop)
	addTool(s, "logs", reads, "Read a run's output from the start, a page at a time.", (*call).logs)
	addTool(s, "list", reads, "List this server's runs and sessions, newest first.", (*call).listAll)
}

type commandArgs struct {
	Command        []string `json:"command" jsonschema:"the program and its arguments; for pipes, variables or another folder use [\"sh\", \"-c\", \"cd web && CI=1 npm test\"]"` //nolint:lll // a tag cannot be wrapped
	TimeoutSeconds int      `json:"timeout_seconds,omitempty" jsonschema:"stop the command after so long; the user's limit still holds"`
}

type stdinArg struct {
	Stdin string `json:"stdin,omitempty" jsonschema:"the command's input"`
}

func (a stdinArg) streams(printed io.Writer) ferry.Streams {
	streams := ferry.Streams{Stdout: printed, Stderr: printed}
	if a.Stdin != "" {
		streams.Stdin = strings.NewReader(a.Stdin)
	}
	return streams
}

type waitArg struct {
	WaitSeconds int `json:"wait_seconds,omitempty" jsonschema:"answer after so long even if the command has not ended, and let it go on; default 50"` //nolint:lll // a tag cannot be wrapped
}

func (a waitArg) deadline() (time.Time, error) {
	wait, err := duration("wait_seconds", a.WaitSeconds)
	return time.Now().Add(cmp.Or(wait, defaultWait)), err
}

type tripArgs struct {
	commandArgs
	From  string `json:"from,omitempty" jsonschema:"the id of a run whose result to start from, instead of the checkout"`
	Check string `json:"check,omitempty" jsonschema:"a shell command that judges what the command has left; see check_exit_code"`
	waitArg
}

type runArg struct {
	Run string `json:"run" jsonschema:"a run's id"`
}

func (c *call) tripOptions(ctx context.Context, args tripArgs) (options ferry.Options, err error) {
	options = c.options
	options.Name = c.mark
	options.Command = args.Command
	options.Check = args.Check
	if options.Timeout, err = c.timeout(args.TimeoutSeconds); err == nil && args.From != "" {
		// The earlier run had the server's commit and stand-ins, and its result keeps them.
		options.Ref = ""
		options.Tools.StandIns = nil
		options.From, err = c.find(ctx, args.From)
	}
	return options, cmp.Or(c.checkCommand(args.Command), err)
}

// leaveAt returns a channel that closes at deadline, or later while a run is on
// its way out or home: to leave it then would waste the transfer.
func (c *call) leaveAt(deadline time.Time) (leave <-chan struct{}, stop func()) {
	left, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		for pause := time.Until(deadline); ; pause = 100 * time.Millisecond {
			select {
			case <-stopped:
				return
			case <-time.After(pause):
			}
			if phase := c.phase(); phase == ferry.Started || phase == "" {
				close(left)
				return
			}
		}
	}()
	return left, func() { close(stopped) }
}

type runArgs struct {
	tripArgs
	stdinArg
	Hold bool `json:"hold,omitempty" jsonschema:"fetch the edits but do not land them"`
}

func (c *call) run(ctx context.Context, args runArgs) (record, error) {
	options, err := c.tripOptions(ctx, args.tripArgs)
	deadline, waitErr := args.deadline()
	if err := cmp.Or(err, waitErr); err != nil {
		return record{}, err
	}
	printed := &excerpt.Writer{Limit: c.MaxOutput}
	options.Hold = c.hold(args.Hold)
	options.Streams = args.streams(printed)
	c.note(ferry.Event{Phase: ferry.Preparing})
	leave, stop := c.leaveAt(deadline)
	defer stop()
	options.Leave = leave
	r, err := c.client.Run(fleet.WaitUntil(ctx, deadline), options)
	return c.outcome(r, err, printed)
}

type attemptsArgs struct {
	Count int `json:"count" jsonschema:"how many attempts, up to 16"`
	tripArgs
}

type attemptsAnswer struct {
	Attempts []record `json:"attempts"`
	Notices  []string `json:"notices,omitempty"`
}

func (c *call) attempts(ctx context.Context, args attemptsArgs) (answer attemptsAnswer, err error) {
	options, err := c.tripOptions(ctx, args.tripArgs)
	deadline, waitErr := args.deadline()
	if err := cmp.Or(err, waitErr); err != nil {
		return answer, err
	} else if args.Count < 1 || args.Count > maxAttempts {
		return answer, fault.New(fault.Usage, "count must be from 1 to %d, not %d", maxAttempts, args.Count)
	}
	// They are followed one by one, so that the wait can end before they do.
	options.Detach = true
	printed := make([]excerpt.Writer, args.Count)
	for i := range printed {
		printed[i].Limit = c.MaxOutput / args.Count
	}
	share := *c.server
	share.MaxOutput /= args.Count
	answer.Attempts = make([]record, args.Count)
	var following sync.WaitGroup
	// One that has started needs its tunnels while others still wait for a place.
	c.client.Notify = func(event ferry.Event) {
		c.note(event)
		if event.Phase == ferry.Done {
			i := event.Attempt - 1
			following.Go(func() {
				answer.Attempts[i] = newCall(&share, c.scope).followAttempt(ctx, event.Result, deadline, &printed[i])
			})
		}
	}
	_, err = c.client.Attempts(fleet.WaitUntil(ctx, deadline), args.Count, options,
		func(n int) (io.Writer, io.Writer) { return &printed[n-1], &printed[n-1] })
	following.Wait()
	answer.Notices = c.takeNotices()
	return answer, err
}

func (c *call) followAttempt(ctx context.Context, r *ferry.Result, deadline time.Time, printed *excerpt.Writer) record {
	if r.State == ferry.Running {
		followed, err := c.follow(ctx, r.ID, deadline, printed)
		r = cmp.Or(followed, r)
		if err != nil {
			r.Error = failureOf(err)
		}
	}
	described, _ := c.outcome(r, nil, printed)
	if r.Node == "" {
		described.ID = "" // it got no place, so there is no such run
	}
	return described
}

func (c *call) follow(ctx context.Context, id string, deadline time.Time, printed io.Writer) (*ferry.Result, error) {
	leave, stop := c.leaveAt(deadline)
	defer stop()
	return c.client.Attach(ctx, id, ferry.Streams{Stdout: printed, Stderr: printed, Leave: leave})
}

type waitArgs struct {
	runArg
	waitArg
}

func (c *call) wait(ctx context.Context, args waitArgs) (record, error) {
	id, err := c.find(ctx, args.Run)
	deadline, waitErr := args.deadline()
	if err := cmp.Or(err, waitErr); err != nil {
		return record{}, err
	}
	printed := &excerpt.Writer{Limit: c.MaxOutput}
	r, err := c.follow(ctx, id, deadline, printed)
	return c.outcome(r, err, printed)
}

func (c *call) stop(ctx context.Context, args runArg) (record, error) {
	id, err := c.find(ctx, args.Run)
	if err != nil {
		return record{}, err
	}
	return c.answer(c.client.Stop(ctx, id))
}

type offsetArg struct {
	Offset int64 `json:"offset,omitempty" jsonschema:"the byte to start at"`
}

type logsArgs struct {
	runArg
	offsetArg
}

func (c *call) logs(ctx context.Context, args logsArgs) (page, error) {
	id, err := c.find(ctx, args.Run)
	part, offsetErr := c.window(args.Offset)
	if err := cmp.Or(err, offsetErr); err != nil {
		return page{}, err
	}
	err = c.client.Logs(ctx, id, part, part, false)
	return c.page(part), err
}

type listing struct {
	Runs     []string `json:"runs" jsonschema:"id, state and command"`
	Sessions []string `json:"sessions"`
}

func (c *call) listAll(ctx context.Context, _ struct{}) (listing, error) {
	all, err := c.client.List(ctx)
	var runs, sessions []string
	for _, r := range slices.DeleteFunc(all, func(r *ferry.Result) bool { return !c.owns(r) }) {
		switch {
		case r.Session == "":
			runs = append(runs, fmt.Sprintf("%s %s %.100s", r.ID, r.State, strings.Join(r.Command, " ")))
		case r.State == ferry.Running && r.Finished:
			sessions = append(sessions, c.shortName(r.Session)+" (ended; session_down fetches its work)")
		case r.State == ferry.Running:
			sessions = append(sessions, c.shortName(r.Session))
		default:
			runs = append(runs, fmt.Sprintf("%s %s (from session %s)", r.ID, r.State, c.shortName(r.Session)))
		}
	}
	return listing{append([]string{}, c.list(runs)...), append([]string{}, c.list(sessions)...)}, err
}
