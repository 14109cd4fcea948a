//go:build linux

package supervisor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/internal/node/supervisor/agenthome"
	"github.com/ferry/ferry/internal/node/supervisor/gateway"
	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/services"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/sandbox/gpu"
	"github.com/ferry/ferry/internal/usage"
	"github.com/ferry/ferry/internal/wire"
)

// A liveSandbox is a sandbox that is ready for jobs.
type liveSandbox struct {
	box     *sandbox.Sandbox
	gateway *gateway.Gateway
	trip    *protocol.Trip
	remains container.Remains
	// services is nil if there are none.
	services *services.Group
	// afterEnd, if set, is called when no process is left.
	afterEnd func()
	gpus     gpu.Grant
	// hasToldFailure says that the user knows of the entrypoint's failure.
	hasToldFailure atomic.Bool
}

// Run starts a process in the sandbox.
func (s *liveSandbox) Run(command sandbox.Command) (*sandbox.Process, error) {
	command.Env = s.gpus.Environment(command.Env)
	return s.box.Run(command)
}

// Meter reads the sandbox's model traffic.
func (s *liveSandbox) Meter() *usage.Meter { return s.gateway.Meter() }

func (s *liveSandbox) isSession() bool { return s.trip.Idle > 0 }

// command returns the trip's command with its whole environment. Every job but the set-up starts from that.
func (s *liveSandbox) command() protocol.Command {
	command := s.trip.Command
	command.Env = slices.Concat(s.box.Env(), agenthome.Env(&s.trip.Agent, s.box.Home()), s.gateway.Env(), command.Env)
	command.Env = s.gateway.WithJavaTrust(command.Env, s.box.Path)
	command.Env = s.withSupplied(command.Env)
	return command
}

// close returns when no process is left, and the traffic log is complete.
func (s *liveSandbox) close() {
	_ = s.box.Close()
	s.services.Close()
	s.gateway.Close()
	_ = s.remains.TakeBack(context.Background()) // a capture and clean-up try again
	if s.afterEnd != nil {
		s.afterEnd()
	}
}

// start receives the trip from the first client, makes its sandbox, and starts the first job.
func (r *run) start(ctx context.Context, first *job.Client) (*steps, error) {
	bulk, err := first.Bulk()
	if err != nil {
		return nil, err
	}
	trip, err := r.receiveTrip(bulk)
	if err != nil {
		return nil, err
	}
	if r.live, err = r.prepare(ctx, &trip, bulk); err != nil {
		return nil, err
	}
	steps := &steps{live: r.live, workspace: r.trees.Workspace, console: r.main, jobs: r.jobs, timings: r.timings, notice: r.notices.add}
	steps.shared = r.shareSetup()
	steps.spec = r.request.Start.Sandbox
	err = first.AwaitProceed(ctx)
	if err == nil {
		err = r.launch(ctx, steps)
	}
	if err != nil {
		r.live.close()
		return nil, err
	}
	return steps, nil
}

// prepare fills the workspace, and gives the sandbox all that commands need.
func (r *run) prepare(ctx context.Context, trip *protocol.Trip, bulk *wire.Channel) (*liveSandbox, error) {
	defer r.timings.begin("prepare")()
	if err := r.trees.AwaitSeal(ctx); err != nil {
		return nil, err
	}
	if err := r.trees.Add(trip); err != nil {
		return nil, err
	}
	if err := r.trees.Admit(ctx, trip.Warm); err != nil {
		return nil, err
	}
	if err := r.stock(ctx, trip); err != nil {
		return nil, err
	}
	if err := r.listenOnSockets(trip.Network.Forward); err != nil {
		return nil, err
	}
	if err := show(r.folder.Shown(), trip.Shown); err != nil {
		return nil, err
	}
	config, err := r.sandboxConfig(trip)
	if err != nil {
		return nil, err
	}
	box, err := r.startWhileReceiving(ctx, config, bulk)
	if err != nil {
		return nil, err
	}
	for _, line := range box.Notices() {
		r.notices.add(line)
	}
	live := &liveSandbox{box: box, trip: trip, remains: r.trees.Remains(), gpus: r.gpus}
	err = r.checkGPUs(live)
	if err == nil {
		err = agenthome.SetUpTrees(r.trees.Workspace, &trip.Agent)
	}
	if err == nil {
		live.gateway, err = gateway.Open(box, r.gatewayConfig(trip, box))
	}
	if err != nil {
		_ = box.Close()
		return nil, err
	}
	if r.origin != nil {
		if err := errors.Join(live.gateway.Repeat(r.origin.Amendments), live.restoreFork(r.origin.Replica)); err != nil {
			live.close()
			return nil, err
		}
	}
	if err := r.supplyAgent(ctx, live, bulk); err != nil {
		live.close()
		return nil, err
	}
	if err := r.startServices(ctx, live); err != nil {
		live.close()
		return nil, err
	}
	if err := r.startDocker(ctx, live); err != nil {
		live.close()
		return nil, err
	}
	return live, nil
}

// stock gives the workspace what it has beside the snapshot: what earlier runs have built, or a session's files, and the agent's.
func (r *run) stock(ctx context.Context, trip *protocol.Trip) error {
	if r.origin == nil {
		r.trees.StartWarm(ctx, r.notices.add)
	}
	if err := agenthome.SetUp(r.trees.Workspace, r.folder, &trip.Agent); err != nil || r.origin == nil {
		return err
	}
	return r.trees.Adopt(ctx, r.origin.Replica, (*workspace.Adoption).Replace)
}

// startWhileReceiving starts the sandbox while the trees fill, since it needs only their folders to exist.
func (r *run) startWhileReceiving(ctx context.Context, config sandbox.Config, bulk *wire.Channel) (*sandbox.Sandbox, error) {
	filled := make(chan struct{})
	config.Filled = filled
	startBox := sync.OnceValues(func() (*sandbox.Sandbox, error) { return r.backend.Start(r.withLending(config)) })
	go func() {
		if _, err := startBox(); err != nil {
			r.abort.abort(err)
		}
	}()
	var receiveErr error
	if r.origin == nil { // a fork has its files already
		receiveErr = r.trees.Receive(ctx, bulk)
	}
	close(filled)
	box, err := startBox()
	if err != nil {
		return nil, err
	}
	if receiveErr == nil {
		receiveErr = r.trees.Unshare(ctx, box.Unshared())
	}
	if receiveErr != nil {
		_ = box.Close()
		return nil, receiveErr
	}
	return box, nil
}

// launch passes the point of no return: once the runfolder.Spec is on disk, every later
// connection takes the command to have run.
func (r *run) launch(ctx context.Context, steps *steps) error {
	if err := r.trees.MarkTime(); err != nil {
		return err
	}
	r.abort.disarm()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err := r.trees.SaveSpec()
	if err == nil {
		err = steps.begin()
	}
	if err != nil {
		r.folder.RemoveSpec()
	}
	return err
}
