//go:build linux

package supervisor

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/toolchain"
	"github.com/ferry/ferry/internal/tree"
)

// What a set-up or a command installs stays in the workspace. This file tells when it no longer fits.

// outgrownNote has the last trip's Locks, if its command changed a lockfile.
func (r *run) outgrownNote() string { return filepath.Join(r.workspace.Dir, "outgrown") }

func (r *run) noteOutgrown(changes tree.Patch) {
	if slices.ContainsFunc(changes, func(e tree.Entry) bool { return toolchain.IsLockfile(e.Path) }) {
		_ = state.Write(r.outgrownNote(), []byte(r.locks), state.Disposable) // --fresh mends what this misses
	}
}

// takeOutgrown reports whether home still has the lockfiles that the last command
// changed, so that what it installed does not fit them.
func (r *run) takeOutgrown() bool {
	outgrown, err := state.Read(r.outgrownNote())
	return err == nil && os.Remove(r.outgrownNote()) == nil && outgrown == r.locks
}

// setupDue reports whether the trip's set-up must run: the workspace has not
// seen this one succeed with these lockfiles, over these dependency folders, or
// a command has since removed what it installed. done is called if it then succeeds.
func (r *run) setupDue(trip *protocol.Trip) (due bool, done func() error) {
	tools, stamp := trip.Tools, r.workspace.SetupStamp()
	if r.box.Relent() {
		r.workspace.OutdateSetup()
	}
	if tools.Setup == "" {
		return false, nil
	}
	parts := []string{tools.Setup, tools.Locks}
	for _, checkout := range tools.Checkouts {
		parts = append(parts, checkout.Stamp)
	}
	key := state.Key(parts...)
	top := filepath.Join(r.workspace.Root(), setupTree(trip))
	if last, _ := state.Load[setupNote](stamp); last.Key == key && slices.Equal(stocked(top, last.Stocked), last.Stocked) {
		return false, nil
	}
	_ = os.Remove(stamp) // one that fails half way has undone the last that did not
	return true, func() error {
		folders, _ := toolchain.Dependencies(top, stocked(top, state.Names(top)), func(string) bool { return false })
		return state.Save(stamp, &setupNote{key, folders}, state.Disposable)
	}
}

// A setupNote is what a workspace keeps of its last set-up.
type setupNote struct {
	Key string
	// Stocked names the dependency folders that it left at the top of its tree.
	Stocked []string
}

// setupTree is where a set-up runs, below the workspace. A project's is written
// for the top of its tree, wherever the user stands.
func setupTree(trip *protocol.Trip) string {
	if len(trip.Trees) > 0 && trip.Trees[0].Dest == "" {
		return trip.Trees[0].Name
	}
	return ""
}

// stocked returns those names in dir that are folders with more than a tool's notes and caches in them.
func stocked(dir string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		folder := filepath.Join(dir, name)
		info, err := os.Lstat(folder)
		return err != nil || !info.IsDir() || !slices.ContainsFunc(state.Names(folder), func(entry string) bool { return entry[0] != '.' })
	})
}

// outdateSetup makes the set-up due if changes touch a lockfile or manifest. What
// was installed for them stays in the workspace, even if they never land.
func (r *run) outdateSetup(changes tree.Patch) {
	if slices.ContainsFunc(changes, func(e tree.Entry) bool { return toolchain.ListsDependencies(e.Path) }) {
		r.workspace.OutdateSetup()
	}
}
