//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// acquire opens the stores and takes a workspace.
func (r *run) acquire(ctx context.Context, start *protocol.Start) (offers []protocol.Offer, err error) {
	r.spec.Stores = start.Stores
	if err := r.openStores(ctx); err != nil {
		return nil, err
	}
	pool := r.folder.path("workspace")
	if state.IsKey(start.Pool) && len(r.stores) > 0 {
		pool = filepath.Join(store.Pools(r.stores[0].Dir), start.Pool)
	}
	r.workspace, err = besideCleanUp(func() (*workspace.Workspace, error) {
		return workspace.Acquire(pool, identity(), start.Fresh, start.Spoiled)
	})
	if err != nil {
		return nil, err
	}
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

// start receives the trip from the first client and starts its command.
func (r *run) start(ctx context.Context, from *client, path string) error {
	if <-from.ready; from.err != nil {
		return from.err
	}
	trip, err := wire.Receive[protocol.Trip](from.Bulk, 4*protocol.MaxList)
	if err != nil {
		return err
	}
	prepared := r.time("prepare")
	if err := r.addTrees(trip); err != nil {
		return err
	}
	// The sandbox needs only its folders to exist, so it starts while they fill.
	box := sync.OnceValues(func() (*sandbox.Sandbox, error) {
		config := r.sandboxConfig(trip, path)
		if err := errors.Join(r.lend(&trip, &config), r.showNetwork(&trip, &config)); err != nil {
			return nil, err
		}
		return sandbox.Start(config)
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
		return boxErr
	}
	if r.box = started; err == nil {
		err = r.furnish(&trip)
	}
	if prepared(); err == nil {
		select {
		case <-from.mayStart:
			err = r.launch(ctx, started, trip.Command)
		case <-from.session.Done():
			err = wire.ErrLost
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		_ = started.Close()
	}
	return err
}

// furnish gives the sandbox all that commands need beside the trees.
func (r *run) furnish(trip *protocol.Trip) error {
	if err := r.equip(trip); err != nil {
		return err
	}
	env, err := r.furnishHome(trip)
	if err != nil {
		return err
	}
	if r.door, err = r.openDoor(trip); err != nil {
		return err
	}
	r.env = slices.Concat(r.box.Env(), env)
	return nil
}

func (r *run) addTrees(trip protocol.Trip) error {
	if len(trip.Trees) != len(r.stores) {
		return errors.New("the trip has other trees than were announced")
	}
	if err := r.workspace.Begin(trip.Trees); err != nil {
		return err
	}
	r.spec.Workspace, r.spec.MaxResult, r.spec.Boot = r.workspace.Dir, trip.MaxResult, workspace.Boot()
	for i, spec := range trip.Trees {
		if _, err := r.workspace.AddTree(spec, r.stores[i]); err != nil {
			return err
		}
		// The manifests are on the shelf now, so their keys are enough.
		spec.Files = protocol.Delta{Base: spec.Files.Key, Key: spec.Files.Key}
		spec.Repos = slices.Clone(spec.Repos)
		for i, repo := range spec.Repos {
			spec.Repos[i].Index = protocol.Delta{Base: repo.Index.Key, Key: repo.Index.Key}
		}
		r.spec.Trees = append(r.spec.Trees, spec)
	}
	return nil
}

func (r *run) sandboxConfig(trip protocol.Trip, path string) sandbox.Config {
	config := sandbox.Config{
		Workspace: r.workspace.Root(), Home: r.workspace.Home(), Scratch: r.folder.path("scratch"),
		Hide: append(trip.Hide, filepath.Dir(r.nodeDir)), Path: path,
	}
	for _, t := range r.workspace.Trees {
		config.ReadOnly = append(config.ReadOnly, sandbox.Bind{Source: t.LentDir(), Target: protocol.LentDir(t.Name)})
		for _, repo := range t.Repos {
			config.ReadOnly = append(config.ReadOnly, sandbox.Bind{Source: repo.Store.Objects.Dir(), Target: protocol.HistoryDir(repo.History)})
		}
	}
	return config
}

// receiveTrees writes each file as its content passes by in a pack, asks for
// what is missing after that, and takes the rest from the store.
func (r *run) receiveTrees(ctx context.Context, bulk *wire.Channel) error {
	var need protocol.Need
	for i, t := range r.workspace.Trees {
		if err := t.Clear(ctx); err != nil {
			return err
		}
		options := object.IngestOptions{OnBlob: t.Offer}
		if err := r.stores[i].Blobs.Ingest(cancellable{ctx, bulk.ReceiveStream(), &r.packBytes}, options); err != nil {
			return err
		}
		for _, repo := range t.Repos {
			if repo.SendsHistory {
				if err := repo.Store.Receive(cancellable{ctx, bulk.ReceiveStream(), &r.packBytes}, repo.Receipt, options); err != nil {
					return err
				}
			}
		}
		need.Objects = append(need.Objects, t.Missing())
	}
	if err := wire.Send(bulk, need); err != nil {
		return err
	}
	for i, t := range r.workspace.Trees {
		if len(need.Objects[i]) > 0 {
			if err := r.stores[i].Blobs.Ingest(cancellable{ctx, bulk.ReceiveStream(), &r.packBytes}, object.IngestOptions{OnBlob: t.Offer}); err != nil {
				return err
			}
		}
		if err := errors.Join(t.Fill(ctx), r.stores[i].Remember(t.Keys)); err != nil {
			return err
		}
	}
	return nil
}

// cancellable stops a long read once its context has ended.
type cancellable struct {
	ctx  context.Context
	from io.Reader
	// count adds up what has been read.
	count *atomic.Int64
}

func (c cancellable) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	n, err := c.from.Read(p)
	c.count.Add(int64(n))
	return n, err
}

// launch passes the point of no return: once the spec is on disk, every later
// connection takes the command to have run.
func (r *run) launch(ctx context.Context, box *sandbox.Sandbox, spec protocol.Command) (err error) {
	if r.spec.Started, err = r.workspace.Settle(); err != nil {
		return err
	}
	r.mu.Lock()
	r.abort = nil
	r.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err = state.Save(r.folder.path("spec"), &r.spec, state.Durable); err == nil {
		spec.Env = slices.Concat(r.env, r.door.env(), spec.Env)
		r.command, err = startCommand(box, spec, r.logs, r.workspace.Dir)
	}
	if err != nil {
		_ = os.Remove(r.folder.path("spec"))
	}
	return err
}
