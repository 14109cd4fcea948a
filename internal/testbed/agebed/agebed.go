// Package agebed ages a state folder: it gives it thousands of past runs, as copies of real ones.
package agebed

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// A Copy is a new run, and the one that it was copied from.
type Copy struct{ ID, Of string }

// Grow copies the runs in stateDir, in turn, until there are total. A copy is older than every real run. If the
// original ran on the node in nodeDir, the copy has a folder there too. No run may be live.
func Grow(stateDir, nodeDir string, total int) (copies []Copy, err error) {
	originals := (&runs.Home{Dir: stateDir}).List()
	if len(originals) == 0 {
		return nil, fmt.Errorf("%s has no run to copy", stateDir)
	}
	oldest := originals[len(originals)-1].Started
	for n := range total - len(originals) {
		original := originals[n%len(originals)]
		random := make([]byte, len(original.ID)/2)
		_, _ = rand.Read(random)
		made := Copy{ID: hex.EncodeToString(random), Of: original.ID}
		folder := filepath.Join(stateDir, "runs", made.ID)
		if err := copyFolder(original.Path(""), folder); err != nil {
			return nil, err
		}
		if err := backdate(original.Record, folder, oldest.Add(-time.Duration(n+1)*time.Second)); err != nil {
			return nil, err
		}
		err := copyFolder(filepath.Join(nodeDir, "runs", made.Of), filepath.Join(nodeDir, "runs", made.ID))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		copies = append(copies, made)
	}
	return copies, nil
}

// backdate stores record as that of the run in folder, started at another time.
func backdate(record runs.Record, folder string, started time.Time) error {
	shift := started.Sub(record.Started)
	record.ID = filepath.Base(folder)
	for _, moment := range []*time.Time{&record.Started, &record.Ended, &record.LandedAt} {
		if !moment.IsZero() {
			*moment = moment.Add(shift)
		}
	}
	if err := state.Save(filepath.Join(folder, "record"), &record, state.Disposable); err != nil {
		return err
	}
	landings, _ := filepath.Glob(filepath.Join(folder, "landing-*", "landed"))
	for _, path := range slices.Concat(landings, []string{filepath.Join(folder, "record")}) {
		if err := os.Chtimes(path, started, started); err != nil {
			return err
		}
	}
	return nil
}

// copyFolder leaves out sockets.
func copyFolder(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + path[len(from):]
		switch {
		case entry.IsDir():
			return os.Mkdir(target, 0o700)
		case entry.Type().IsRegular():
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			return os.WriteFile(target, content, 0o600)
		case entry.Type() == fs.ModeSymlink:
			text, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(text, target)
		}
		return nil
	})
}
