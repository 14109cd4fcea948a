//go:build linux

package supervisor

import (
	"context"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
)

// flushAfter is how long a run lasts before its workspace is synced, so that a
// crash of the node does not take the files that were sent.
const flushAfter = 30 * time.Second

// launch passes the point of no return: once the spec is on disk, every later
// connection takes the command to have run. It starts the first step, and
// returns the function that sees the steps through to the command's end.
func (r *run) launch(ctx context.Context, trip *protocol.Trip) (_ func() protocol.Ending, err error) {
	if r.spec.Started, err = r.workspace.Settle(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.abort = nil
	r.mu.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	r.model, r.keyboard = trip.Command, trip.Command.Terminal[0]
	var perform func() protocol.Ending
	if err = r.saveSpec(); err == nil {
		if due, done := r.setupDue(trip); due {
			perform, err = r.startSetup(trip, done)
		} else {
			perform, err = r.startProper(trip)
		}
	}
	if err != nil {
		_ = os.Remove(r.folder.path("spec" + spareSuffix))
		_ = os.Remove(r.folder.path("spec"))
		return nil, err
	}
	return func() protocol.Ending {
		defer time.AfterFunc(flushAfter, func() { flush(r.spec.Workspace) }).Stop()
		return perform()
	}, nil
}

func (r *run) saveSpec() error { return saveTwice(r.folder.path("spec"), &r.spec) }

func flush(dir string) {
	if file, err := os.Open(dir); err == nil {
		_ = unix.Syncfs(int(file.Fd()))
		_ = file.Close()
	}
}

func (r *run) startSetup(trip *protocol.Trip, done func() error) (func() protocol.Ending, error) {
	env, endSetup := r.door.forSetup()
	timed := r.time("setup")
	dir := path.Join(protocol.WorkspaceDir, setupTree(trip))
	r.notice("setting up the workspace: %s", trip.Tools.Setup)
	setup, err := r.startAside(trip.Tools.Setup, dir, slices.Concat(r.box.Env(), env, r.model.Env))
	if err != nil {
		endSetup()
		return nil, err
	}
	return func() protocol.Ending {
		ending := setup.wait()
		setup.release()
		endSetup()
		if timed(); ending != (protocol.Ending{}) || isClosed(r.halted) {
			r.open(nil)
			ending.SetupFailed = true
			return ending
		}
		_ = done() // at worst the set-up runs once more
		perform, err := r.startProper(trip)
		if err != nil {
			r.open(nil)
			return protocol.Ending{Lost: true}
		}
		return perform()
	}, nil
}

// startAside starts a shell command that is not the command proper: it gets no
// input, and keeps out of a stdout that may be a pipe.
func (r *run) startAside(script, dir string, env []string) (*command, error) {
	spec, logs := r.model, r.logs
	spec.Args, spec.Dir, spec.Env, spec.NoInput, spec.Terminal[0] = []string{"sh", "-c", script}, dir, env, true, false
	if !spec.Terminal[1] && !spec.OneOutput {
		spec.OneOutput, logs[0] = true, logs[1]
	}
	return r.startStep(spec, logs)
}

func (r *run) startStep(spec protocol.Command, logs [2]*log) (*command, error) {
	c, err := startCommand(r.box, spec, logs)
	if err == nil {
		r.step(c)
	}
	return c, err
}

// commandEnv is the whole environment of a command that has these variables of its own.
func (r *run) commandEnv(own ...string) []string {
	return slices.Concat(r.env, r.door.env(), r.model.Env, own)
}

func (r *run) startProper(trip *protocol.Trip) (func() protocol.Ending, error) {
	if trip.Idle > 0 {
		return r.startSession(trip.Idle)
	}
	spec := r.model
	spec.Env = r.commandEnv()
	timed := r.time("command")
	proper, err := r.startStep(spec, r.logs)
	if err != nil {
		return nil, err
	}
	r.open(proper)
	return func() protocol.Ending {
		defer timed()
		return proper.wait()
	}, nil
}

// check judges what the command has left, which is captured first so that
// nothing the check writes comes home. sparing leaves other processes alive for it.
func (r *run) check(script string, ending protocol.Ending, sparing bool) error {
	if !sparing {
		_ = r.box.KillAll() // what survives is paused
	}
	resume, err := r.box.Pause()
	if err != nil {
		return err
	}
	if err = os.WriteFile(r.folder.path("checking"), nil, 0o600); err == nil {
		err = r.capture(ending, true)
	}
	if err == nil {
		err = r.saveOutcome()
	}
	if resume(); err != nil {
		return err
	}
	r.proper.release()
	timed := r.time("check")
	if judge, err := r.startAside(script, r.model.Dir, r.commandEnv()); err == nil {
		verdict := judge.wait()
		r.outcome.Ending.Checked, r.outcome.Ending.CheckCode = !verdict.Lost, verdict.Code
		if verdict.TimedOut {
			r.outcome.Ending.CheckCode = protocol.TimeoutCode
		}
	}
	timed()
	_ = r.box.Close()
	r.workspace.Rescan(context.Background())
	return nil
}
