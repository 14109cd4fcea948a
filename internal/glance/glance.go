// Package glance learns at home how the runs that are out are doing: their changes so far, blocked hosts, activity, usage
// and screens. One request covers all the runs of a node. It changes no record, pauses no sandbox, and lets a session fall idle.
package glance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/transport/kinds"
	"github.com/ferry/ferry/internal/tree"
)

// Seen is a run, with what its node has said of it. It must not be changed.
type Seen struct {
	Run *runs.Run
	// Glance is nil if the run is not out, or its node has not answered. Its text is bounded, but not fit for a terminal.
	Glance *protocol.Glance
	// Changes has the changes so far to each tree, and More counts those that it leaves out. It is nil if they are not known.
	Changes [][]tree.Change
	More    int
	// Err says why the run's node has not answered.
	Err error
}

// Current returns the run with the reports and the ending that its node has now. It must not be saved.
func (s Seen) Current() *runs.Run {
	if s.Glance == nil {
		return s.Run
	}
	run := *s.Run
	run.Reports = s.Glance.Reports
	if s.Glance.Ending != nil {
		run.Ending = *s.Glance.Ending
	}
	return &run
}

// Describer returns a function that calls describe for each run of a list. For a run that is
// at home, and was in the last list with the same record, it returns the same value again.
func Describer[T any](describe func(Seen) *T) func([]Seen) []*T {
	var known map[*runs.Run]*T
	return func(list []Seen) []*T {
		described := make([]*T, len(list))
		atHome := map[*runs.Run]*T{}
		for i, seen := range list {
			if described[i] = known[seen.Run]; described[i] == nil {
				described[i] = describe(seen)
			}
			if seen.Run.State != runs.Running {
				atHome[seen.Run] = described[i]
			}
		}
		known = atHome
		return described
	}
}

// patience is how long a node may take to answer before it counts as not reachable.
const patience = 3 * time.Second

var errNoAnswer = errors.New("it has not answered in time")

func notReached(run *runs.Run, cause error) error {
	return fault.New(fault.NoNode, "%s cannot say how its runs are doing: %w", run.Node.Name, cause).
		WithHint("they may well go on; `ferry doctor` checks the node")
}

type withoutChanges struct{}

// WithoutChanges returns a context under which Once spares the nodes their scans. It is for a caller
// that gets a run's record through the library, and has no use for the changes so far.
func WithoutChanges(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutChanges{}, true)
}

// Once asks the nodes of those runs in list that are out, all at once, and returns a Seen for each run of list.
func Once(ctx context.Context, c *call.Call, list []*runs.Run) []Seen {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errNoAnswer)
	defer cancel()
	counting := protocol.CountNow
	if ctx.Value(withoutChanges{}) != nil {
		counting = protocol.CountNothing
	}
	answers := map[string]Seen{}
	limits := newPodLimits()
	var asking sync.WaitGroup
	var mu sync.Mutex
	for _, onNode := range byNode(list) {
		asking.Go(func() {
			node := newNode(c, counting, limits)
			defer node.close()
			found := node.ask(ctx, onNode)
			mu.Lock()
			defer mu.Unlock()
			for _, seen := range found {
				answers[seen.Run.ID] = seen
			}
		})
	}
	asking.Wait()
	return join(list, answers)
}

// join returns a Seen for each run of list. The answer about a run that has come home since no longer counts.
func join(list []*runs.Run, answers map[string]Seen) []Seen {
	joined := make([]Seen, len(list))
	for i, run := range list {
		if run.State == runs.Running {
			joined[i] = answers[run.ID]
		}
		joined[i].Run = run
	}
	return joined
}

// byNode groups the runs that are out by the node program that knows them.
func byNode(list []*runs.Run) map[string][]*runs.Run {
	groups := map[string][]*runs.Run{}
	for _, run := range list {
		if run.State != runs.Running {
			continue
		}
		key := run.Node.Identify()
		if kinds.Traits(run.Node).PerRun {
			key = run.ID
		}
		groups[key] = append(groups[key], run)
	}
	return groups
}

// A node is asked about its runs. It is not safe for concurrent use.
type node struct {
	prober    follow.Prober
	previewer result.Previewer
	counting  protocol.Counting
	limits    podLimits
	// isKept says that it has a place in limits.kept.
	isKept bool
}

func newNode(c *call.Call, counting protocol.Counting, limits podLimits) *node {
	return &node{prober: follow.Prober{Call: c}, previewer: result.Previewer{Home: c.Home}, counting: counting, limits: limits}
}

// ask returns a Seen for each run of list.
func (n *node) ask(ctx context.Context, list []*runs.Run) []Seen {
	status, err := n.probe(ctx, list, protocol.Probe{Glance: &protocol.GlanceRequest{Counting: n.counting}})
	found := make([]Seen, len(list))
	for i, run := range list {
		if err != nil {
			found[i] = Seen{Run: run, Err: notReached(run, err)}
			continue
		}
		// The node program in a pod of the first release says only which runs have ended.
		glance := protocol.Glance{Run: run.ID, Ended: slices.Contains(status.Ended, run.ID)}
		if at := slices.IndexFunc(status.Glances, func(g protocol.Glance) bool { return g.Run == run.ID }); at >= 0 {
			glance = bounded(status.Glances[at])
		}
		found[i] = Seen{Run: run, Glance: &glance}
		found[i].Changes, found[i].More = n.changes(ctx, run, glance.Trees)
	}
	return found
}

// changes returns nil for trees that make no sense, as when a session's base has moved since its record was read.
func (n *node) changes(ctx context.Context, run *runs.Run, trees []protocol.TreeGlance) (changes [][]tree.Change, more int) {
	if len(run.Trees) == 0 {
		return [][]tree.Change{}, 0
	}
	if len(trees) != len(run.Trees) {
		return nil, 0
	}
	for i, glance := range trees {
		listed, err := n.previewer.Changes(ctx, run, i, glance)
		if err != nil {
			return nil, 0
		}
		changes = append(changes, listed)
		more += min(max(glance.More, 0), protocol.MaxChanges)
	}
	return changes, more
}

// bounded keeps of a node's glance only what a sound node could have sent.
func bounded(glance protocol.Glance) protocol.Glance {
	if ending := glance.Ending; !glance.Ended || ending != nil && (ending.Code < 0 || ending.Code > 255) {
		glance.Ending = nil
	}
	if !glance.Activity.IsKnown() {
		glance.Activity = ""
	}
	network := &glance.Reports.Network
	network.Blocked = boundedHosts(network.Blocked)
	network.Rules = boundedHosts(network.Rules)
	network.Unreached = network.Unreached[:min(len(network.Unreached), protocol.MaxBlocked)]
	glance.Reports.Usage = glance.Reports.Usage.Bounded()
	glance.Reports.Tools = protocol.ToolsReport{}
	return glance
}

func boundedHosts(hosts []string) []string {
	const longest = 300
	hosts = slices.DeleteFunc(hosts, func(host string) bool { return len(host) > longest })
	return hosts[:min(len(hosts), protocol.MaxBlocked)]
}
