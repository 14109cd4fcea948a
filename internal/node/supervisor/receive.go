//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

func (r *run) addTrees(trip *protocol.Trip) error {
	if len(trip.Trees) != len(r.stores) {
		return errors.New("the trip has other trees than were announced")
	}
	trees, err := r.withRecalled(trip.Trees)
	if err != nil {
		return err
	}
	// The note must not outlast the files of the run that it names, and Begin may remove it.
	note := lastRunNote(r.workspace.Dir)
	if err := saveNote(note, r.folder.ID()); err != nil {
		return err
	}
	if err := r.workspace.Begin(trees); err != nil {
		return err
	}
	if err := saveNote(note, r.folder.ID()); err != nil {
		return err
	}
	r.spec.Workspace, r.spec.MaxResult, r.spec.Boot = r.workspace.Dir, trip.MaxResult, workspace.Boot()
	r.spec.Machine, _ = os.Hostname() // it only serves to tell machines apart that share a folder
	for i, spec := range trip.Trees {
		if _, err := r.workspace.AddTree(spec, r.stores[i]); err != nil {
			return err
		}
		r.spec.Trees = append(r.spec.Trees, byKeys(spec))
	}
	return nil
}

// withRecalled returns trees in which a masked object counts as withheld if an
// earlier run was sent its real content. Begin then throws away the caches that
// may have a copy. Other masked objects leave the caches alone.
func (r *run) withRecalled(trees []protocol.Tree) ([]protocol.Tree, error) {
	trees = slices.Clone(trees)
	for i := range trees {
		trees[i].Repos = slices.Clone(trees[i].Repos)
		for j := range trees[i].Repos {
			repo := &trees[i].Repos[j]
			history, err := r.stores[i].History(repo.History)
			if err != nil {
				return nil, err
			}
			repo.Withheld = slices.Concat(repo.Withheld, history.Recalled(repo))
		}
	}
	return trees, nil
}

// byKeys names the manifests of a tree that are on the shelf by their keys alone.
func byKeys(spec protocol.Tree) protocol.Tree {
	spec.Files = protocol.Delta{Base: spec.Files.Key, Key: spec.Files.Key}
	spec.Repos = slices.Clone(spec.Repos)
	for i, repo := range spec.Repos {
		spec.Repos[i].Index = protocol.Delta{Base: repo.Index.Key, Key: repo.Index.Key}
	}
	return spec
}

// receiveTrees writes each file as its content passes by in a pack, asks for
// what is missing after that, and takes the rest from the store.
func (r *run) receiveTrees(ctx context.Context, bulk *wire.Channel) error {
	for _, t := range r.workspace.Trees {
		if err := t.Clear(ctx); err != nil {
			return err
		}
	}
	err := r.receivePacks(ctx, bulk, r.workspace.Trees, true)
	for i, t := range r.workspace.Trees {
		if err == nil {
			err = errors.Join(t.Fill(ctx), r.stores[i].Remember(t.Keys))
		}
	}
	return err
}

// receivePacks stores all that trees need. With fill, it writes their files too.
func (r *run) receivePacks(ctx context.Context, bulk *wire.Channel, trees []*workspace.Tree, fill bool) error {
	var need protocol.Need
	pack := func() io.Reader { return cancellable{ctx, bulk.ReceiveStream(), &r.packBytes} }
	options := make([]object.IngestOptions, len(trees))
	for i, t := range trees {
		if fill {
			options[i].OnBlob = t.Offer
		}
		if err := r.stores[i].Blobs.Ingest(pack(), options[i]); err != nil {
			return err
		}
		for _, repo := range t.Repos {
			if repo.SendsHistory {
				if err := repo.Store.Receive(pack(), &repo.Repo, options[i]); err != nil {
					return err
				}
			}
		}
		needed, wished, err := t.Lacks()
		if err != nil {
			return err
		}
		need.Objects = append(need.Objects, needed)
		need.Wished = append(need.Wished, wished)
	}
	if err := wire.Send(bulk, need); err != nil {
		return err
	}
	for i, t := range trees {
		if len(need.Objects[i])+len(need.Wished[i]) == 0 {
			continue
		}
		if err := r.stores[i].Blobs.Ingest(pack(), options[i]); err != nil {
			return err
		}
		if err := t.CheckHistories(); err != nil {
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
