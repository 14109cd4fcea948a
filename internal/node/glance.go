//go:build linux

package node

import (
	"sync"
	"time"

	"github.com/ferry/ferry/internal/node/supervisor"
	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// probeRuns answers a Probe for glances or a peek. Clients repeat those, so it finds out nothing about the node itself.
func probeRuns(dir string, asked protocol.Probe) (*protocol.Status, error) {
	folders := make([]runfolder.Folder, len(asked.Runs))
	for i, run := range asked.Runs {
		folder, err := runfolder.Of(dir, run)
		if err != nil {
			return nil, err
		}
		folders[i] = folder
	}
	found := new(protocol.Status)
	for _, folder := range folders {
		if folder.Ended() {
			found.Ended = append(found.Ended, folder.ID())
		}
	}
	if asked.Glance != nil {
		found.Glances = glanceAtAll(folders, *asked.Glance)
	}
	if asked.Peek != nil && len(folders) > 0 {
		found.Peek = peek(folders[0], *asked.Peek)
	}
	return found, nil
}

// glanceAtAll asks all supervisors at once, so that one which is stuck costs the others nothing.
func glanceAtAll(folders []runfolder.Folder, asked protocol.GlanceRequest) []protocol.Glance {
	const mostForOne = 128 << 10
	asked.ListBytes = min(protocol.MaxSmall/4/max(len(folders), 1), mostForOne)
	glances := make([]protocol.Glance, len(folders))
	var asking sync.WaitGroup
	for i, folder := range folders {
		asking.Go(func() { glances[i] = glanceAt(folder, asked) })
	}
	asking.Wait()
	return glances
}

func glanceAt(folder runfolder.Folder, asked protocol.GlanceRequest) (glance protocol.Glance) {
	if !folder.Ended() {
		if status := askSupervisor(folder, protocol.Probe{Glance: &asked}); len(status.Glances) == 1 {
			glance = status.Glances[0]
		}
	}
	glance.Run = folder.ID()
	// It is read again, and before the outcome, since the run may have ended meanwhile.
	glance.Ended = folder.Ended()
	outcome, err := folder.LoadOutcome()
	if err == nil && asked.Counting != protocol.CountNothing {
		glance.Trees = savedChanges(outcome, asked.ListBytes) // also during a check, whose own edits do not come home
	}
	switch {
	case !glance.Ended:
	case err == nil:
		glance.Ending = &outcome.Ending
		glance.Activity = ""
		glance.Reports = outcome.Result.Reports
		glance.Reports.Tools = protocol.ToolsReport{}
	default:
		glance = protocol.Glance{Run: folder.ID(), Ended: true}
		if folder.Started() {
			tokens := folder.SavedTokens()
			glance.Ending = new(folder.SavedEnding().StoppedFor(tokens.Stop))
			glance.Reports.Usage = tokens.Usage
		}
	}
	return glance
}

func savedChanges(outcome runfolder.Outcome, listBytes int) (trees []protocol.TreeGlance) {
	for i, encoded := range outcome.Changes {
		patch, err := tree.ParsePatch(string(encoded), protocol.MaxChanges)
		if err != nil {
			return nil
		}
		trees = append(trees, protocol.NewTreeGlance(outcome.Result.Trees[i].Against, patch, listBytes/len(outcome.Changes)))
	}
	return trees
}

func peek(folder runfolder.Folder, asked protocol.PeekRequest) *protocol.Peek {
	if status := askSupervisor(folder, protocol.Probe{Peek: &asked}); status.Peek != nil {
		return status.Peek
	}
	if asked.Job != "" {
		return &protocol.Peek{Job: asked.Job, Offsets: asked.Offsets} // a job's output goes with its supervisor
	}
	return new(job.PeekLogs(folder, asked))
}

// askSupervisor returns an empty Status if the supervisor is gone, stuck, or too old to know the question.
func askSupervisor(folder runfolder.Folder, probe protocol.Probe) protocol.Status {
	conn, err := folder.Dial()
	if err != nil {
		return protocol.Status{}
	}
	defer func() { _ = conn.Close() }()
	channel := wire.NewChannel(conn, false)
	deadline := time.Now().Add(supervisor.GlancePatience + 500*time.Millisecond)
	if conn.SetDeadline(deadline) != nil || wire.Send(channel, protocol.Request{Probe: &probe}) != nil {
		return protocol.Status{}
	}
	reply, err := wire.Receive[protocol.Reply](channel, protocol.MaxSmall)
	if err != nil || reply.Status == nil {
		return protocol.Status{}
	}
	return *reply.Status
}
