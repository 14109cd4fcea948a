// Package workspace turns a snapshot into a folder that a command can work in,
// and that folder back into a result. A workspace is:
//
//	root/NAME   each tree; the sandbox's /workspace
//	apart/NAME  each tree that is mounted elsewhere
//	home/       the sandbox's home
//	lent/NAME   staged and filtered blobs, shown read-only
//	history/    for each repository, the objects that this run may read; shown read-only
//	run         which run the files are of
//	stat-NAME   each tree's stat cache
//	times-NAME  the times that each tree's files have at home
//	owed-NAME   the new files that a session's captures must go on taking
//	setup       which set-up has installed what the workspace holds
//	outgrown    the last command changed a lockfile
//	layers/     what commands wrote to lent folders
//	bases       which folders lie over a seed's; see package warm
//	reserve     room that is kept back for the result
//	ledger      whether the next run may use all this
//
// Everything under root and home was written by a command, and is untrusted.
// While commands are in it, only a live Capture and an Update touch it.
package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/node/warm"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Identity is who owns a workspace's files, on the node and as a sandbox sees it.
type Identity struct{ Host, Inside Owner }

// A Workspace is locked for one run.
type Workspace struct {
	Dir      string
	Identity Identity
	Trees    []*Tree

	lock   *state.Lock
	ledger Ledger
	// checked has the trees that the last run left, by name, once checking is done.
	checked  map[string]*checked
	checking sync.WaitGroup
	// unfit says that the trees are of no use to another run.
	unfit atomic.Bool
	// scaffold has the folders that AddScaffold has been asked for.
	scaffold []string
	// begun says that the trees are those of a new trip.
	begun bool
	// guest is the present run, and bar the warm.Reason, if any, why nothing may flow from it.
	guest Guest
	bar   atomic.Int32
	bases warm.Bases
	// shelf has the layers of bases.
	shelf warm.Shelf
	// hasInheritedOutput says that this trip has put a seed's folder in a tree.
	hasInheritedOutput bool
	// written and toWrite count the bytes of files.
	written, toWrite atomic.Int64
}

// Ledger is what a workspace remembers between runs.
type Ledger struct {
	// Boot is the boot that wrote the workspace. Its files are never synced, so
	// no other boot can rely on them.
	Boot  string
	Owner Owner
	// Idle says that the last result is safe, and that the stat caches are of its capture.
	Idle bool
	// Keys and Times have an entry for each tree.
	Keys  []protocol.Keys
	Times []TreeTimes
	// Withheld sums up the committed blobs that the last run was not given.
	Withheld string
	Used     time.Time
	Warmth   Warmth
}

// Boot identifies the running kernel's boot.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// ReadLedger returns a workspace's ledger; the zero one if it has none.
func ReadLedger(dir string) Ledger {
	ledger, _ := state.Load[Ledger](filepath.Join(dir, "ledger"))
	return ledger
}

// Acquire returns the idle workspace in pool that was used last, or a new one.
// With fresh, that workspace is discarded in favour of a new one.
func Acquire(pool string, identity Identity, fresh bool, spoiled []string) (*Workspace, error) {
	var idle []*Workspace
	for _, name := range state.Names(pool) {
		w := &Workspace{Dir: filepath.Join(pool, name), Identity: identity}
		w.ledger = ReadLedger(w.Dir)
		if w.reusable() && !strings.HasSuffix(name, state.TrashSuffix) {
			idle = append(idle, w)
		}
	}
	slices.SortFunc(idle, func(a, b *Workspace) int { return b.ledger.Used.Compare(a.ledger.Used) })
	for _, w := range idle {
		var err error
		if w.lock, err = state.TryLock(w.Dir, state.Exclusive); err != nil {
			continue
		}
		w.ledger = ReadLedger(w.Dir)
		if !w.reusable() {
			w.lock.Release()
		} else if fresh || w.isAmong(spoiled) {
			_ = w.Discard() // what is left of it is trash, which clean-up removes
		} else {
			return w, nil
		}
	}
	dir := filepath.Join(pool, newName())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return Reopen(dir, identity)
}

// isAmong reports whether spoiled names the workspace, or a run that it has inherited from.
func (w *Workspace) isAmong(spoiled []string) bool {
	return slices.ContainsFunc(spoiled, func(id string) bool { return id == w.ID() || slices.Contains(w.ledger.Warmth.Donors, id) })
}

func newName() string { return strings.ToLower(rand.Text()[:12]) }

func (w *Workspace) reusable() bool {
	return w.ledger.Idle && w.ledger.Boot == Boot() && w.ledger.Owner == w.Identity.Host
}

// Reopen locks a workspace and trusts none of its caches.
func Reopen(dir string, identity Identity) (*Workspace, error) {
	lock, err := state.TryLock(dir, state.Exclusive)
	if err != nil {
		return nil, fmt.Errorf("the workspace %s: %w", dir, err)
	}
	return &Workspace{Dir: dir, Identity: identity, lock: lock}, nil
}

// ID is the workspace's name in its pool.
func (w *Workspace) ID() string { return filepath.Base(w.Dir) }

// Root is the folder of the trees.
func (w *Workspace) Root() string { return filepath.Join(w.Dir, "root") }

// apart is the folder of the trees that are mounted elsewhere.
func (w *Workspace) apart() string { return filepath.Join(w.Dir, "apart") }

// Home is the sandbox's home.
func (w *Workspace) Home() string { return filepath.Join(w.Dir, "home") }

