//go:build linux

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// A run is one command's life on the node, or one session's.
type run struct {
	*job
	nodeDir   string
	folder    Folder
	spec      spec
	stores    []*store.Store
	workspace *workspace.Workspace
	maker     *sandbox.Maker
	// filled is closed when the trees are in the workspace, or never will be.
	filled chan struct{}
	// These are set before anything runs. Every command gets env, and starts from model.
	box   *sandbox.Sandbox
	door  *door
	env   []string
	model protocol.Command
	// locks is the trip's sum of its lockfiles.
	locks string
	// search finds the secrets in lent folders. It begins as soon as there is a workspace.
	search lent.Search

	timings   map[string]time.Duration
	packBytes atomic.Int64
	// outcome is valid once the job has ended with no failure.
	outcome outcome
	// exchanging is held for a session's pull or push.
	exchanging sync.Mutex

	mu sync.Mutex
	// abort ends the transfer. It is nil once the command is sure to start.
	abort   context.CancelCauseFunc
	session *session
	notices []string
	// visitors counts the connections that are being served.
	visitors int
	idle     sync.Cond
	// users counts the clients and commands that keep a session from being idle.
	users   int
	lastUse time.Time
}

func newRun(nodeDir string, folder Folder) *run {
	r := &run{nodeDir: nodeDir, folder: folder, timings: map[string]time.Duration{}, filled: make(chan struct{})}
	r.idle.L = &r.mu
	r.job = newJob(string(folder) + "/")
	return r
}

func identityOf(host, inside sandbox.Owner) workspace.Identity {
	return workspace.Identity{Host: workspace.Owner(host), Inside: workspace.Owner(inside)}
}

func builtInIdentity() workspace.Identity { return identityOf(sandbox.Identity()) }

func (r *run) openStores(ctx context.Context) error {
	for _, ref := range r.spec.Stores {
		opened, err := store.Open(ctx, r.nodeDir, ref)
		if err != nil {
			return err
		}
		r.stores = append(r.stores, opened)
	}
	return nil
}

func (r *run) closeStores() {
	for _, opened := range r.stores {
		_ = opened.Compact() // only speed depends on it
		opened.Close()
	}
	r.stores = nil
}

// notice tells the user something when the command starts.
func (r *run) notice(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notices = append(r.notices, fmt.Sprintf(format, args...))
}

func (r *run) takeNotices() (notices []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	notices, r.notices = r.notices, nil
	return notices
}

// time starts timing a phase, and returns the function that ends it.
func (r *run) time(phase string) func() {
	started := time.Now()
	return func() { r.timings[phase] += time.Since(started) }
}

// Supervise carries out the Start in request, which came on stream. It closes
// claim, the run's place on the node, when the command has ended, and returns
// when the last client has gone.
func Supervise(nodeDir string, request protocol.Request, stream io.ReadWriteCloser, claim io.Closer) error {
	ctx, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	greeting := wire.NewChannel(stream, false)
	r, lock, err := create(ctx, nodeDir, request.Start)
	defer lock.Release()
	var listener *net.UnixListener
	var offers []protocol.Offer
	if err == nil {
		r.abort = abort
		defer r.closeStores()
		defer func() { r.maker.Close() }()
		if listener, err = r.folder.listen(); err == nil {
			defer listener.Close()
			offers, err = r.acquire(ctx, request.Start)
		}
	}
	reply := protocol.Reply{Fault: fault.From(err, fault.Transfer), Offers: offers}
	if err == nil {
		reply.Sandbox = r.maker.Info()
	}
	if sendErr := wire.Send(greeting, reply); err != nil {
		return errors.Join(err, sendErr)
	}
	go r.accept(listener)

	first := r.join(r.job, wire.Server(stream, request.Compress), request.Start.View)
	var trip protocol.Trip
	perform, err := r.start(ctx, first, &trip, request.Path)
	r.started = err == nil
	if close(r.settled); err == nil {
		r.finish(perform(), request.Start, trip.Check, claim)
	} else {
		r.fail(cmp.Or(context.Cause(ctx), err), claim)
	}
	r.awaitIdle()
	err = r.folder.removeScratch()
	r.finishLogs() // there may be room for them now
	return err
}

// create makes the run's folder, or takes over the one of a transfer that broke.
func create(ctx context.Context, nodeDir string, start *protocol.Start) (*run, *state.Lock, error) {
	folder, err := FolderOf(nodeDir, start.Run)
	if err != nil {
		return nil, nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, wire.Silence)
	defer cancel()
	lock, err := state.Acquire(waiting, string(folder), state.Exclusive)
	if err != nil {
		return nil, nil, err
	}
	if folder.Started() {
		return nil, lock, fault.New(fault.Transfer, "run %s has been started already", start.Run)
	}
	if err := errors.Join(folder.removeScratch(), os.Mkdir(folder.path("scratch"), 0o700), os.MkdirAll(folder.shown(), 0o755)); err != nil {
		return nil, lock, err
	}
	return newRun(nodeDir, folder), lock, nil
}

// fail ends a run whose command has not started.
func (r *run) fail(err error, claim io.Closer) {
	r.workspace.Forget()
	_ = claim.Close()
	r.failure = fault.From(err, fault.Transfer)
	if store.IsDamage(err) {
		r.failure = fault.New(fault.Transfer, "what the node has stored is damaged: %w; nothing was started", err).
			WithHint("`ferry doctor` reads all of it, and throws away what is damaged; if this goes on, check the node's disk")
		r.failure.Passing = true
	}
	r.open(nil)
	close(r.ended)
}

func (r *run) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		r.visit(1)
		go func() {
			defer r.visit(-1)
			defer conn.Close()
			if request, err := wire.Receive[protocol.Request](wire.NewChannel(conn, false), protocol.MaxSmall); err == nil && request.Attach != nil {
				r.answer(conn, request)
			}
		}()
	}
}

func (r *run) visit(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.visitors += change
	r.idle.Broadcast()
}

func (r *run) awaitIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.visitors > 0 {
		r.idle.Wait()
	}
}

// interrupt gives up the transfer, unless the command is sure to start.
func (r *run) interrupt(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.abort != nil {
		r.abort(cause)
	}
}
