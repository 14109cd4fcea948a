package runs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// State is where a run stands.
type State string

// The states of a run. Running lasts until its result is home.
const (
	Running   State = "running"
	Landed    State = "landed"
	Held      State = "held"
	Unchanged State = "unchanged"
	Undone    State = "undone"
	Failed    State = "failed"
)

// A Run is a Record and the folder that it lives in.
type Run struct {
	Record
	dir     string
	damaged bool
}

// Record is what home knows of a run. It never holds the command's variables.
type Record struct {
	ID, Name string
	Command  []string
	// Dir is the checkout that the run belongs to, or the folder it was started in.
	Dir      string
	Node     config.Node
	Terminal bool
	From     string
	Wishes   Wishes
	Trees    []Tree
	Sandbox  protocol.SandboxInfo
	Agent    protocol.AgentRecord
	Tunnels  protocol.Tunnels
	Session  Session
	// Attempt counts from 1 in a run that is one of several, and Lines is set once it has ended.
	Attempt int
	Lines   *Lines

	State          State
	Started, Ended time.Time
	// Ending is valid once Collected, which says that the result is home.
	Ending    protocol.Ending
	Collected bool
	Error     *fault.Error
	Workspace string
	Reports   protocol.Reports
	// Offsets say how much of stdout and stderr the user has been shown.
	Offsets        [2]int64
	Sent, Received int64
	Timings        map[string]time.Duration

	// LandingDue says that the landing which the run was started with is yet to be tried.
	LandingDue bool
	// Intent is the State that a landing or undo under way leads to. It holds
	// if the count of landed paths is no longer LandedBefore.
	Intent       State
	LandedBefore int
	Branch       string // that the result was put on
}

// Lines counts the lines of text that a result adds and removes.
type Lines struct{ Added, Removed int }

// Wishes are the options that count after the command has ended.
type Wishes struct {
	Hold, Strict             bool
	Branch                   string
	Include, Withhold, Allow []string
	History                  int
	MaxSize                  int64
}

// Tree is one tree of a run.
type Tree struct {
	Origin Origin
	// Base is the checkout as it was taken. Sent differs from it in a run that
	// went on from another's result.
	Base, Sent Snapshot
	// Earlier lists the runs that this one went on from, latest first.
	Earlier []Step
	// Reverted is what a landing took back of those runs. It is in no Result,
	// since it leads to Base again.
	Reverted []tree.Change
	// Baseline, for a strict landing, is the working tree as it was.
	Baseline Snapshot
	// Pending and Pulled are a session's: see package result. Pulled lists the refs that pulls have brought.
	Pending Snapshot
	Pulled  []protocol.Ref
	// Held says that the tree has work which does not stand landed, whatever became of the others.
	Held bool

	Commits            []Commit
	Conflicts, LeftOut []protocol.Note
	Merged, Marked     []string
}

// AtHome gives a path of the tree as users see it: the checkout's are relative, and all others absolute.
func (t *Tree) AtHome(path string) string {
	if t.Origin.Beside {
		return t.Base.Root + "/" + path
	}
	return path
}

// Origin says how a tree was chosen. It is zero for the checkout.
type Origin struct {
	// Beside says that it is a source or a synced folder, with that Name and Dest inside.
	Beside     bool
	Name, Dest string
	// Under has the folder's paths at home, if it is no project's top and so is judged by them.
	Under []string
	// Plain says that it is no repository's top, and Subfolder that one around it
	// has a say in what is ignored.
	Plain, Subfolder bool
	// Withhold has the rules of the projects that it lies in or holds, counted from its own top.
	Withhold []string
}

// Rules returns the secret rules for the tree.
func (o Origin) Rules(wishes Wishes) *secret.Rules {
	rules := secret.New(slices.Concat(o.Withhold, wishes.Withhold), wishes.Allow)
	if o.Under != nil {
		return rules.Under(o.Under...)
	}
	return rules
}