// Progress says how far the files are written. It may be called at any time.
func (w *Workspace) Progress() protocol.Progress {
	return protocol.Progress{Done: w.written.Load(), Total: w.toWrite.Load()}
}

// LastKeys names the snapshot that tree i was last given.
func (w *Workspace) LastKeys(i int) protocol.Keys {
	if i < len(w.ledger.Keys) {
		return w.ledger.Keys[i]
	}
	return protocol.Keys{}
}

// Begin takes the workspace out of the pool, until Release, and removes all
// that lies beside the trees of the new trip.
func (w *Workspace) Begin(trees []protocol.Tree) error {
	if err := os.Remove(filepath.Join(w.Dir, "ledger")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := w.awaitChecks(); err != nil {
		return err
	}
	w.begun = true
	var names, withheld []string
	for _, t := range trees {
		if t.Dest == "" {
			names = append(names, t.Name)
		}
		for _, repo := range t.Repos {
			for _, id := range repo.Withheld {
				withheld = append(withheld, id.String())
			}
		}
	}
	// An earlier command may have copied what is withheld now into a cache.
	if key := state.Key(withheld...); key != w.ledger.Withheld {
		if err := w.empty(); err != nil {
			return err
		}
		w.ledger = Ledger{Withheld: key}
	}
	if err := errors.Join(w.ensureFolder(w.Root()), w.ensureFolder(w.Home())); err != nil {
		return err
	}
	if err := w.clearAround(names); err != nil {
		return err
	}
	w.Reserve()
	return nil
}

// empty keeps root, home and apart themselves, which a pod has mounted already.
func (w *Workspace) empty() (err error) {
	for _, name := range state.Names(w.Dir) {
		path := filepath.Join(w.Dir, name)
		if path != w.Root() && path != w.Home() && path != w.apart() {
			err = errors.Join(err, state.RemoveAll(path))
			continue
		}
		err = errors.Join(err, w.ensureFolder(path))
		for _, inner := range state.Names(path) {
			err = errors.Join(err, state.RemoveAll(filepath.Join(path, inner)))
		}
	}
	return err
}

// ensureFolder makes path a real folder that the command can use.
func (w *Workspace) ensureFolder(path string) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		if st, ok := info.Sys().(*syscall.Stat_t); ok && int(st.Uid) != w.Identity.Host.UID {
			_ = w.chown(path) // a pod's volume is not ferry's to give
		}
		if info.Mode().Perm() == 0o755 {
			return nil
		}
		return os.Chmod(path, 0o755)
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return w.mkdir(path)
}

func (w *Workspace) mkdir(path string) error {
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return w.chown(path)
}

func (w *Workspace) foreign() bool { return w.Identity.Host.UID != self }

var self = os.Geteuid()

func (w *Workspace) chown(path string) error {
	if !w.foreign() {
		return nil
	}
	return os.Lchown(path, w.Identity.Host.UID, w.Identity.Host.GID)
}

// Release returns the workspace to its pool. Its result must be safe elsewhere.
func (w *Workspace) Release() error {
	defer w.Abandon()
	if w.unfit.Load() {
		return errors.New("the workspace is of no use to another run")
	}
	w.ledger = Ledger{
		Boot: Boot(), Owner: w.Identity.Host, Idle: true, Withheld: w.ledger.Withheld, Used: time.Now(), Warmth: w.ledger.Warmth,
	}
	for _, t := range w.Trees {
		t.saveCache()
		if err := t.saving.Wait(); err != nil {
			return err
		}
		w.ledger.Keys = append(w.ledger.Keys, t.Keys)
		w.ledger.Times = append(w.ledger.Times, t.times)
	}
	return state.Save(filepath.Join(w.Dir, "ledger"), &w.ledger, state.Disposable)
}

// Rescan brings the stat caches up to date after a live Capture, once no
// process is left, so that the next run undoes what was written since.
func (w *Workspace) Rescan(ctx context.Context) {
	for _, t := range w.Trees {
		if c := (capture{Tree: t}); !c.stands() || c.scan(ctx) != nil {
			t.cache.Doubt()
		} else {
			c.compare(t.files.Differ(), t.cache) // which lets go of folders that hold only what is ignored or set aside
		}
	}
}

// Forget returns to its pool a workspace that no command has run in since
// Begin. What was half done is found out by the next run's scan.
func (w *Workspace) Forget() {
	for _, t := range w.Trees {
		t.cache.Doubt()
	}
	if len(w.Trees) == 0 || w.Release() != nil {
		w.Abandon()
	}
}

// Abandon unlocks the workspace as it is: reusable only if Begin was not called.
func (w *Workspace) Abandon() {
	w.checking.Wait()
	for _, t := range w.Trees {
		t.close()
	}
	w.Trees = nil
	w.lock.Release()
}

// Discard deletes the workspace.
func (w *Workspace) Discard() error {
	defer w.Abandon()
	return state.Discard(w.Dir)
}

// AwaitClockTick returns once the file system's clock has passed every write so
// far. Any change that a command then makes shows in a file's status, so the stat
// caches have no racy entries. It returns that clock's time.
func (w *Workspace) AwaitClockTick() (int64, error) {
	var first int64
	for range 3000 {
		if err := os.Chmod(w.Dir, 0o700); err != nil {
			return 0, err
		}
		now, err := changeTime(w.Dir)
		if err != nil || first != 0 && now != first {
			return now, err
		}
		if first != 0 {
			time.Sleep(time.Millisecond)
		}
		first = now
	}
	return 0, errors.New("the clock of the node's file system stands still")
}
