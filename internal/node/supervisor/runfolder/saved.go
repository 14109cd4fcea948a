//go:build linux

package runfolder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Spec is enough to capture a run without its supervisor. It leaves out the
// command, whose variables may be secrets.
type Spec struct {
	Stores    []protocol.StoreRef
	Trees     []protocol.Tree
	Workspace string
	MaxResult int64
	Boot      string
	// Machine is the node's host name.
	Machine string
	// Identity is zero where it is the built-in sandbox's.
	Identity workspace.Identity
	Started  int64 // on the file system's clock
}

// Outcome is how a command ended and what it changed.
type Outcome struct {
	Ending protocol.Ending
	Result protocol.Result
	// Changes has an encoded tree.Patch for each tree.
	Changes [][]byte
	// Incomplete says that the workspace holds work which is not in the result.
	Incomplete bool
}

// SaveSpec is the point of no return: from now on the command counts as having run.
func (f Folder) SaveSpec(spec *Spec) error { return saveTwice(f.Path("spec"), spec) }

// RemoveSpec takes back SaveSpec for a command that could not be started.
func (f Folder) RemoveSpec() {
	// If one stays, the run only counts as lost instead of not started.
	_ = os.Remove(f.Path("spec" + spareSuffix))
	_ = os.Remove(f.Path("spec"))
}

// LoadSpec reads what SaveSpec wrote.
func (f Folder) LoadSpec() (Spec, error) { return loadEither[Spec](f.Path("spec")) }

// SaveOutcome makes an outcome durable.
func (f Folder) SaveOutcome(outcome *Outcome) error { return saveTwice(f.Path("outcome"), outcome) }

// LoadOutcome reads what SaveOutcome wrote.
func (f Folder) LoadOutcome() (Outcome, error) { return loadEither[Outcome](f.Path("outcome")) }

// HasOutcome reports whether an outcome was saved, even if it is damaged now.
func (f Folder) HasOutcome() bool { return existsEither(f.Path("outcome")) }

// spareSuffix ends the name of the second copy of a file that cannot be sent again.
const spareSuffix = "-spare"

// saveTwice writes a durable file, and a spare that stands in if that is damaged.
func saveTwice[T any](path string, value *T) error {
	if err := os.Remove(path + spareSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := state.Encode(value)
	if err != nil {
		return err
	}
	if err := state.Write(path, data, state.Durable); err != nil {
		return err
	}
	_ = state.Write(path+spareSuffix, data, state.Disposable) // a full disk must not fail a run for the spare's sake
	return nil
}

// loadEither reads what saveTwice wrote. Its error is that of the first copy.
func loadEither[T any](path string) (T, error) {
	value, err := state.Load[T](path)
	if err != nil {
		if spare, err := state.Load[T](path + spareSuffix); err == nil {
			return spare, nil
		}
	}
	return value, err
}

func existsEither(path string) bool { return state.Exists(path) || state.Exists(path+spareSuffix) }

// SaveNote keeps a few words as the target of a symlink, since one of under 60
// bytes fits on a disk that is full.
func SaveNote(path, text string) error {
	if ReadNote(path) == text {
		return nil
	}
	_ = state.RemoveAll(path) // if it stays, the next step fails
	return os.Symlink(text, path)
}

// ReadNote returns "" if there is no note.
func ReadNote(path string) string {
	text, _ := os.Readlink(path)
	return text
}

// endingFlags lists the flags that follow the first three fields of a saved ending, lowest bit first.
func endingFlags(e *protocol.Ending) []*bool {
	return []*bool{&e.Rebooted, &e.OutOfMemory, &e.Expired, &e.SetupFailed, &e.Checked, &e.Recaptured}
}

// SaveEnding keeps an ending in a note, which fits on a disk that has no room for the outcome.
func (f Folder) SaveEnding(ending protocol.Ending) error {
	flags := 0
	for bit, flag := range endingFlags(&ending) {
		if *flag {
			flags |= 1 << bit
		}
	}
	return SaveNote(f.Path("ending"), fmt.Sprint(ending.Code, ending.TimedOut, ending.Lost, flags, ending.CheckCode))
}

// SavedEnding returns an ending that is Lost if none was saved.
func (f Folder) SavedEnding() (ending protocol.Ending) {
	const required = 3
	flags := 0
	count, _ := fmt.Sscan(ReadNote(f.Path("ending")), &ending.Code, &ending.TimedOut, &ending.Lost, &flags, &ending.CheckCode)
	if count < required {
		return protocol.Ending{Lost: true}
	}
	for bit, flag := range endingFlags(&ending) {
		*flag = flags&(1<<bit) != 0
	}
	return ending
}

// lastRunNote is the note in a workspace that names the run whose files it has.
func lastRunNote(workspaceDir string) string { return filepath.Join(workspaceDir, "run") }

// ClaimFilesIn notes in a workspace that its files are this run's.
func (f Folder) ClaimFilesIn(workspaceDir string) error {
	return SaveNote(lastRunNote(workspaceDir), f.ID())
}

// HasFilesIn reports whether no other run has had the workspace since this one.
func (f Folder) HasFilesIn(workspaceDir string) bool {
	if last := ReadNote(lastRunNote(workspaceDir)); last != "" {
		return last == f.ID()
	}
	// A workspace goes back to its pool only after the outcome was saved.
	return !f.HasOutcome()
}
