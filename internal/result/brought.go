package result

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// Each exchange with a live run describes all of its edits and commits, but the node leaves out the content that the last
// one brought. Home keeps those packs in the live run's folder, and gives each new result hard links to them. So every
// result is whole by itself, and no drop or clean-up of one can harm another. The kept packs are only a cache: if one is
// missing or damaged, home names none, and the node sends everything.

// brought lists the packs that are kept for a live run, under the name that its node has given their content.
type brought struct {
	Name  string
	Trees []keptContent
}

// keptPacks has the names of one tree's packs. A true one has objects of commits, and stays while the node counts on those.
type keptPacks map[string]bool

// keptContent is one tree's packs, and in the same way the large files that came as edits.
type keptContent struct {
	Packs  keptPacks
	Chains map[object.ID]bool
}

func broughtDir(live *runs.Run) string  { return live.Path("brought") }
func broughtList(live *runs.Run) string { return filepath.Join(broughtDir(live), "list") }

func openBrought(live *runs.Run, i int) (*object.Store, error) {
	return object.OpenStore(filepath.Join(broughtDir(live), fmt.Sprint("objects-", i)), live.Trees[i].Base.Hash)
}

// Brought returns the protocol.View.Brought for a live run, which is "" unless all that content is at hand.
// thorough reads every byte. That is for the run's own result, which the node deletes once home has it.
func Brought(live *runs.Run, thorough bool) string {
	kept, err := state.Load[brought](broughtList(live))
	if err != nil || len(kept.Trees) != len(live.Trees) {
		return ""
	}
	for i, content := range kept.Trees {
		store, err := openBrought(live, i)
		if err != nil {
			return ""
		}
		damaged, err := store.Mend(thorough)
		isSound := err == nil && damaged == 0 && slices.Equal(packNames(store), slices.Sorted(maps.Keys(content.Packs)))
		for id := range content.Chains {
			isSound = isSound && store.IsChain(id)
		}
		store.Close()
		if !isSound {
			return ""
		}
	}
	return kept.Name
}

func packNames(store *object.Store) (names []string) {
	for _, pack := range store.List() {
		names = append(names, pack.Name)
	}
	slices.Sort(names)
	return names
}

func forgetBrought(live *runs.Run) {
	_ = os.RemoveAll(broughtDir(live)) // or else it goes with the run
}

// ReadEdits is Read for an exchange with the run live. It keeps the content for the next exchange.
func (r *Result) ReadEdits(live *runs.Run, bulk *wire.Channel, progress func(protocol.Progress)) error {
	r.live = live
	err := r.Read(bulk, protocol.Ending{}, nil, progress)
	if errors.Is(err, wire.ErrLost) {
		return err // the node goes on from the exchange before this one
	}
	if err != nil || r.keepBrought() != nil {
		forgetBrought(live)
	}
	return err
}

// inherit gives the trees the kept packs, if the node has left their content out.
func (r *Result) inherit(header protocol.Result) error {
	r.header = header
	if header.Basis == "" {
		return nil
	}
	kept, err := state.Load[brought](broughtList(r.live))
	if err == nil && (kept.Name != header.Basis || len(kept.Trees) != len(r.Trees)) {
		err = errors.New("it has been replaced")
	}
	for i := 0; err == nil && i < len(r.Trees); i++ {
		err = r.Trees[i].inherit(r.live, kept.Trees[i])
	}
	if err != nil {
		forgetBrought(r.live)
		const text = "what earlier pulls of %s have brought cannot be used: %w; its work is safe on the node"
		return fault.New(fault.Transfer, text, r.live.Title(), err).WithHint("run the command again, which fetches all of it")
	}
	return nil
}

func (t *Tree) inherit(live *runs.Run, content keptContent) error {
	store, err := openBrought(live, t.index)
	if err != nil {
		return err
	}
	defer store.Close()
	for name := range content.Packs {
		if err := store.Share(name, t.objects.Dir()); err != nil {
			return err
		}
	}
	t.inherited = content
	t.objects.Refresh()
	return borrowChains(t.objects, store, content)
}

