package fleet

import (
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/state"
)

// recently is how long a placement counts in a tie. Runs that end at once leave
// no load and none in flight, and luck alone would spread a burst of them unevenly.
const recently = 20 * time.Second

// recentRuns is the folder with an empty file for each run that this home has just put on a node.
type recentRuns string

func recentOn(stateDir string, node config.Node) recentRuns {
	return recentRuns(filepath.Join(stateDir, "ssh", "recent-"+state.Key(node.Name, node.Destination())))
}

// add is best effort, since only evenness depends on it.
func (r recentRuns) add(run string) {
	if os.MkdirAll(string(r), 0o700) == nil {
		_ = os.WriteFile(filepath.Join(string(r), run), nil, 0o600)
	}
}

// count also forgets those that are no longer recent.
func (r recentRuns) count() (count int) {
	for _, run := range state.Names(string(r)) {
		path := filepath.Join(string(r), run)
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) < recently {
			count++
		} else {
			_ = os.Remove(path)
		}
	}
	return count
}
