package protocol

import "github.com/ferry/ferry/internal/fault"

// A run is a sandbox with jobs, which ends when its command does. A session is a
// run with no command of its own, whose sandbox stays until it is stopped or has
// been idle for Trip.Idle. While either lives, an Attach may name a Job or ask for
// an Exchange, and one that comes during the set-up waits for that.
//
// When a session is stopped, its jobs are asked to end and an exchange may finish.
// When a run's command ends, its other jobs are killed and an exchange is cut off,
// so that the capture begins at once. After that the answer is Over.
//
// A new job's Command comes on the bulk channel, and all else is as for a run
// with no result. A Snapshot has no ending, so for a job that has ended it is
// answered with Over, and home follows the job instead. An exchange is:
//
//	bulk     ← Result, its changes and packs
//	         → Update, and for each tree a pack of merged files and those of a Trip
//	         ← Need     → the packs needed
//	control  ← Events: notices, then Ended or a Fault

// Job names a command that a client starts in a live sandbox.
type Job struct {
	// ID is a key that home has made up.
	ID string
	// New says that its Command follows. Kept jobs stay in the sandbox's list
	// when their client has seen their end.
	New, Kept bool
	// Signal goes with the ID AllJobs.
	Signal JobSignal
}

// Exchange is the kind of an exchange of edits with a live sandbox.
type Exchange string

// A Pull stops the sandbox's processes only for the capture, and a Push until the Update is in place.
const (
	Pull Exchange = "pull"
	Push Exchange = "push"
)

// Update gives a live sandbox's trees the snapshots that later captures compare
// with. With no Trees it changes nothing.
type Update struct {
	Trees []Tree
	// Writes has, for each tree of a Push, the encoded tree.Patch to make on disk.
	Writes [][]byte
}

// Verbs of Program, as a job, that write an archive to stdout and read one from
// stdin. They exit with one of CopyFailures where that fits, and otherwise with 1.
const (
	PackVerb   = "pack"
	UnpackVerb = "unpack"
)

// ReadVerb is a job of Program that takes paths on stdin, as messages of package wire. It answers each with the
// file's content, and aborts the answer if that is no readable file of up to MaxSmallFile bytes.
const (
	ReadVerb     = "read"
	MaxSmallFile = 1 << 20
)

// CopyFailures has the kind of failure that each of those exit codes stands for.
var CopyFailures = map[int]fault.Kind{3: fault.NotFound, 4: fault.Permission, 5: fault.NoSpace, 6: fault.IsFolder, 7: fault.NotFolder}

// NoTimeout is no limit, where a timeout of zero would leave it to a default.
const NoTimeout = -1
