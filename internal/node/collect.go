//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/supervisor/transfer"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/sandbox/subid"
	"github.com/ferry/ferry/internal/state"
)

// A collector frees space. It is safe beside live runs, since it deletes only
// what it can lock, and it never deletes work that has not gone home.
type collector struct {
	protocol.Collect
	dir  string
	errs []error
	// spare is what may go if the budget calls for it.
	spare []spare
	// over has the runs whose work is all at home. They never hold a workspace again.
	over map[runfolder.Folder]bool
	// hasDockerStore says that some files may belong to subordinate ids.
	hasDockerStore bool
}

type spare struct {
	dir  string
	used time.Time
	// store is set for a workspace or a seed, which may share layers with others of that store.
	store string
}

// collect goes on past errors, and returns the bytes that it freed.
func collect(dir string, request protocol.Collect) (int64, error) {
	c := collector{Collect: request, dir: dir, over: map[runfolder.Folder]bool{}, hasDockerStore: hasDockerStore(dir)}
	before := c.usage()
	if !subid.IsMapped() {
		c.containers()
		c.takeBackFiles()
		engine.RemoveBuilt(context.Background(), filepath.Dir(dir), c.MaxAge)
	}
	c.runs()
	for _, repository := range state.Names(store.Root(dir)) {
		c.repository(repository)
	}
	for _, name := range state.Names(transfer.LooseReplicas(dir)) {
		c.discard(filepath.Join(transfer.LooseReplicas(dir), name))
	}
	c.programs()
	c.agents()
	c.errs = append(c.errs, lent.Forget(lent.MemoryDir(dir), c.MaxAge))
	slices.SortStableFunc(c.spare, func(a, b spare) int { return a.used.Compare(b.used) })
	usage := c.usage()
	for _, next := range c.spare {
		if usage <= c.Budget {
			break
		}
		if size := c.measure(next.dir); c.discard(next.dir) {
			usage -= size + c.freeLayers(next)
		}
	}
	return max(before-usage, 0), errors.Join(c.errs...)
}

// usage also counts stores that lie behind a symlink, as those on a pod's claim do.
func (c *collector) usage() int64 {
	usage := c.measure(c.dir)
	if _, err := os.Readlink(store.Root(c.dir)); err == nil {
		usage += state.Usage(store.Root(c.dir) + "/")
	}
	return usage
}

func (c *collector) expired(used time.Time) bool { return time.Since(used) > c.MaxAge }

// holdsWork reports whether dir is, or holds, a workspace with work that is
// nowhere else, or is a store that the capture of that work needs. The answer
// stands for as long as the caller has dir locked.
func (c *collector) holdsWork(dir string) bool {
	if runfolder.IsOne(c.dir, dir) {
		return false // no run has its workspace in another's folder
	}
	return slices.ContainsFunc(runfolder.List(c.dir), func(run runfolder.Folder) bool {
		if c.over[run] {
			return false
		}
		held := run.Holds()
		if held == "" {
			return false
		}
		isDir := func(ref protocol.StoreRef) bool { return store.Path(c.dir, ref) == dir }
		return paths.Holds(dir, held) || slices.ContainsFunc(run.Stores(), isDir)
	})
}

func (c *collector) discard(dir string) bool {
	lock, err := state.TryLock(dir, state.Exclusive)
	if err != nil {
		return false
	}
	defer lock.Release()
	if c.holdsWork(dir) {
		return false
	}
	trash := dir
	if strings.HasSuffix(dir, state.TrashSuffix) {
		err = state.RemoveAll(dir)
	} else {
		trash = dir + state.TrashSuffix
		err = state.Discard(dir)
	}
	err = finishRemoval(trash, err)
	if errors.Is(err, os.ErrPermission) && state.Exists(trash) {
		err = fmt.Errorf("%w; if a container that was killed left it, remove %q as root", err, trash)
	}
	c.errs = append(c.errs, err)
	return err == nil
}

// containers removes those whose supervisor has gone, which holds its run's
// folder from before there is one. It spares one that a capture has yet to read.
func (c *collector) containers() {
	c.errs = append(c.errs, container.Reap(context.Background(), c.dir, func(run string) bool {
		folder, err := runfolder.Of(c.dir, run)
		if err != nil || state.Busy(string(folder)) {
			return false
		}
		isUnwanted := folder.HasOutcome() || !folder.Started() || slices.Contains(c.Settled, run) || slices.Contains(c.Dropped, run)
		return isUnwanted || !container.Remains(folder.Scratch()).AreWanted()
	}))
}

// takeBackFiles lets this process delete what root has left in containers that were killed.
func (c *collector) takeBackFiles() {
	for _, run := range runfolder.List(c.dir) {
		remains := container.Remains(run.Scratch())
		if !remains.AreNeeded() {
			continue
		}
		if lock, err := state.TryLock(string(run), state.Exclusive); err == nil {
			c.errs = append(c.errs, remains.TakeBack(context.Background()))
			lock.Release()
		}
	}
}