// Step is an earlier run's result, as changes to Base.
type Step struct {
	Run     string
	Changes []tree.Change
}

// Commit is one that the command made.
type Commit struct {
	ID              object.ID
	Repo, Ref       string
	Author, Subject string
}

// Result is what came back for one tree. It never changes.
type Result struct {
	// Changes lead from Base to what the command left.
	Changes []tree.Change
	Refs    []protocol.Ref
	Notes   []protocol.Note
}

// NewRun returns a run with a new id. Nothing is stored until Save.
func (h *Home) NewRun() *Run {
	id := make([]byte, 6)
	_, _ = rand.Read(id)
	return h.run(hex.EncodeToString(id))
}

// Adopt is NewRun with all but the id and the timings taken from record.
func (h *Home) Adopt(record Record) *Run {
	r := h.NewRun()
	record.ID, record.Timings = r.ID, r.Timings
	r.Record = record
	return r
}

func (h *Home) run(id string) *Run {
	return &Run{Record: Record{ID: id, Timings: map[string]time.Duration{}}, dir: filepath.Join(h.Dir, "runs", id)}
}

// Path returns the path of a file in the run's folder.
func (r *Run) Path(name string) string { return filepath.Join(r.dir, name) }

// ObjectsDir is the folder of the content of tree i's result.
func (r *Run) ObjectsDir(i int) string { return r.Path(fmt.Sprint("objects-", i)) }

// AttachmentPath is where a file that came home beside the trees lies.
func (r *Run) AttachmentPath(name string) string { return r.Path("attachment-" + name) }

// LandingDir is the folder of what undo needs for tree i.
func (r *Run) LandingDir(i int) string { return r.Path(fmt.Sprint("landing-", i)) }

// Create stores a new run, and makes it its checkout's last.
func (h *Home) Create(r *Run) error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	return cmp.Or(r.Save(), h.Enlist(r))
}

// Enlist completes the first Save of a run.
func (h *Home) Enlist(r *Run) error { return cmp.Or(state.SyncDir(filepath.Dir(r.dir)), h.MakeLast(r)) }

// MakeLast makes a run the one that verbs act on in its checkout when none is named.
func (h *Home) MakeLast(r *Run) error {
	checkout := h.Checkout(r.Dir)
	return cmp.Or(checkout.Create(), state.Write(checkout.Path("last"), []byte(r.ID), state.Disposable))
}

// Save stores the record. After Create, the caller must hold the run's lock.
func (r *Run) Save() error { return state.Save(r.Path("record"), &r.Record, state.Durable) }

