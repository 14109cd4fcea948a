//go:build linux

package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// acquire chooses the sandbox, opens the stores and takes a workspace.
func (r *run) acquire(ctx context.Context, start *protocol.Start) (offers []protocol.Offer, err error) {
	if r.maker, err = sandbox.Choose(ctx, start.Sandbox, r.nodeDir); err != nil {
		return nil, err
	}
	r.spec.Stores, r.spec.Identity = start.Stores, identityOf(r.maker.Identity())
	if err := r.openStores(ctx); err != nil {
		return nil, err
	}
	pool := r.folder.path("workspace")
	if name := start.Pool; state.IsKey(name) && len(r.stores) > 0 {
		if r.maker.Key() != "" {
			name = state.Key(name, r.maker.Key())
		}
		pool = filepath.Join(store.Pools(r.stores[0].Dir), name)
	}
	r.workspace, err = besideCleanUp(func() (*workspace.Workspace, error) {
		if fixed := r.maker.Workspace(); fixed != "" {
			return workspace.Reopen(fixed, r.spec.Identity)
		}
		return workspace.Acquire(pool, r.spec.Identity, start.Fresh, start.Spoiled)
	})
	if err != nil {
		return nil, err
	}
	r.search = lent.Begin(filepath.Join(r.workspace.Dir, "searched"))
	r.workspace.Preload(r.stores)
	for i, opened := range r.stores {
		offers = append(offers, opened.Offer(r.workspace.LastKeys(i)))
	}
	return offers, nil
}

// besideCleanUp tries again to open a workspace. Clean-up locks each one for a
// moment, and removes a new one that is not locked yet.
func besideCleanUp(open func() (*workspace.Workspace, error)) (*workspace.Workspace, error) {
	for try := range 50 {
		if w, err := open(); !errors.Is(err, state.ErrBusy) && !errors.Is(err, os.ErrNotExist) {
			return w, err
		}
		time.Sleep(time.Duration(try) * time.Millisecond)
	}
	return open()
}

// start receives the trip from the first client and launches it.
func (r *run) start(ctx context.Context, from *client, trip *protocol.Trip, path string) (perform func() protocol.Ending, err error) {
	if <-from.ready; from.err != nil {
		return nil, from.err
	}
	if *trip, err = wire.Receive[protocol.Trip](from.Bulk, 4*protocol.MaxList); err != nil {
		return nil, err
	}
	prepared := r.time("prepare")
	if err := r.addTrees(trip); err != nil {
		return nil, err
	}
	// This empties folders of the home, so it comes before anything is mounted there.
	if err := r.furnishHome(trip); err != nil {
		return nil, err
	}
	config, err := r.sandboxConfig(trip, path)
	if err != nil {
		return nil, err
	}
	// The sandbox needs only its folders to exist, so it starts while they fill.
	box := sync.OnceValues(func() (*sandbox.Sandbox, error) {
		r.lend(trip, &config)
		return r.maker.Start(config)
	})
	go func() {
		if _, err := box(); err != nil {
			r.interrupt(err)
		}
	}()
	err = r.receiveTrees(ctx, from.Bulk)
	close(r.filled)
	started, boxErr := box()
	if boxErr != nil {
		return nil, boxErr
	}
	if r.box = started; err == nil {
		err = r.furnish(trip)
	}
	if prepared(); err == nil {
		select {
		case <-from.mayStart:
			perform, err = r.launch(ctx, trip)
		case <-from.session.Done():
			err = wire.ErrLost
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		if _ = started.Close(); r.door != nil {
			r.door.close()
		}
	}
	return perform, err
}

// furnish gives the sandbox all that commands need beside the trees.
func (r *run) furnish(trip *protocol.Trip) (err error) {
	for _, notice := range r.box.Notices() {
		r.notice("%s", notice)
	}
	if err := r.furnishTrees(trip); err != nil {
		return err
	}
	if r.door, err = r.openDoor(trip); err != nil {
		return err
	}
	r.env = slices.Concat(r.box.Env(), r.agentEnv(trip))
	return nil
}

func (r *run) sandboxConfig(trip *protocol.Trip, path string) (config sandbox.Config, err error) {
	config = sandbox.Config{
		Run: r.folder.ID(), Workspace: r.workspace.Root(), Home: r.workspace.Home(), Scratch: r.folder.path("scratch"), Shown: r.folder.shown(),
		Hide: append(trip.Hide, filepath.Dir(r.nodeDir)), Path: path,
	}
	for _, t := range r.workspace.Trees {
		config.ReadOnly = append(config.ReadOnly, sandbox.Bind{Source: t.LentDir(), Target: protocol.LentDir(t.Name)})
		for _, repo := range t.Repos {
			config.GitDirs = append(config.GitDirs, filepath.Join(t.Path(), repo.Path, ".git"))
			if err := os.MkdirAll(t.ShownHistory(repo), 0o755); err != nil {
				return config, err
			}
			config.ReadOnly = append(config.ReadOnly, sandbox.Bind{Source: t.ShownHistory(repo), Target: t.HistoryDir(repo)})
		}
	}
	config.Layout, err = r.layOut(trip.Layout)
	return config, err
}
