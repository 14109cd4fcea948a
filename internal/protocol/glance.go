package protocol

import (
	"strings"

	"github.com/ferry/ferry/internal/tree"
)

// A Probe may ask for a glance at each of its Runs. The relay passes the Probe on to each living supervisor, which
// answers with a Glance, and reads the saved outcome of the others. No process is paused, and a session may still
// fall idle. A supervisor of the first release hangs up instead, and its run gets a Glance that says only Ended.

// Counting says whether a glance is to find a run's changes, which takes a scan of its files.
type Counting int

// The kinds of Counting.
const (
	CountNothing Counting = iota
	// CountRecent is for a client that asks again and again. It may get the outcome of an earlier scan.
	CountRecent
	// CountNow has a scan begin after the request.
	CountNow
)

// GlanceRequest asks how runs are doing.
type GlanceRequest struct {
	Counting Counting
	// ListBytes bounds the lists of changes of each run. The relay sets it.
	ListBytes int
}

// A Glance says how a run is doing.
type Glance struct {
	Run string
	// Ended says that the command is over. Ending is nil until then, and if the node does not know it.
	Ended  bool
	Ending *Ending
	// Trees has the changes so far to each tree. It is empty if they are not known.
	Trees []TreeGlance
	// Reports are as they stand. They have nothing on tools.
	Reports  Reports
	Activity Activity
}

// A TreeGlance says how a tree differs from a snapshot.
type TreeGlance struct {
	// Against is as in a TreeResult.
	Against tree.Key
	// Changes is an encoded tree.Patch of the first changes, and More counts the others. No content comes
	// with it, and a file that has not been read has a made-up id.
	Changes []byte
	More    int
}

// NewTreeGlance lists as much of patch as fits in about listBytes.
func NewTreeGlance(against tree.Key, patch tree.Patch, listBytes int) TreeGlance {
	const besidesPath = 48
	listed := 0
	for listed < len(patch) {
		if listBytes -= len(patch[listed].Path) + besidesPath; listBytes < 0 {
			break
		}
		listed++
	}
	for listed > 0 && leadsToChange(patch, listed-1) {
		listed--
	}
	glance := TreeGlance{Against: against, Changes: patch[:listed].Append(nil)}
	for i := listed; i < len(patch); i++ {
		if !leadsToChange(patch, i) {
			glance.More++
		}
	}
	return glance
}

// leadsToChange reports whether entry i is a folder with a change in it. Users are not shown such a folder.
func leadsToChange(patch tree.Patch, i int) bool {
	return strings.HasSuffix(patch[i].Path, "/") && i+1 < len(patch) && strings.HasPrefix(patch[i+1].Path, patch[i].Path)
}

// A PeekRequest asks for the latest output of the first of a Probe's Runs.
type PeekRequest struct {
	// Job and Offsets are those of the last Peek, or zero.
	Job     string
	Offsets [2]int64
}

// MaxPeek bounds the bytes of each stream in a Peek.
const MaxPeek = 1 << 20

// A Peek is the latest output of a run's command, or of a session's latest job.
type Peek struct {
	// Job is empty for the run's own output.
	Job string
	// Output has the bytes of stdout and stderr that end at Offsets. They go on
	// from those of the request if the job is the same and they are not too many.
	Output  [2][]byte
	Offsets [2]int64
	// StdoutLast says that stdout was written to after stderr.
	StdoutLast bool
	// Size is that of the pty. It is zero if there is none, and if no supervisor has answered.
	Size Size
}
