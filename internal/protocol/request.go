// Package protocol is what home and a node say to each other.
//
// A stream starts with the node's wire.Marker. Home then sends Requests, and
// the node answers each with a Reply. After a Reply that accepts a Start or an
// Attach, the stream becomes a wire.Session with the five Channels:
//
//	bulk     → Trip, its packs     ← Need     → the packs needed     (Start only)
//	         ← Result, its changes and packs
//	control  → Control …           ← Event …
//	stdin    → chunks, then an empty one
//	stdout   ← chunks, each after its offset, then an offset alone; stderr likewise
//
// Only an Event gives the exit status, so a stream that is cut short can never
// pass for success. Values are in gob: fields may be added, since a new ferry
// may attach to a run that an older one started.
package protocol

import (
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// NodeName is the name that the node program is started under.
const NodeName = "ferry-node"

// ProgramsDir is the folder, in a node's state folder, of the uploaded programs.
const ProgramsDir = "bin"

// FirstRequestVariable may hold, in base64, the bytes that the stream to the node
// would have started with. sshd takes no input until a round trip after it has
// started a command, so a Request in the command line is answered that much sooner.
const FirstRequestVariable = "FERRY_FIRST_REQUEST"

// ProgramPrefix starts the name of each file that ferry puts in ProgramsDir.
const ProgramPrefix = NodeName + "-"

// Ready follows the marker when the node itself is speaking.
const Ready = "ready"

// Limits on a message, in bytes.
const (
	MaxSmall = 4 << 20   // anything that a node sends, but a list of files
	MaxList  = 256 << 20 // a list of files
)

// Request is one of its pointer fields.
type Request struct {
	// Path is the PATH for commands. Empty means that of the user's login shell.
	Path     string
	Compress bool

	Probe   *Probe
	Start   *Start
	Attach  *Attach
	Collect *Collect
	Fetch   *Fetch

	FetchOutput *FetchOutput
	Provide     *Provision
	// Trunk turns the stream into a wire.Session, in which each bare stream brings an Attach of its own.
	// It comes with a Probe, which a node program that knows no trunks answers instead.
	Trunk bool
}

// Reply answers a Request.
type Reply struct {
	Fault *fault.Error
	// Status answers a Probe, and a Start that found the node too busy.
	Status *Status
	// Offers accept a Start, one for each of its Stores.
	Offers []Offer
	// Sandbox comes with Offers.
	Sandbox SandboxInfo
	// NotStarted answers an Attach: the command has not run and never will.
	NotStarted bool
	// Unknown comes with NotStarted if the node has no trace of the run, and so
	// cannot speak for another machine that had its address.
	Unknown bool
	// Over answers an Attach for a new Job or an Exchange: the run's command, or the session, has ended.
	Over bool
	// Jobs answers an Attach for AllJobs.
	Jobs *JobList
	// Watching accepts an Attach for a Watch. A supervisor that does not know one leaves it out.
	Watching bool
	// ForkPoint accepts an Attach for the Exchange of that name. A supervisor that does not know it leaves it out.
	ForkPoint string
	// InputOffset accepts an Attach: so many bytes of stdin have arrived.
	InputOffset int64
	// Freed answers a Collect, in bytes.
	Freed int64
	// Found answers a Fetch. Chunk has the next bytes, and is empty at the end.
	Found bool
	Chunk []byte
	// Trunk accepts the request of that name.
	Trunk bool
	// Reclaimed answers a FetchOutput.
	Reclaimed bool
	// Log is a line that the engine has printed for a Provide.
	Log string
}

// Probe asks how a node is.
type Probe struct {
	Program string    // to look for on the PATH, if not empty
	Store   *StoreRef // to look for
	Runs    []string  // to report the end of
	// Thorough also starts a sandbox, and asks the login shell for its PATH anew.
	Thorough bool
	Tools    ToolsProbe
	// NeedsGPUs refuses a node that has fewer. ListGPUs asks which it has.
	NeedsGPUs GPUCount
	ListGPUs  bool
	// With Glance or Peek, the Status speaks only of Runs.
	Glance *GlanceRequest
	Peek   *PeekRequest
}

// Status is how a node is.
type Status struct {
	CPUs      int
	Load      float64
	Running   int // runs in flight, of every user
	FreeBytes uint64
	System    string
	Path      string
	HasStore  bool
	Ended     []string
	Tools     ToolsStatus
	Glances   []Glance
	Peek      *Peek
	Docker    string // whether --docker can be had, in words; set by a thorough probe
	GPUs      GPUStatus
	// GPUsTaken answers a Start for which too few GPUs are free.
	GPUsTaken bool
}

// Start claims a place on the node and a workspace for a new run.
type Start struct {
	Run     string
	Program string // refuse unless it is on the PATH, if not empty
	// Limit, if positive, refuses the run when so many are in flight already.
	Limit  int
	Stores []StoreRef // one for each tree
	// Pool names the workspaces that the run may reuse. With none it gets its own.
	Pool    string
	Fresh   bool
	Spoiled []string // workspaces that must not be used again
	// Retention is for the clean-up that the node does now and then.
	Retention Retention
	View      View
	Sandbox   Sandbox
	Pod       Pod
	// Layout says that the trip will have mounts, files, or a tree with a Dest.
	Layout bool
	Batch  Batch
	// Origin makes the run a fork of a session, whose Stores, Pool and Trip it has.
	Origin *Origin
	// ClaimedGPUs is set by the node, and tells the supervisor which are the run's.
	ClaimedGPUs []string
}

// StoreRef names the store for one repository under one set of secret rules.
type StoreRef struct {
	Repository, Rules string
	Hash              object.Hash
}

// Offer is what a store already has.
type Offer struct {
	// Known lists snapshots that it can take a patch against, best first.
	Known []Keys
	// Receipts has, by Repo.History, the latest histories that arrived whole.
	Receipts map[string][]object.ID
	// Selective says that the node shows each run only its own part of a history,
	// and takes masked objects. The supervisor of a session from an earlier build does neither.
	Selective bool
	// TimesSince is the Times.Until of the workspace's last trip, or 0 if it needs every file's time.
	TimesSince int64
	// Inquiry is set in the first Offer.
	Inquiry Inquiry
}

// Keys names the manifests of one snapshot.
type Keys struct {
	Files   tree.Key
	Indexes map[string]tree.Key // by Repo.Path
	Meta    []object.ID         // the blobs of every Repo.Meta
}

// Attach joins a run that was started on another stream.
type Attach struct {
	Run string
	View
	// While the sandbox lives, one of these may be set.
	Job      Job
	Exchange Exchange
}

// Fetch asks for one of a run's attachments, as it stands.
type Fetch struct {
	Run, Name string
	Offset    int64
}

// View is what a client wants of a run.
type View struct {
	// Client is the same each time one process reconnects.
	Client string
	// Output asks for stdout and stderr from Offsets on.
	Output  bool
	Offsets [2]int64
	// Snapshot ends the output at what there is now.
	Snapshot bool
	// Owner makes the command wait for this client rather than let it miss
	// output, and takes stdin from it.
	Owner  bool
	Result bool
	// Background says that the client does not keep a session from being idle.
	Background bool
	// Brought is the Result.Brought of the last exchange, if home still has that content. The node may leave it out.
	Brought string
}

// Retention says how long, and how many bytes of, what could be made again is kept.
type Retention struct {
	MaxAge time.Duration
	Budget int64
}

// Collect frees space on a node.
type Collect struct {
	Retention
	// Settled lists runs whose results home has or no longer wants.
	Settled []string
	// Dropped lists the runs that home no longer has. Work that stayed in their workspaces goes too.
	Dropped []string
	// OneRuleSet keeps only one store of each repository: the one in Current, or
	// else the one used last.
	OneRuleSet bool
	Current    []StoreRef
	Spoiled    []string
}

// OutputHeader is the size of the big-endian offset before a chunk of output.
const OutputHeader = 8

// Channels are the channels of a run's wire.Session.
type Channels struct {
	Control, Bulk, Stdin *wire.Channel
	Output               [2]*wire.Channel
}

// NewChannels gets each channel from next: a wire.Session's Open or Accept.
func NewChannels(next func() (*wire.Channel, error)) (c Channels, err error) {
	for _, channel := range []**wire.Channel{&c.Control, &c.Bulk, &c.Stdin, &c.Output[0], &c.Output[1]} {
		if *channel, err = next(); err != nil {
			break
		}
	}
	return c, err
}
