package protocol

// A session is a run with no command of its own. Its sandbox stays until it is
// stopped or has been idle for Trip.Idle, and then it ends as any run does.
// Meanwhile an Attach may name a Job, or ask for an Exchange.
//
// A new job's Command comes on the bulk channel, and all else is as for a run
// with no result. A Snapshot has no ending, so for a job that has ended it is
// answered with Over, and home follows the job instead. An exchange is:
//
//	bulk     ← Result, its changes and packs
//	         → Update, and for each tree a pack of merged files and those of a Trip
//	         ← Need     → the packs needed
//	control  ← Events: notices, then Ended or a Fault

// Job names a command in a session.
type Job struct {
	// ID is a key that home has made up.
	ID string
	// New says that its Command follows. Kept jobs stay in the session's list
	// when their client has seen their end.
	New, Kept bool
}

// Exchange is the kind of a session's exchange of edits.
type Exchange string

// A Pull stops the session's processes only for the capture, and a Push until the Update is in place.
const (
	Pull Exchange = "pull"
	Push Exchange = "push"
)

// Update gives a session's trees the snapshots that later captures compare
// with. With no Trees it changes nothing.
type Update struct {
	Trees []Tree
	// Writes has, for each tree of a Push, the encoded tree.Patch to make on disk.
	Writes [][]byte
}

// Verbs of Program, as a job, that write a parcel to stdout and read one from
// stdin. They exit with NotFoundCode for a path that does not exist.
const (
	PackVerb     = "pack"
	UnpackVerb   = "unpack"
	NotFoundCode = 3
)

// NoTimeout is no limit, where a timeout of zero would leave it to a default.
const NoTimeout = -1
