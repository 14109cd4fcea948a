//go:build linux

package supervisor

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// flushAfter is how long a run lasts before its workspace is synced, so that a
// crash of the node does not take the files that were sent.
const flushAfter = 30 * time.Second

// awaitEnd returns when the sandbox takes no more jobs, and no exchange uses the trees.
//
// A session's jobs are its work, so they get time to end. A run's result is
// what its command left, so no other job and no client may hold up its capture.
func (r *run) awaitEnd(steps *steps) protocol.Ending {
	flushing := time.AfterFunc(flushAfter, func() { flush(r.trees.Workspace.Dir) })
	defer flushing.Stop()
	ending := steps.await()
	steps.reportServices()
	if r.live.isSession() {
		r.jobs.Stop()
	} else {
		r.jobs.Kill()
		r.exchanges.hangUp()
	}
	r.counter.shut()
	r.exchanges.await()
	return ending
}

func flush(dir string) {
	if file, err := os.Open(dir); err == nil {
		_ = unix.Syncfs(int(file.Fd()))
		_ = file.Close()
	}
}

// finish ends the sandbox, and saves the outcome. With a check, the capture comes
// first, so that nothing which the check writes comes home.
func (r *run) finish(steps *steps, ending protocol.Ending, lastTokens func() runfolder.Tokens) *fault.Error {
	var err error
	if steps.checkIsDue(ending) && r.captureBeforeCheck(ending) == nil {
		r.outcome.Ending = steps.check(ending)
		r.live.close()
		r.trees.Remains().Remove()
		r.trees.Workspace.Rescan(context.Background())
	} else if err = r.closeSandbox(steps); err == nil {
		r.makeRoom()
		err = r.capture(ending, false)
	}
	tokens := lastTokens()
	r.outcome.Ending = r.outcome.Ending.StoppedFor(tokens.Stop)
	tools := r.toolsReport(r.outcome.Ending)
	r.outcome.Result.Reports = protocol.Reports{Network: r.live.gateway.Report(), Tools: tools, Usage: tokens.Usage}
	return r.trees.Conclude(&r.outcome, ending.StoppedFor(tokens.Stop), err)
}

// captureBeforeCheck saves the outcome while the sandbox lives on. An image's service is left alive for the check.
func (r *run) captureBeforeCheck(ending protocol.Ending) error {
	if !r.request.Start.Sandbox.Entrypoint {
		_ = r.live.box.KillAll() // what survives is paused
	}
	resume, err := r.live.box.Pause()
	if err != nil {
		return err
	}
	defer resume()
	if err := r.folder.BeginCheck(); err != nil {
		return err
	}
	if err := r.capture(ending, true); err != nil {
		return err
	}
	return r.folder.SaveOutcome(&r.outcome)
}

// capture sets the outcome, which is not on disk yet.
func (r *run) capture(ending protocol.Ending, live bool) (err error) {
	defer r.timings.begin("capture")()
	r.outcome, err = r.trees.Capture(ending, live)
	r.outcome.Result.Timings = r.timings
	r.outcome.Result.Reports.Network = r.live.gateway.Report()
	r.outcome.Result.Reports.Usage = r.live.Meter().Usage()
	return err
}

// makeRoom deletes the ended sandbox's /tmp, if the result may need its space.
// That can be slow, so otherwise it waits until the result is home.
func (r *run) makeRoom() {
	const plenty = 1 << 30
	var disk unix.Statfs_t
	if unix.Statfs(string(r.folder), &disk) == nil && disk.Bavail*uint64(disk.Bsize) < plenty {
		_ = state.RemoveAll(r.folder.Scratch()) // the capture says if there is still too little
	}
}

// toolsReport says what was kept from the command. If that or its check failed, the last words are searched for what it missed.
func (r *run) toolsReport(ending protocol.Ending) protocol.ToolsReport {
	report := protocol.ToolsReport{Kept: r.live.box.Kept()}
	if (ending.Code != 0 || ending.CheckCode != 0) && !ending.Lost {
		words := r.main.LastWords()
		report.Hidden = r.live.box.Hidden(words)
		report.Evidence = gatherEvidence(words, r.live.trip, r.trees.Workspace.Root(), r.live.command().Env)
	}
	return report
}