func (c *collector) runs() {
	settled, dropped := setOf(c.Settled), setOf(c.Dropped)
	for _, run := range runfolder.List(c.dir) {
		if settled[run.ID()] && run.Started() && run.Received().IsZero() {
			c.errs = append(c.errs, run.MarkReceived())
		}
		received := run.Received()
		c.over[run] = !received.IsZero() && run.Holds() == ""
		switch {
		case strings.HasSuffix(run.ID(), state.TrashSuffix):
			c.discard(string(run))
		case !received.IsZero() && !c.over[run]:
			// The workspace has work that did not come home, which stays as long as home has the run.
			if dropped[run.ID()] {
				c.discard(string(run))
			}
		case !received.IsZero() && c.expired(received):
			c.discard(string(run))
		case !received.IsZero():
			c.spare = append(c.spare, spare{dir: string(run), used: received})
		case !run.Started():
			c.discardUnstarted(run)
		}
	}
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// discardUnstarted looks again under the lock, since the run may just have been
// starting. It leaves a recent folder, which tells a home that is reconnecting
// that the command can safely be started again.
func (c *collector) discardUnstarted(run runfolder.Folder) {
	if info, err := os.Stat(string(run)); err != nil || time.Since(info.ModTime()) < time.Hour {
		return
	}
	if lock, err := state.TryLock(string(run), state.Exclusive); err == nil {
		defer lock.Release()
		if !run.Started() {
			c.errs = append(c.errs, state.Discard(string(run)))
		}
	}
}

func (c *collector) repository(name string) {
	dir := filepath.Join(store.Root(c.dir), name)
	var stores []spare
	for _, rules := range state.Names(dir) {
		stores = append(stores, spare{dir: filepath.Join(dir, rules), used: store.LastUsed(filepath.Join(dir, rules))})
	}
	if len(stores) == 0 {
		return
	}
	current := slices.MaxFunc(stores, func(a, b spare) int { return a.used.Compare(b.used) }).dir
	if i := slices.IndexFunc(c.Current, func(ref protocol.StoreRef) bool { return ref.Repository == name }); i >= 0 {
		current = store.Path(c.dir, c.Current[i])
	}
	for _, s := range stores {
		unwanted := c.expired(s.used) || c.OneRuleSet && s.dir != current || strings.HasSuffix(s.dir, state.TrashSuffix)
		if !unwanted || !c.discard(s.dir) {
			c.workspaces(s.dir, unwanted)
			c.seeds(s.dir, unwanted)
			c.prune(s.dir)
			// A store outlasts its workspaces, which are used a moment after it.
			c.spare = append(c.spare, spare{dir: s.dir, used: s.used.Add(24 * time.Hour)})
		}
	}
}

func workspacesOf(storeDir string) (dirs []string) {
	for _, pool := range state.Names(store.Pools(storeDir)) {
		for _, name := range state.Names(filepath.Join(store.Pools(storeDir), pool)) {
			dirs = append(dirs, filepath.Join(store.Pools(storeDir), pool, name))
		}
	}
	return dirs
}

func (c *collector) workspaces(storeDir string, unwanted bool) {
	for _, dir := range workspacesOf(storeDir) {
		ledger := workspace.ReadLedger(dir)
		reusable := ledger.Idle && ledger.Boot == workspace.Boot() && !slices.Contains(c.Spoiled, filepath.Base(dir))
		if unwanted || !reusable || c.expired(ledger.Used) {
			c.discard(dir)
		} else {
			c.spare = append(c.spare, spare{dir: dir, used: ledger.Used, store: storeDir})
		}
	}
}

func (c *collector) prune(storeDir string) {
	lock, err := state.TryLock(storeDir, state.Exclusive)
	if err != nil {
		return
	}
	defer lock.Release()
	if !c.holdsWork(storeDir) {
		var keep []protocol.Keys
		for _, dir := range workspacesOf(storeDir) {
			keep = append(keep, workspace.ReadLedger(dir).Keys...)
		}
		c.errs = append(c.errs, store.Prune(storeDir, keep))
	}
}

// programs removes old builds of this program. Home uploads one again if it needs it.
func (c *collector) programs() {
	dir := filepath.Join(filepath.Dir(c.dir), protocol.ProgramsDir)
	self, _ := os.Stat("/proc/self/exe")
	for _, name := range state.Names(dir) {
		path := filepath.Join(dir, name)
		if !strings.HasPrefix(name, protocol.ProgramPrefix) {
			continue // the folder may be the user's own too
		}
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > max(c.MaxAge, time.Hour) && !os.SameFile(info, self) {
			c.errs = append(c.errs, os.Remove(path))
		}
	}
}
