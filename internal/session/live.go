package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// Live is a run or a session whose sandbox is up, as far as home knows.
type Live struct {
	call *call.Call
	run  *runs.Run
	// hasEnded says that copies come out of the run's result instead. Only Read sets it.
	hasEnded bool
	// user, if set, is who runs its commands and copies.
	user string
	// connections, if set, keeps readers of small files.
	connections *Connections
}

// Run returns the record of the run or session.
func (l Live) Run() *runs.Run { return l.run }

// noun is what messages call the sandbox.
func (l Live) noun() string {
	if l.run.IsSession() {
		return "session"
	}
	return "run"
}

// Enter returns the run or session that ref names, if it is live as far as home knows. For one that
// has ended, it returns the run too, with an error that wraps ErrNone.
// A pull that is only the checkout's last run stands for the sandbox that it came from.
func Enter(ctx context.Context, c *call.Call, ref string) (*runs.Run, error) {
	run, err := FindSandbox(ctx, c, ref)
	if err != nil {
		return nil, err
	}
	return run, checkLive(ctx, c, run)
}

// FindSandbox is Enter for a caller that can also use a run which has ended.
func FindSandbox(ctx context.Context, c *call.Call, ref string) (*runs.Run, error) {
	run, err := follow.Find(ctx, c, ref)
	if err != nil {
		return nil, err
	}
	// A session's name means the session that is up, even if a later run has had that name too.
	name := ref
	if run.Session.Pull && (ref == "" || ref == "last") {
		name = run.Session.Name
	}
	if run.State != runs.Running && name != "" {
		if up, _ := c.Home.Session(name); up != nil { // one that is damaged cannot be entered
			return up, nil
		}
	}
	return run, nil
}

func checkLive(ctx context.Context, c *call.Call, run *runs.Run) error {
	if run.State != runs.Running {
		return errEnded(run)
	}
	if run.TakesJobs() {
		return nil
	}
	if err := follow.RefuseOld(ctx, c, run); !errors.Is(err, link.ErrOver) {
		return err
	}
	return errEnded(run)
}

// Use calls work with the run or session of that id. If that turns out to have
// ended, the error says so, and wraps ErrNone. name is for the error if there is no such run.
func Use(c *call.Call, name, id string, work func(Live) error) error {
	if !state.IsKey(id) {
		return errNone(name)
	}
	run, err := c.Home.Find(id, "")
	switch {
	case fault.HasKind(err, fault.NoRun) && name == "":
		return errDropped(id)
	case fault.HasKind(err, fault.NoRun), err == nil && run.IsSession() && run.State != runs.Running:
		return errNone(name)
	case err != nil:
		return err
	case run.State != runs.Running:
		return errEnded(run)
	case !run.TakesJobs():
		return follow.ErrTooOld(run)
	}
	err = work(Live{call: c, run: run})
	if errors.Is(err, link.ErrOver) {
		return errEnded(run)
	}
	return err
}

// ended is an error that matches ErrNone, and has words of its own.
type ended string

func (e ended) Error() string { return string(e) }

func (ended) Is(target error) bool { return target == ErrNone }

func errDropped(id string) error {
	return fault.New(fault.Usage, "%w", ended("run "+id+" has been dropped")).WithKind(fault.NoSession).
		WithHint("`ferry ls` lists the runs")
}

// errEnded is the error for a sandbox that is no longer there.
func errEnded(run *runs.Run) error {
	if run.IsSession() && run.State == runs.Running {
		const text = "%w %q any more: it was stopped, or idle for %s; its unpulled work is safe"
		return fault.New(fault.Usage, text, ErrNone, run.Session.Name, run.Session.Idle).WithKind(fault.NoSession).
			WithHint("fetch that with `ferry session down %s`, or start it again", run.Session.Name)
	}
	why := fault.New(fault.Usage, "%w", ended(fmt.Sprintf("%s has ended, and its sandbox with it", run.Title()))).WithKind(fault.NoSession)
	if run.State == runs.Failed {
		return why.WithHint("it has no result; see why with: ferry show %s", run.ID)
	}
	return why.WithHint("`ferry diff %[1]s` shows its edits, and `ferry shell %[1]s` opens a shell on its result", run.ID)
}
