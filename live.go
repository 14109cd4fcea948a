package ferry

import (
	"context"
	"io"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/session"
)

// A Job is one command in a live sandbox.
type Job struct {
	// ID identifies the command within its sandbox. A run's own command has the run's id.
	ID string `json:"id"`
	// Command is cut off after about 1,000 bytes.
	Command []string `json:"command"`
	// Terminal says that the command has a pty.
	Terminal bool `json:"terminal"`
	// StartedAt is when the command began.
	StartedAt time.Time `json:"started_at"`
	// Code is nil while the command runs.
	Code *int `json:"exit_code"`
}

// Jobs lists the commands that run, and the latest that have ended, oldest first. It does not keep a session from being idle.
func (s *Session) Jobs(ctx context.Context) (jobs []Job, err error) {
	err = s.use(ctx, func(live session.Live) error {
		listed, err := live.Jobs(ctx)
		jobs = make([]Job, len(listed))
		for i := range listed {
			jobs[i] = Job(listed[i])
		}
		return err
	})
	return jobs, err
}

// Signal sends HUP, INT, QUIT, TERM, USR1, USR2 or KILL to a command's process group. "" is TERM, and KILL five seconds later.
func (s *Session) Signal(ctx context.Context, id, signal string) error {
	return s.use(ctx, func(live session.Live) error { return live.Signal(ctx, id, signal) })
}

// Attach connects streams to a command that Exec has started, and follows it to its end. The end of ctx leaves it running.
func (s *Session) Attach(ctx context.Context, id string, streams Streams) (*Exit, error) {
	return s.follow(ctx, func(live session.Live) (*session.Exit, error) { return live.Attach(ctx, id, streams.internal()) })
}

// Visit runs a command on the result of a run that has ended, in a new sandbox like that run's and with no more rights.
// What the command changes is held, in a run that goes on from the other. If it changes nothing, no record of it stays.
func (c *Client) Visit(ctx context.Context, run string, options ExecOptions) (*Result, error) {
	return c.onRun(ctx, func(k *call.Call) (*runs.Run, error) { return session.Visit(ctx, k, run, options.command()) })
}

// CopyOut is [Session.CopyOut] for any run. Once the run has ended, it copies from its result.
func (c *Client) CopyOut(ctx context.Context, run, source, local string) error {
	return c.inCheckout(ctx, func(k *call.Call) error {
		return session.Read(ctx, k, run, func(files session.Live) error { return files.CopyOut(ctx, source, local) })
	})
}

// Download is [Session.Download] for any run. Once the run has ended, it reads from its result.
func (c *Client) Download(ctx context.Context, run, name string, to io.Writer) error {
	return c.inCheckout(ctx, func(k *call.Call) error {
		return session.Read(ctx, k, run, func(files session.Live) error { return files.Download(ctx, name, to) })
	})
}
