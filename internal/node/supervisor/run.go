//go:build linux

// Package supervisor owns the life of one sandbox on a node. It is a detached
// process that clients come to and leave, so a lost connection is only a detach.
//
// A run and a session are the same thing: a sandbox with jobs. A run ends when
// its command does, and a session, which has none, when it is stopped or idle.
// Until then a client may start further jobs in either, or exchange edits with it.
//
// [Supervise] tells the whole story, and the packages below do the parts:
//
//	transfer   receives the trees, and captures and exchanges edits
//	layout     plans the mounts
//	agenthome  writes an agent's files, and keeps its conversation
//	gateway    connects the sandbox to the proxy
//	services   runs the services of a compose file beside it
//	batch      lets attempts agree on which of them runs the set-up
//	job        runs commands, keeps their output, and serves clients
//	runfolder  is what the node stores of the run
package supervisor

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/supervisor/gateway"
	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/supervisor/transfer"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/backend"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/sandbox/gpu"
	"github.com/ferry/ferry/internal/wire"
)

// A run is the life of one sandbox, from the first client's request to the saved outcome.
type run struct {
	nodeDir string
	folder  runfolder.Folder
	request protocol.Request
	backend sandbox.Backend
	trees   *transfer.Trees
	// search finds the secrets in lent folders. It begins as soon as there is a workspace.
	search lent.Search
	// sockets are made before the sandbox, which mounts them.
	sockets []gateway.Socket
	// serviceHost is nil unless the run has services.
	serviceHost *container.ServiceHost
	gpus        gpu.Grant

	// main is the console of the set-up, the command and the check. jobs has those that clients ask for.
	main      *job.Console
	jobs      *job.Table
	exchanges *exchanges
	counter   counter
	// live is set before main announces a start.
	live *liveSandbox
	// origin is set in a fork, and origins are those of this session's forks.
	origin  *origin
	origins origins

	abort   aborter
	notices notices
	timings timings
	// outcome is valid once main has ended with no failure.
	outcome runfolder.Outcome
}

// Supervise carries out the Start in request, which came on stream. It closes
// claim, the run's place on the node and its GPUs, when the command has ended, and returns
// when the last client has gone.
func Supervise(nodeDir string, request protocol.Request, stream io.ReadWriteCloser, claim io.Closer) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	refuse := func(err error) error {
		return errors.Join(err, job.Reply(stream, protocol.Reply{Fault: fault.From(err, fault.Transfer)}))
	}
	// Last of all, so that nobody but a run that needs the seed waits for it.
	var trees *transfer.Trees
	defer func() { trees.AwaitSeed() }()
	start := request.Start
	folder, err := runfolder.Of(nodeDir, start.Run)
	if err != nil {
		return refuse(err)
	}
	lock, err := folder.Create(ctx)
	if err != nil {
		return refuse(err)
	}
	defer lock.Release()
	listener, err := folder.Listen()
	if err != nil {
		return refuse(err)
	}
	defer listener.Close()
	forkOf, err := fetchOrigin(nodeDir, &request)
	if err != nil {
		return refuse(err)
	}
	chosen, err := backend.Choose(ctx, start.Sandbox, nodeDir)
	if err != nil {
		return refuse(err)
	}
	defer chosen.Close()
	traits := chosen.Traits()
	serviceHost, err := findServiceHost(ctx, start.Sandbox, nodeDir, traits.Info.Kind)
	if err != nil {
		return refuse(err)
	}
	gpus, err := grantGPUs(start)
	if err != nil {
		return refuse(err)
	}
	traits.Info.HasGPUs = start.Sandbox.GPUs != 0
	needs := transfer.Needs{
		Identity: identityOf(traits.Host, traits.Inside), Key: traits.Key, Dir: traits.Workspace, Overlays: traits.Overlays,
	}
	trees, err = transfer.Acquire(ctx, nodeDir, folder, start, needs)
	if err != nil {
		return refuse(err)
	}
	defer trees.Close()

	r := &run{nodeDir: nodeDir, folder: folder, request: request, backend: chosen, trees: trees, origin: forkOf, timings: timings{}}
	r.abort.cancel = cancel
	r.serviceHost = serviceHost
	r.gpus = gpus
	r.search = lent.Begin(lent.Memory{
		Dir: lent.MemoryDir(nodeDir), RecentFile: filepath.Join(trees.Workspace.Dir, "last-searched"), Sweep: start.Fresh,
	})
	r.openConsoles()
	// If the reply is lost, so is the stream, and the run fails to start.
	_ = job.Reply(stream, protocol.Reply{Offers: trees.Offer(), Sandbox: traits.Info})
	clients := serve(listener, r.answer)
	first := r.main.Join(wire.Server(stream, request.Compress), start.View)

	r.carryOut(ctx, first, claim)

	<-first.Gone()
	clients.awaitNone()
	if !trees.Remains().AreNeeded() {
		err = folder.RemoveScratch()
	}
	r.main.FinishLogs()  // there may be room for them now
	_ = listener.Close() // later clients are answered by Replay
	return err
}

func identityOf(host, inside sandbox.Owner) workspace.Identity {
	return workspace.Identity{Host: workspace.Owner(host), Inside: workspace.Owner(inside)}
}

// carryOut takes the run from the first client's trip to its outcome. The claim and
// the workspace are free before clients hear of the end, so that a run which follows at once finds them.
func (r *run) carryOut(ctx context.Context, first *job.Client, claim io.Closer) {
	steps, err := r.start(ctx, first)
	if err == nil {
		r.counter.open(&r.exchanges.turn, r.trees.Glancer())
	}
	r.main.Announce(err == nil)
	var failure *fault.Error
	if err == nil {
		lastTokens := r.watchMeter()
		failure = r.finish(steps, r.awaitEnd(steps), lastTokens)
	} else {
		r.trees.Remains().Remove()
		r.forget()
		failure = notStarted(ctx, err)
	}
	_ = claim.Close()
	// This wakes job.Console.report for each client, which sends the result through resultHooks.
	r.main.End(r.outcome.Ending, failure)
}

// notStarted is the failure of a run whose command has not started.
func notStarted(ctx context.Context, err error) *fault.Error {
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	if !store.IsDamage(err) {
		return fault.From(err, fault.Transfer)
	}
	failure := fault.New(fault.Transfer, "what the node has stored is damaged: %w; nothing was started", err).
		WithHint("`ferry doctor` reads all of it, and throws away what is damaged; if this goes on, check the node's disk")
	failure.Passing = true
	return failure
}

// An aborter gives up a run's start, until the command is sure to run.
type aborter struct {
	mu     sync.Mutex
	cancel context.CancelCauseFunc
}

func (a *aborter) abort(cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancel != nil {
		a.cancel(cause)
	}
}

// disarm makes every later abort do nothing.
func (a *aborter) disarm() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel = nil
}

// notices are lines for the user, which one client is told when the command starts.
type notices struct {
	mu    sync.Mutex
	lines []string
}

func (n *notices) add(line string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lines = append(n.lines, line)
}

func (n *notices) take() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	lines := n.lines
	n.lines = nil
	return lines
}

// timings say how long each phase of a run took.
type timings map[string]time.Duration

// begin starts to time a phase, and returns the function that ends it.
func (t timings) begin(phase string) (end func()) {
	began := time.Now()
	return func() { t[phase] += time.Since(began) }
}
