//go:build linux

// Package batch lets the attempts on one node agree on which of them runs the set-up. They share a folder:
//
//	verdict    how the set-up went
//	done-RUN   one for each attempt that needs the folder no more
//
// All else in it is the replica of what the set-up left.
//
// Whoever runs the set-up holds the folder's lock exclusively, and those who read the replica hold it shared.
// A lock ends with its process, so a folder with no lock and no verdict is for the next attempt to take.
package batch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A Turn is what an attempt is to do about the set-up.
type Turn int

// The turns.
const (
	// Wait means to ask again soon.
	Wait Turn = iota
	// Lead means to run it, and to Publish the verdict.
	Lead
	// Adopt means to start from the replica.
	Adopt
	// Fail means to end as the verdict says.
	Fail
	// Alone means to run it for itself.
	Alone
)

// A Verdict is the leader's word to the others.
type Verdict struct {
	Turn Turn
	// Ending goes with Fail, and so does the Run that has the output.
	Ending protocol.Ending
	Run    string
	// Boot is the node's, since a replica is never synced.
	Boot string
}

// A Member is one attempt's place in a batch.
type Member struct {
	Dir, Run string
	// Size counts the attempts on all nodes.
	Size int
	Boot string

	lock *state.Lock
}

// removeReplica removes all but the marks of those who are done.
func (m *Member) removeReplica() (err error) {
	for _, name := range state.Names(m.Dir) {
		if !strings.HasPrefix(name, donePrefix) {
			err = errors.Join(err, state.RemoveAll(filepath.Join(m.Dir, name)))
		}
	}
	return err
}

const donePrefix = "done-"

func (m *Member) verdictPath() string { return filepath.Join(m.Dir, "verdict") }

// Verdict returns the zero value while there is none.
func (m *Member) Verdict() Verdict {
	if verdict, err := state.Load[Verdict](m.verdictPath()); err == nil && verdict.Boot == m.Boot {
		return verdict
	}
	return Verdict{}
}

// Ask returns the member's turn, and does not wait. After Lead or Adopt the member has the folder locked, until Leave.
func (m *Member) Ask() Verdict {
	before := m.Verdict()
	sharing := state.Exclusive
	switch before.Turn {
	case Fail, Alone:
		return before
	case Adopt:
		sharing = state.Shared
	}
	err := os.MkdirAll(m.Dir, 0o700)
	if err == nil {
		m.lock, err = state.TryLock(m.Dir, sharing)
	}
	switch {
	case errors.Is(err, state.ErrBusy), errors.Is(err, fs.ErrNotExist):
		return Verdict{Turn: Wait}
	case err != nil:
		return Verdict{Turn: Alone}
	case m.Verdict() != before:
		m.lock.Release()
		return Verdict{Turn: Wait}
	case before.Turn == Adopt:
		return before
	}
	// An earlier leader may have been killed half way.
	if m.removeReplica() != nil {
		m.lock.Release()
		return Verdict{Turn: Alone}
	}
	return Verdict{Turn: Lead}
}

// Publish is for the leader. If it fails, or is never called, the next attempt leads.
func (m *Member) Publish(verdict Verdict) {
	verdict.Boot = m.Boot
	if verdict.Turn != Adopt {
		_ = m.removeReplica() // or else it goes with the folder
	}
	_ = state.Save(m.verdictPath(), &verdict, state.Disposable)
}

// Leave lets go of the folder, and the last attempt to leave deletes it. Where some attempts went
// to other nodes none is the last, so the folders of earlier batches go too. Clean-up removes what this does not.
func (m *Member) Leave() {
	const abandonedAfter = time.Hour
	if os.MkdirAll(m.Dir, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(m.Dir, donePrefix+m.Run), nil, 0o600)
	}
	m.lock.Release()
	done := 0
	for _, name := range state.Names(m.Dir) {
		if strings.HasPrefix(name, donePrefix) {
			done++
		}
	}
	for _, name := range state.Names(filepath.Dir(m.Dir)) {
		dir := filepath.Join(filepath.Dir(m.Dir), name)
		info, err := os.Stat(dir)
		if err == nil && (dir == m.Dir && done >= m.Size || time.Since(info.ModTime()) > abandonedAfter) {
			discard(dir)
		}
	}
}

func discard(dir string) {
	if lock, err := state.TryLock(dir, state.Exclusive); err == nil {
		defer lock.Release()
		_ = state.Discard(dir)
	}
}
