//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// spareSuffix ends the name of the second copy of a file that cannot be sent again.
const spareSuffix = "-spare"

// saveTwice writes a durable file, and a spare that stands in if that is damaged.
func saveTwice[T any](path string, value *T) error {
	if err := os.Remove(path + spareSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := state.Save(path, value, state.Durable); err != nil {
		return err
	}
	_ = state.Save(path+spareSuffix, value, state.Disposable) // a full disk must not fail a run for the spare's sake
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

// saveNote keeps a few words as the target of a symlink, since one of under 60
// bytes fits on a disk that is full.
func saveNote(path, text string) error {
	if readNote(path) == text {
		return nil
	}
	_ = os.Remove(path) // if it stays, the next step fails
	return os.Symlink(text, path)
}

// readNote returns "" if there is no note.
func readNote(path string) string {
	text, _ := os.Readlink(path)
	return text
}

// endingFlags lists the flags that follow the first three fields of a saved ending, lowest bit first.
func endingFlags(e *protocol.Ending) []*bool {
	return []*bool{&e.Rebooted, &e.OutOfMemory, &e.Expired, &e.SetupFailed, &e.Checked, &e.Recaptured}
}

func (f Folder) saveEnding(ending protocol.Ending) error {
	flags := 0
	for bit, flag := range endingFlags(&ending) {
		if *flag {
			flags |= 1 << bit
		}
	}
	return saveNote(f.path("ending"), fmt.Sprint(ending.Code, ending.TimedOut, ending.Lost, flags, ending.CheckCode))
}

// savedEnding returns an ending that is Lost if none was saved.
func (f Folder) savedEnding() (ending protocol.Ending) {
	const required = 3
	flags := 0
	count, _ := fmt.Sscan(readNote(f.path("ending")), &ending.Code, &ending.TimedOut, &ending.Lost, &flags, &ending.CheckCode)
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

// hasFilesIn reports whether no other run has had the workspace since this one.
func (f Folder) hasFilesIn(workspaceDir string) bool {
	if last := readNote(lastRunNote(workspaceDir)); last != "" {
		return last == f.ID()
	}
	// A workspace goes back to its pool only after the outcome was saved.
	return !existsEither(f.path("outcome"))
}