// Lock waits for the sole right to change the run, and reads its record anew.
func (r *Run) Lock(ctx context.Context) (*state.Lock, error) {
	lock, err := state.Acquire(ctx, r.dir, state.Exclusive)
	if err != nil {
		return nil, err
	}
	if err := r.load(); err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

func (r *Run) load() error {
	record, err := state.Load[Record](r.Path("record"))
	if errors.Is(err, os.ErrNotExist) {
		return fault.New(fault.Usage, "run %s has been dropped", r.ID).WithHint("`ferry ls` lists the runs")
	} else if err != nil {
		return err
	}
	if r.Record = record; r.Timings == nil {
		r.Timings = map[string]time.Duration{}
	}
	if r.Intent != "" && r.CountLanded() != r.LandedBefore {
		r.conclude()
	}
	return nil
}

// conclude notes a landing or undo that was killed after its files were in
// place. Commits are imported later than that, so a run that has any stays
// held, which keeps clean-up from the only copy of them.
func (r *Run) conclude() {
	if r.Intent != Landed || !slices.ContainsFunc(r.Trees, func(t Tree) bool { return len(t.Commits) > 0 }) {
		r.State, r.LandingDue = r.Intent, false
	} else if r.State == Undone {
		r.State = Held
	}
	r.Intent, r.Error = "", nil
}

// LandedPaths lists the changes to tree i that stand applied, also for a run
// that has been dropped.
func (r *Run) LandedPaths(i int) []string {
	if dropped, err := state.Load[tombstone](r.Path("dropped")); err == nil && i < len(dropped.Landed) {
		return dropped.Landed[i]
	}
	paths, _ := landing.Landed(r.LandingDir(i))
	return paths
}

// CountLanded counts the changes that stand applied.
func (r *Run) CountLanded() (count int) {
	for i := range r.Trees {
		count += len(r.LandedPaths(i))
	}
	return count
}

// SaveResults stores what came back, durably.
func (r *Run) SaveResults(results []Result) error {
	return state.Save(r.Path("result"), &results, state.Durable)
}

// Results returns what came back, one for each tree.
func (r *Run) Results() ([]Result, error) {
	if !r.Collected || r.State == Unchanged {
		return make([]Result, len(r.Trees)), nil
	}
	return state.Load[[]Result](r.Path("result"))
}

// A tombstone is what outlives a run: for later runs that went on from it, and
// to tell its node that the result is not wanted.
type tombstone struct {
	Node   config.Node
	Landed [][]string
}

// Drop deletes a run that the caller has locked.
func (r *Run) Drop() error {
	dropped := tombstone{Node: r.Node}
	for i := range r.Trees {
		dropped.Landed = append(dropped.Landed, r.LandedPaths(i))
	}
	err := cmp.Or(state.Save(r.Path("dropped"), &dropped, state.Durable), os.Remove(r.Path("record")))
	for _, name := range state.Names(r.dir) {
		if err == nil && name != "dropped" {
			err = os.RemoveAll(r.Path(name))
		}
	}
	return err
}

// Other returns another run's folder, without reading its record.
func (h *Home) Other(id string) *Run { return h.run(id) }

// List returns the runs, newest first. One whose record is damaged is listed as failed.
func (h *Home) List() (list []*Run) {
	for _, id := range state.Names(filepath.Join(h.Dir, "runs")) {
		if r := h.run(id); state.IsKey(id) && state.Exists(r.Path("record")) {
			if err := r.load(); err != nil {
				r.State, r.Error, r.damaged = Failed, fault.From(err, fault.Transfer), true
			}
			list = append(list, r)
		}
	}
	slices.SortFunc(list, func(a, b *Run) int { return b.Started.Compare(a.Started) })
	return list
}

// LastID is the id of the run that was started last in the checkout at root,
// even if it has been dropped, or "".
func (h *Home) LastID(root string) string {
	id, _ := state.Read(h.Checkout(root).Path("last"))
	return id
}

// Find returns the run that ref names: an id, a name, a unique prefix of an id,
// or for "" and "last" the last run of the checkout at root.
func (h *Home) Find(ref, root string) (*Run, error) {
	last := ref == "" || ref == "last"
	id := ref
	if last {
		id = h.LastID(root)
	}
	if r := h.run(id); state.IsKey(id) && state.Exists(r.Path("record")) {
		return r, r.load()
	}
	var named, prefixed []*Run
	for _, r := range h.List() {
		if last && r.Dir == root || !last && r.Name == ref {
			named = append(named, r)
		} else if !last && strings.HasPrefix(r.ID, ref) {
			prefixed = append(prefixed, r)
		}
	}
	switch {
	case len(named) > 0:
		// A name may be used again: the newest in this checkout wins, then the newest.
		return named[max(slices.IndexFunc(named, func(r *Run) bool { return r.Dir == root }), 0)], nil
	case len(prefixed) == 1:
		return prefixed[0], nil
	case len(prefixed) > 1:
		return nil, fault.New(fault.Usage, "%d runs have an id that starts with %q", len(prefixed), ref).WithHint("give more of the id")
	case last:
		return nil, fault.New(fault.Usage, "there is no run of %q", root).WithHint("name a run from `ferry ls`, or start one with `ferry run -- COMMAND`")
	}
	return nil, fault.New(fault.Usage, "there is no run %q", ref).WithHint("`ferry ls` lists the runs")
}
