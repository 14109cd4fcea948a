//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/ferry/ferry/internal/node/supervisor/batch"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A sharedSetup is the set-up of an attempt, which one attempt runs for all on the node.
type sharedSetup struct {
	run    *run
	member batch.Member
	// verdict is the last answer to member.Ask.
	verdict batch.Verdict
}

// shareSetup returns nil for a run whose set-up is its own affair. A pod is a node of its own. Without a sandbox, what is installed
// has the workspace's path in it. With a service, an engine, capabilities or a tracked tree, a set-up leaves more than a replica has.
func (r *run) shareSetup() *sharedSetup {
	traits, spec, attempts := r.backend.Traits(), r.request.Start.Sandbox, r.request.Start.Batch
	reachesFurther := spec.Entrypoint || spec.Docker || len(spec.Services) > 0 || len(spec.CapAdd) > 0 || len(r.live.tracked()) > 0
	if !state.IsKey(attempts.ID) || traits.Workspace != "" || traits.Info.Kind == protocol.NoSandbox || reachesFurther {
		return nil
	}
	// An image's tag may lead to another image for a later attempt.
	dir := r.trees.ReplicaDir(r.nodeDir, state.Key(attempts.ID, traits.Key))
	return &sharedSetup{run: r, member: batch.Member{Dir: dir, Run: r.folder.ID(), Size: attempts.Size, Boot: workspace.Boot()}}
}

// beginShared is begin for an attempt. One that needs no set-up still starts from what it has left, if that is ready, as the others do.
func (s *steps) beginShared(isDue bool) error {
	shared := s.shared
	if !isDue && shared.member.Verdict().Turn != batch.Adopt {
		shared.member.Leave()
		s.shared = nil
		return s.startCommand()
	}
	shared.verdict = shared.member.Ask()
	if shared.verdict.Turn != batch.Lead {
		return nil
	}
	err := s.startSetup()
	if err != nil {
		shared.member.Leave()
	}
	return err
}

// awaitShared returns when the workspace is set up, by whichever attempt, or never will be.
func (s *steps) awaitShared() protocol.Ending {
	const askEvery = 20 * time.Millisecond
	shared := s.shared
	defer shared.member.Leave()
	endTiming := s.timings.begin("setup")
	for shared.verdict.Turn == batch.Wait {
		select {
		case <-s.console.Halted():
			return protocol.Ending{SetupFailed: true}
		case <-s.live.box.Done():
			return protocol.Ending{Lost: true}
		case <-time.After(askEvery):
			shared.verdict = shared.member.Ask()
		}
	}
	if shared.verdict.Turn == batch.Fail {
		s.console.Say("another attempt ran the set-up; its output is in: ferry logs " + shared.verdict.Run)
		return shared.verdict.Ending
	}
	if shared.verdict.Turn == batch.Adopt {
		err := shared.adopt()
		if _, isIntact := errors.AsType[*notAdopted](err); !isIntact {
			endTiming()
			return s.noteAdopted(err)
		}
		s.notice(fmt.Sprint("what the set-up left cannot be copied, so it runs again: ", err))
	}
	return s.runShared()
}

// runShared runs the set-up, and as the leader tells the others how it went.
func (s *steps) runShared() protocol.Ending {
	shared := s.shared
	if s.setup == nil {
		if err := s.startSetup(); err != nil {
			return s.unstartableSetup(err)
		}
	}
	ending := s.awaitSetup()
	switch {
	// What the user has done to this attempt is not done to the others, so the next of them leads.
	case shared.verdict.Turn != batch.Lead, s.console.IsHalted(), ending.Lost, s.workspace.IsBarred():
		return ending
	case ending.SetupFailed:
		shared.member.Publish(batch.Verdict{Turn: batch.Fail, Ending: ending, Run: shared.member.Run})
		return ending
	}
	defer s.timings.begin("setup")()
	err := shared.replicate()
	if err == nil {
		shared.member.Publish(batch.Verdict{Turn: batch.Adopt})
		s.workspace.OfferSeed()
		return s.noteAdopted(nil)
	}
	shared.member.Publish(batch.Verdict{Turn: batch.Alone})
	if _, isIntact := errors.AsType[*notAdopted](err); !isIntact {
		return s.noteAdopted(err)
	}
	s.notice(fmt.Sprint("what the set-up left cannot be copied, so each attempt runs it: ", err))
	return ending
}

