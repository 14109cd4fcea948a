package runs

import (
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tree"
)

// Record is what home knows of a run. Of the command's variables it has only typed ones that show no sign of a secret.
// The fields that Status names are written by Apply alone.
type Record struct {
	ID, Name string
	Command  []string
	// Dir is the checkout that the run belongs to, or the folder it was started in.
	Dir      string
	Node     config.Node
	Terminal bool
	From     string
	// Wishes are the options that still count after the command has ended. Records store this name, so it cannot change.
	Wishes  KeptOptions
	Trees   []Tree
	Sandbox protocol.SandboxInfo
	Agent   protocol.AgentRecord
	Tunnels protocol.Tunnels
	Session SessionInfo
	// Surroundings are for a visit, and Visit says that the run is one: a command on the result of
	// the run From, which is not its checkout's last run unless it holds edits of its own.
	Surroundings Surroundings
	Visit        bool
	// Exchanged says that the run has had a pull or a push, so that its base may have moved.
	Exchanged bool
	// Watched is the id of the run that has what the last watch of this one has landed, or "".
	Watched string
	// Attempt counts from 1 in a run that is one of several, and Lines is set once it has ended.
	Attempt int
	Lines   *Lines

	State          State
	Started, Ended time.Time
	// Ending is valid once Collected, which says that the result is home.
	Ending    protocol.Ending
	Collected bool
	Error     *fault.Error
	Workspace string
	Reports   protocol.Reports
	// Loose names what a run with no tree has left in its workspace.
	Loose []protocol.Note
	// Offsets say how much of stdout and stderr the user has been shown.
	Offsets        [2]int64
	Sent, Received int64
	Timings        map[string]time.Duration

	// Missing says that the run has Failed because its node had no trace of it.
	Missing bool
	// LandingDue says that the landing which the run was started with is yet to be tried.
	LandingDue bool
	// Intent is the State that a landing or undo under way leads to. It holds
	// if the count of landed paths is no longer LandedBefore.
	Intent       State
	LandedBefore int
	Branch       string // that the result was put on
	// WasHeld says that only a part had landed when the run was last undone.
	WasHeld bool
	// LandedAt is when the run last landed, in the checkout or on a branch.
	LandedAt time.Time
	// AppliedUnnamed says that the last landing was that of an apply which named no run.
	AppliedUnnamed bool
	// Picked says that the user has chosen among the result's hunks.
	Picked bool
}

// Lines counts the lines of text that a result adds and removes.
type Lines struct{ Added, Removed int }

// KeptOptions are the options that a record keeps, since they still count after the command has ended.
type KeptOptions struct {
	Hold, Strict             bool
	Branch                   string
	Include, Withhold, Allow []string
	History                  int
	MaxSize                  int64
	// Out has the globs of the ignored files that land.
	Out []string
	// NoProjectConfig says that the settings which come with a project do not count.
	NoProjectConfig bool
	// Refs are the values of --with-ref.
	Refs []string
	// Flags are for the runs that go on from this one. They are nil in a run of the first release.
	Flags *settings.Bequest
}

// Tree is one tree of a run.
type Tree struct {
	Origin   Origin
	Identity Identity
	// Base is the checkout as it was taken. Sent differs from it in a run that
	// went on from another's result.
	Base, Sent Snapshot
	// Earlier lists the runs that this one went on from, latest first.
	Earlier []Step
	// Reverted is what a landing took back of those runs. It is in no Result,
	// since it leads to Base again.
	Reverted []tree.Change
	// Baseline, for a strict landing, is the working tree as it was.
	Baseline Snapshot
	// Pending and Pulled are a session's: see package result. Pulled lists the refs that the latest pulls have brought.
	Pending Snapshot
	Pulled  []protocol.Ref
	// PulledBy is the last pull that has landed commits.
	PulledBy string
	// Held says that the tree has work which does not stand landed, whatever became of the others.
	Held bool
	// Stands says that changes stand applied, so that a landing record which has gone is missed.
	Stands bool
	// Branches says what has been put on branches, latest first. See Home.Marks.
	Branches []BranchMark
	// NewBranches names the branches that the command has made commits on, and that home did not have then.
	NewBranches []string
	// Adopted is zero unless the command's commits stand on the user's own branch.
	Adopted Adopted

	Commits            []Commit
	Conflicts, LeftOut []protocol.Note
	Merged, Marked     []string
	// Output names some of the ignored paths that the command wrote, and that have stayed in the workspace.
	Output []string
}

// AtHome gives a path of the tree as users see it: the checkout's are relative, and all others absolute.
func (t *Tree) AtHome(path string) string {
	if t.Origin.Beside {
		return t.Top() + "/" + path
	}
	return path
}

// Origin says how a tree was chosen. It is zero for the checkout.
type Origin struct {
	// Beside says that it is a source or a synced folder, with that Name and Dest inside.
	Beside     bool
	Name, Dest string
	// Under has the folder's paths at home, if it is no project's top and so is judged by them.
	Under []string
	// Plain says that it is no repository's top, and Subfolder that one around it
	// has a say in what is ignored.
	Plain, Subfolder bool
	// Tracked says that it is home's copy of the folder Dest in the image, into which nothing lands.
	Tracked bool
	// Withhold has the rules of the projects that it lies in or holds, counted from its own top.
	Withhold []string
}

// Rules returns the secret rules for the tree.
func (o Origin) Rules(kept KeptOptions) *secret.Rules {
	if o.Tracked {
		return secret.New(nil, []string{"*"}) // the sandbox has all of it anyway
	}
	rules := secret.New(slices.Concat(o.Withhold, kept.Withhold), o.Own(kept.Allow))
	if o.Under != nil {
		return rules.Under(o.Under...)
	}
	return rules
}

// Own returns those of the globs of --allow or --include that hold for the tree. One that
// starts with "./" is a path in the checkout, and names nothing in a tree beside it.
func (o Origin) Own(globs []string) []string {
	if !o.Beside {
		return globs
	}
	return slices.DeleteFunc(slices.Clone(globs), func(glob string) bool { return strings.HasPrefix(glob, "./") })
}

// Step is an earlier run's result, as changes to Base.
type Step struct {
	Run     string
	Changes []tree.Change
}

// Commit is one that the command made.
type Commit struct {
	ID              object.ID
	Repo, Ref       string
	Author, Subject string
}

// Result is what came back for one tree. It never changes.
type Result struct {
	// Changes lead from Base to what the command left.
	Changes []tree.Change
	Refs    []protocol.Ref
	Notes   []protocol.Note
	// Repeated are the refs that an earlier pull of the same session has brought.
	// They are no new work, but say what the changes stand on.
	Repeated []protocol.Ref
}