func borrowChains(into, from *object.Store, content keptContent) error {
	for id := range content.Chains {
		if into.Has(id) || into.Borrow(id, from) {
			continue
		}
		return fmt.Errorf("the file %s cannot be linked", id)
	}
	return nil
}

// keepBrought makes the kept packs those that the node now counts on.
func (r *Result) keepBrought() error {
	const longestName = 64
	name := r.header.Brought
	if name == r.header.Basis || len(name) > longestName {
		return nil
	}
	outdated := broughtList(r.live)
	if r.header.Basis == "" {
		outdated = broughtDir(r.live) // a pack in there may be a damaged one, under the name of a new one
	}
	if err := os.RemoveAll(outdated); err != nil {
		return err
	}
	kept := brought{Name: name}
	for i, t := range r.Trees {
		content, err := t.keep(r.live, t.needed(r.header.Trees[i]))
		if err != nil {
			return err
		}
		kept.Trees = append(kept.Trees, content)
	}
	return state.Save(broughtList(r.live), &kept, state.Disposable)
}

// needed returns those of the result's packs and chains that have a blob of the node's changes, or an object of its commits.
func (t *Tree) needed(header protocol.TreeResult) keptContent {
	needed := keptContent{Packs: keptPacks{}, Chains: map[object.ID]bool{}}
	need := func(id object.ID, forCommit bool) {
		if file := t.objects.PackOf(id); file != "" {
			name := file[:len(file)-len(filepath.Ext(file))]
			needed.Packs[name] = needed.Packs[name] || forCommit
		} else if t.objects.IsChain(id) {
			needed.Chains[id] = needed.Chains[id] || forCommit
		}
	}
	for _, e := range t.listed {
		need(e.ID, false)
	}
	arrived := slices.DeleteFunc(packNames(t.objects), func(name string) bool {
		_, isInherited := t.inherited.Packs[name]
		return isInherited
	})
	// Only what has just arrived needs a walk, unless that cannot be told apart.
	isNew := t.objects.Within(arrived)
	if header.CommitsAnew || header.PackSize > 0 && len(arrived) == 0 {
		isNew = t.objects.Has
	}
	if !header.CommitsAnew {
		copyTrue(needed.Packs, t.inherited.Packs)
		copyTrue(needed.Chains, t.inherited.Chains)
	}
	var stack []object.ID
	for _, ref := range header.Refs {
		stack = append(stack, ref.ID)
	}
	for seen := map[object.ID]bool{}; len(stack) > 0; {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		need(id, true)
		if !seen[id] && isNew(id) {
			seen[id] = true
			_, links, _ := t.links(id) // the import refuses what cannot be read
			stack = append(stack, links...)
		}
	}
	return needed
}

func copyTrue[K comparable](to, from map[K]bool) {
	for key, isTrue := range from {
		if isTrue {
			to[key] = true
		}
	}
}

// keep makes the content that is kept for live the needed one, and returns what that has become.
func (t *Tree) keep(live *runs.Run, needed keptContent) (keptContent, error) {
	store, err := openBrought(live, t.index)
	if err != nil {
		return needed, err
	}
	defer store.Close()
	err = store.PruneChains(func(id object.ID) bool {
		_, isNeeded := needed.Chains[id]
		return isNeeded
	})
	if err != nil {
		return needed, err
	}
	if needed.Packs, err = t.keepPacks(store, needed.Packs); err != nil {
		return needed, err
	}
	return needed, borrowChains(store, t.objects, needed)
}

// keepPacks leaves store with the needed packs, and merges them if they have become many.
func (t *Tree) keepPacks(store *object.Store, needed keptPacks) (keptPacks, error) {
	for name := range needed {
		if err := t.objects.Share(name, store.Dir()); err != nil {
			return nil, err
		}
	}
	store.Refresh()
	for _, name := range packNames(store) {
		if _, isNeeded := needed[name]; !isNeeded {
			if err := store.Remove(name); err != nil {
				return nil, err
			}
		}
	}
	if err := store.Compact(); err != nil {
		return nil, err
	}
	names := packNames(store)
	if len(names) == len(needed) {
		return needed, nil
	}
	// Which of the packs now has the objects of commits is not known.
	merged := keptPacks{}
	for _, name := range names {
		merged[name] = true
	}
	return merged, nil
}