func (s *steps) unstartableSetup(err error) protocol.Ending {
	ending := s.unstartable("the set-up", err)
	ending.SetupFailed = true
	return ending
}

// noteAdopted returns the set-up's ending, given the error of putting a replica in place.
func (s *steps) noteAdopted(err error) protocol.Ending {
	if err != nil {
		s.notice(fmt.Sprint("the sandbox could not be given what the set-up left: ", err))
		return protocol.Ending{SetupFailed: true, Code: 1}
	}
	_ = s.workspace.NoteSetup(s.live.trip.Tools, setupTree(s.live.trip)) // at worst the set-up runs once more
	return protocol.Ending{SetupFailed: s.console.IsHalted()}
}

// notAdopted is a failure that has left the workspace as it was, with a sandbox that works.
type notAdopted struct{ error }

// replicate makes the replica. The leader is then as the others will be: nothing that the set-up started is left running, and
// where there are overlays it shares the large folders with them.
func (x *sharedSetup) replicate() error {
	r, ctx := x.run, context.Background()
	r.exchanges.turn.Lock()
	defer r.exchanges.turn.Unlock()
	if r.backend.Traits().Overlays {
		return r.restartSandbox(func() error {
			if err := r.trees.Replicate(ctx, x.member.Dir, workspace.ReplicaOptions{Link: true}); err != nil {
				return &notAdopted{err}
			}
			return x.place((*workspace.Adoption).Replace)
		})
	}
	if err := r.live.box.KillAll(); err != nil {
		return err
	}
	err := r.trees.Replicate(ctx, x.member.Dir, workspace.ReplicaOptions{})
	if err == nil && r.live.box.CarriesImage() {
		err = os.Link(imageChanges(r.trees.Workspace.Dir), imageChanges(x.member.Dir))
	}
	_, clockErr := r.trees.Workspace.AwaitClockTick()
	if err != nil && clockErr == nil {
		return &notAdopted{err}
	}
	return clockErr
}

// adopt gives the workspace, in which nothing has run, what the leader's has.
func (x *sharedSetup) adopt() error {
	r := x.run
	r.exchanges.turn.Lock()
	defer r.exchanges.turn.Unlock()
	if !r.backend.Traits().Overlays {
		if err := x.place((*workspace.Adoption).Graft); err != nil {
			return err
		}
		return x.adoptImage()
	}
	return r.restartSandbox(func() error { return x.place((*workspace.Adoption).Replace) })
}

// adoptImage makes the leader's changes to the image, and keeps them for the workspace's next run.
func (x *sharedSetup) adoptImage() error {
	live, own := x.run.live, x.run.trees.Workspace.Dir
	if !live.box.CarriesImage() {
		return nil
	}
	_ = os.Remove(imageChanges(own)) // most workspaces have none
	err := os.Link(imageChanges(x.member.Dir), imageChanges(own))
	if err == nil {
		err = live.restoreImage(own)
	}
	if err != nil {
		return &notAdopted{err} // the set-up then does that work
	}
	return nil
}

func (x *sharedSetup) place(put func(*workspace.Adoption) error) error {
	isCopied := false
	err := x.run.trees.Adopt(context.Background(), x.member.Dir, func(adoption *workspace.Adoption) error {
		isCopied = true
		return put(adoption)
	})
	if !isCopied {
		return &notAdopted{err}
	}
	return err
}

// restartSandbox ends the sandbox, calls change, and starts another with the mounts that the
// workspace then calls for. No job may be running, and none be able to start. Its own error comes before that of change.
func (r *run) restartSandbox(change func() error) error {
	_ = r.live.box.Close()
	changeErr := change()
	if _, err := r.trees.Workspace.AwaitClockTick(); err != nil {
		return err
	}
	if err := errors.Join(state.RemoveAll(r.folder.Scratch()), os.Mkdir(r.folder.Scratch(), 0o700)); err != nil {
		return err
	}
	config, err := r.sandboxConfig(r.live.trip)
	if err != nil {
		return err
	}
	box, err := r.backend.Start(r.withLending(config))
	if err != nil {
		return err
	}
	r.live.box = box
	if err := errors.Join(r.trees.Unshare(context.Background(), box.Unshared()), r.live.gateway.MoveTo(box)); err != nil {
		return err
	}
	return changeErr
}
