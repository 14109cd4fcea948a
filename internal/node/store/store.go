// Package store is what a node keeps of one repository under one set of secret
// rules:
//
//	manifests/          lists of files and of index entries
//	blobs/              uncommitted content; never shown to a sandbox
//	history/KEY/        committed objects, and which of them each recent run may read
//	workspaces/POOL/ID  see package workspace
//	latest              the keys of the last snapshot; its time is the last use
//
// A run holds the folder's lock shared, and clean-up holds it exclusively.
package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// Store is an open store.
type Store struct {
	Dir       string
	Hash      object.Hash
	Manifests *tree.ManifestStore
	Blobs     *object.Store

	lock      *state.Lock
	histories map[string]*History
	// offered has the generation of each history as of the last Offer.
	offered map[string]string
}

// Root is the folder of all the stores in a node's state folder.
func Root(nodeDir string) string { return filepath.Join(nodeDir, "stores") }

// Path is the folder of one store.
func Path(nodeDir string, ref protocol.StoreRef) string {
	return filepath.Join(Root(nodeDir), ref.Repository, ref.Rules)
}

// Pools is the folder of a store's pools of workspaces.
func Pools(storeDir string) string { return filepath.Join(storeDir, "workspaces") }

// Open opens a store for a run, and creates it if need be.
func Open(ctx context.Context, nodeDir string, ref protocol.StoreRef) (*Store, error) {
	if !state.IsKey(ref.Repository) || !state.IsKey(ref.Rules) || !ref.Hash.Valid() {
		return nil, fmt.Errorf("%v names no store", ref)
	}
	dir := Path(nodeDir, ref)
	lock, err := state.Acquire(ctx, dir, state.Shared)
	if err != nil {
		return nil, err
	}
	return open(dir, ref.Hash, lock)
}

func open(dir string, hash object.Hash, lock *state.Lock) (s *Store, err error) {
	s = &Store{Dir: dir, Hash: hash, lock: lock, histories: map[string]*History{}, offered: map[string]string{}}
	if s.Manifests, err = tree.OpenManifestStore(filepath.Join(dir, "manifests")); err == nil {
		s.Blobs, err = object.OpenStore(filepath.Join(dir, "blobs"), hash)
	}
	if err != nil {
		lock.Release()
		return nil, err
	}
	return s, nil
}

// Close releases the store.
func (s *Store) Close() {
	s.Blobs.Close()
	for _, history := range s.histories {
		history.Objects.Close()
	}
	s.lock.Release()
}

// latest is the content of the file of that name.
type latest struct {
	Hash      object.Hash
	Keys      protocol.Keys
	Histories []string
}

// Offer says what the store has, once it has thrown away what is damaged.
// preferred are the keys of the snapshot that the run's workspace was last given.
func (s *Store) Offer(preferred protocol.Keys) protocol.Offer {
	offer := protocol.Offer{Selective: true}
	_, _ = s.Blobs.Mend(false) // whoever reads a damaged object meets the error
	last, _ := state.Load[latest](filepath.Join(s.Dir, "latest"))
	for _, keys := range []protocol.Keys{preferred, last.Keys} {
		usable := keys.Files != tree.Key{} && s.Manifests.Has(keys.Files)
		for _, key := range keys.Indexes {
			usable = usable && s.Manifests.Has(key)
		}
		if usable {
			offer.Known = append(offer.Known, keys)
		}
	}
	offer.Receipts, _ = s.checkHistories(false)
	return offer
}

// Remember notes the snapshot that has just arrived.
func (s *Store) Remember(keys protocol.Keys) error {
	last := latest{Hash: s.Hash, Keys: keys}
	for key := range s.histories {
		last.Histories = append(last.Histories, key)
	}
	return state.Save(filepath.Join(s.Dir, "latest"), &last, state.Disposable)
}

// LastUsed is when a store last took a snapshot.
func LastUsed(dir string) time.Time {
	for _, path := range []string{filepath.Join(dir, "latest"), dir} {
		if info, err := os.Stat(path); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

// Has reports whether the blobs or an open history hold id.
func (s *Store) Has(id object.ID) bool {
	for _, history := range s.histories {
		if history.Objects.Has(id) {
			return true
		}
	}
	return s.Blobs.Has(id)
}

// Open reads an object from the blobs or an open history.
func (s *Store) Open(id object.ID) (*object.Reader, error) {
	sources := object.Sources{s.Blobs}
	for _, history := range s.histories {
		sources = append(sources, history.Objects)
	}
	return sources.Open(id)
}

// Holding implements object.Holder.
func (s *Store) Holding(id object.ID) *object.Store {
	for _, history := range s.histories {
		if !s.Blobs.Has(id) && history.Objects.Has(id) {
			return history.Objects
		}
	}
	return s.Blobs.Holding(id)
}

// Compact merges small packs, beside any run. The caller must be reading none of its objects.
func (s *Store) Compact() error {
	err := s.Blobs.Compact()
	s.Blobs.CloseRetired()
	for _, history := range s.histories {
		err = errors.Join(err, history.compact())
		history.Objects.CloseRetired()
	}
	return err
}

// Prune cuts a store that the caller has locked exclusively down to what its
// latest snapshot and those in keep need. No workspace in it may hold work.
func Prune(dir string, keep []protocol.Keys) error {
	last, err := state.Load[latest](filepath.Join(dir, "latest"))
	if err != nil {
		return nil //nolint:nilerr // no trip has finished, so there is nothing to tell apart
	}
	s, err := open(dir, last.Hash, nil)
	if err != nil {
		return err
	}
	defer s.Close()
	var manifests []tree.Key
	used := map[object.ID]bool{}
	for _, keys := range append(keep, last.Keys) {
		manifests = append(manifests, keys.Files)
		for _, key := range keys.Indexes {
			manifests = append(manifests, key)
		}
		for _, id := range keys.Meta {
			used[id] = true
		}
	}
	if err := s.Manifests.Prune(manifests, func(e tree.Entry) { used[e.ID] = true }); err != nil {
		return err
	}
	for _, key := range state.Names(filepath.Join(dir, "history")) {
		if !slices.Contains(last.Histories, key) {
			err = errors.Join(err, state.Discard(filepath.Join(dir, "history", key)))
			continue
		}
		history, openErr := s.History(key)
		if openErr != nil {
			return openErr
		}
		blobs, recalled, pruneErr := history.prune()
		err = errors.Join(err, pruneErr)
		if recalled {
			// Their caches may have a copy, and from now on nothing would tell.
			err = errors.Join(err, state.RemoveAll(Pools(dir)))
			// A chain may have a link to the pack that held it.
			err = errors.Join(err, s.Blobs.PruneChains(func(object.ID) bool { return false }))
		}
		for _, id := range blobs {
			used[id] = true
		}
	}
	if _, err := s.Blobs.Mend(false); err != nil {
		return err
	}
	return errors.Join(err, s.Blobs.Prune(func(id object.ID) bool { return used[id] }))
}
