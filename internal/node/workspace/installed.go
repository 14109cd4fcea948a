package workspace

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

// A setupNote is what a workspace keeps of its last set-up.
type setupNote struct {
	Key string
	// Stocked names the dependency folders that it left at the top of its tree.
	Stocked []string
}

func (w *Workspace) setupNotePath() string { return filepath.Join(w.Dir, "setup") }

// setupKey changes with the set-up, the scripts that it names, the lockfiles and the lent dependency folders.
func setupKey(tools protocol.Tools) string {
	parts := append([]string{tools.Setup, tools.Locks}, tools.SetupScripts...)
	for _, checkout := range tools.Checkouts {
		parts = append(parts, checkout.Stamp)
	}
	return state.Key(parts...)
}

// SetupDue reports whether the set-up must run in the tree with that name: the
// workspace has not seen it succeed with this key, or a command has since removed
// what it installed.
func (w *Workspace) SetupDue(tools protocol.Tools, treeName string) bool {
	if tools.Setup == "" {
		return false
	}
	last, _ := state.Load[setupNote](w.setupNotePath())
	return last.Key != setupKey(tools) || !slices.Equal(nonEmptyFolders(filepath.Join(w.Root(), treeName), last.Stocked), last.Stocked)
}

// NoteSetup remembers that the set-up has succeeded in the tree with that name.
func (w *Workspace) NoteSetup(tools protocol.Tools, treeName string) error {
	top := filepath.Join(w.Root(), treeName)
	folders, _ := toolchain.Dependencies(top, nonEmptyFolders(top, state.Names(top)), func(string) bool { return false })
	return state.Save(w.setupNotePath(), &setupNote{Key: setupKey(tools), Stocked: folders}, state.Disposable)
}

// nonEmptyFolders returns those names in dir that are folders with more than a tool's notes and caches in them.
func nonEmptyFolders(dir string, names []string) []string {
	isVisible := func(entry string) bool { return entry[0] != '.' }
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		folder := filepath.Join(dir, name)
		info, err := os.Lstat(folder)
		return err != nil || !info.IsDir() || !slices.ContainsFunc(state.Names(folder), isVisible)
	})
}

// OutdateSetup makes the set-up due.
func (w *Workspace) OutdateSetup() {
	_ = os.Remove(w.setupNotePath()) // most workspaces have none
}

// OutdateSetupFor makes the set-up due if changes touch a lockfile or manifest.
// What was installed for them stays in the workspace, even if they never land.
func (w *Workspace) OutdateSetupFor(changes tree.Patch) {
	if slices.ContainsFunc(changes, func(e tree.Entry) bool { return toolchain.ListsDependencies(e.Path) }) {
		w.OutdateSetup()
	}
}

// lockfilesNotePath names the file that has the last trip's Tools.Locks, if its command changed a lockfile.
func (w *Workspace) lockfilesNotePath() string { return filepath.Join(w.Dir, "outgrown") }

// NoteLockfiles remembers locks, the sum of the lockfiles that were sent, if changes touch one.
func (w *Workspace) NoteLockfiles(changes tree.Patch, locks string) {
	if slices.ContainsFunc(changes, func(e tree.Entry) bool { return toolchain.IsLockfile(e.Path) }) {
		_ = state.Write(w.lockfilesNotePath(), []byte(locks), state.Disposable) // --fresh mends what this misses
	}
}

// TakeLockfileMismatch reports, once, whether home still has the lockfiles that
// the last command changed, so that what it installed does not fit them.
func (w *Workspace) TakeLockfileMismatch(locks string) bool {
	noted, err := state.Read(w.lockfilesNotePath())
	return err == nil && os.Remove(w.lockfilesNotePath()) == nil && noted == locks
}
