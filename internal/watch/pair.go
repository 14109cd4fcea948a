package watch

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/ferry/ferry/internal/dirwatch"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A pair is one of the run's trees, as the watch knows it on both sides.
type pair struct {
	index int
	// project is the folder whose config counts for the tree.
	project string
	tree    source.Tree
	events  *dirwatch.Watcher
	memory  source.Memory
	git     *gitState
	// base keeps the manifests of the last round's base, so that the next need not read them.
	base *source.Snapshot
	// there is what the sandbox has. inbox has the content of that which differs from the base.
	there tree.Manifest
	inbox *object.Store
	// grown is how many bytes the sandbox's files have gained under this watch.
	grown int64
	// scratch is a folder for files with their secrets put back.
	scratch string

	// held has the sandbox's changes that could not land, and refused home's that the node has not taken, by path.
	held    map[string]*heldChange
	refused map[string]refusal
	// unsent says that a change is waiting to go out, so that the next round must scan even with no event.
	unsent bool
	// removal has the deletions among those changes.
	removal removal
	// failed is when a landing has last failed.
	failed time.Time
}

func (w *watcher) newPair(ctx context.Context, index int) (p *pair, err error) {
	record := &w.run.Trees[index]
	if err := checkSame(ctx, w.run, record); err != nil {
		return nil, err
	}
	p = &pair{index: index, scratch: w.run.Path("watch/restored"), held: map[string]*heldChange{}, refused: map[string]refusal{}}
	if p.tree, err = source.TreeOf(ctx, record); err != nil {
		return nil, err
	}
	if p.tree.Root != record.Base.Root || p.tree.StoreKey(w.call.Home) != record.Base.Vault {
		return nil, errOtherCheckout(w.run, record)
	}
	around, err := source.Find(ctx, p.tree.Root)
	if err != nil {
		return nil, err
	}
	p.project = around.Root
	if err := w.call.Recover(ctx, p.tree.Root); err != nil {
		return nil, err
	}
	if p.git, err = newGitState(ctx, p.tree.Repo); err != nil {
		return nil, err
	}
	if p.inbox, err = object.OpenStore(w.run.Path(fmt.Sprint("watch/inbox-", index)), record.Base.Hash); err != nil {
		return nil, err
	}
	p.events = dirwatch.New(p.tree.Root, w.bell)
	return p, nil
}

func (p *pair) close() {
	p.events.Close()
	p.inbox.Close()
}

// checkSame fails if the tree's folder has gone or been replaced. Its files would otherwise
// seem deleted, and a new clone of the same repository would take all uncommitted work out of the sandbox.
func checkSame(ctx context.Context, run *runs.Run, record *runs.Tree) error {
	if !state.Exists(record.Base.Root) || record.IsReplaced() {
		return errOtherCheckout(run, record)
	}
	likeness, err := record.Likeness(ctx)
	if err == nil && likeness != runs.Same {
		return errOtherCheckout(run, record)
	}
	return err
}

func errOtherCheckout(run *runs.Run, record *runs.Tree) error {
	const text = "%q is no longer the folder that %s came from, so it is not watched; nothing more is sent to the sandbox"
	return fault.New(fault.Usage, text, record.Base.Root, run.Title()).
		WithHint("if it has moved, move it back; `ferry cp %s:. FOLDER` copies the sandbox's files", run.Ref())
}

// recall gives base the manifests that the last round has loaded, if they are its own.
func (p *pair) recall(base *source.Snapshot) {
	if p.base != nil && base.HasManifestsOf(p.base) {
		base.Manifest = p.base.Manifest
		base.Indexes = p.base.Indexes
	}
}

func (p *pair) remember(base *source.Snapshot) { p.base = base }

// begin forgets all that was known of both sides but their base.
func (p *pair) begin(base tree.Manifest) {
	p.there = base
	p.events.DoubtAll()
	clear(p.refused)
}

// take notes changes that the sandbox has.
func (p *pair) take(changes []tree.Change) {
	p.there = p.there.Apply(tree.PatchOf(changes))
	for _, c := range changes {
		p.grown += c.New.Size - c.Old.Size
		// If the command has taken back a held edit, the user's is free to go.
		p.unsent = p.unsent || p.held[c.Path] != nil
	}
}

// isStale reports whether a scan of the checkout could find something new.
func (p *pair) isStale() bool { return p.events.Stale(p.memory.Cache) }

// touch makes the next scan look at the paths of changes.
func (p *pair) touch(changes []tree.Change) {
	for _, c := range changes {
		p.events.Touch(p.memory.Cache, c.Path)
	}
}

func (p *pair) clearScratch() { _ = os.RemoveAll(p.scratch) } // or else it goes with the watch's folder
