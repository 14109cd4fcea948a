package glance

import (
	"context"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// Options say what Monitor asks, and how often.
type Options struct {
	// Every is the time between two rounds of questions.
	Every time.Duration
	// List is called in each round, and returns the runs to tell of. The default is Lister.
	List func() []*runs.Run
	// NoChanges spares the nodes their scans, and leaves the changes unknown.
	NoChanges bool
}

// Monitor calls update with a Seen for each listed run, until ctx ends: first with home's records alone, and then in
// each round and whenever a node has answered or failed. It keeps one stream open to each node that has a run out,
// and a slow node holds up no other. update is called on the caller's goroutine.
func Monitor(ctx context.Context, c *call.Call, options Options, update func([]Seen)) {
	if options.List == nil {
		options.List = Lister(ctx, c)
	}
	m := monitor{
		call: c, counting: protocol.CountRecent, limits: newPodLimits(), pollers: map[string]*poller{}, answered: make(chan answer),
	}
	if options.NoChanges {
		m.counting = protocol.CountNothing
	}
	defer m.polling.Wait()
	const shortestRound = 100 * time.Millisecond
	rounds := time.NewTicker(max(options.Every, shortestRound))
	defer rounds.Stop()
	list := options.List()
	m.beginRound(ctx, list)
	for ctx.Err() == nil {
		update(join(list, m.answers))
		select {
		case <-ctx.Done():
		case <-rounds.C:
			list = options.List()
			m.beginRound(ctx, list)
		case news := <-m.answered:
			news.from.asked = time.Time{}
			for _, seen := range news.found {
				m.answers[seen.Run.ID] = seen
			}
		}
	}
}

type monitor struct {
	call     *call.Call
	counting protocol.Counting
	limits   podLimits
	// pollers has one for each key of byNode.
	pollers  map[string]*poller
	polling  sync.WaitGroup
	answered chan answer
	// answers has the latest about each run, by its id.
	answers map[string]Seen
}

// A poller asks one node, on a goroutine of its own.
type poller struct {
	questions chan []*runs.Run
	stop      context.CancelFunc
	// asked is when it was given the question that it has yet to answer, or zero.
	asked time.Time
}

type answer struct {
	from  *poller
	found []Seen
}

// beginRound asks each node that has answered its last question, and lets go of those that have no run out any more.
func (m *monitor) beginRound(ctx context.Context, list []*runs.Run) {
	groups := byNode(list)
	for key, p := range m.pollers {
		if groups[key] == nil {
			p.stop()
			delete(m.pollers, key)
		}
	}
	answers := map[string]Seen{}
	for key, onNode := range groups {
		if m.pollers[key] == nil {
			m.pollers[key] = m.startPoller(ctx)
		}
		p := m.pollers[key]
		if p.asked.IsZero() {
			p.asked = time.Now()
			p.questions <- onNode
		}
		for _, run := range onNode {
			answers[run.ID] = m.answers[run.ID]
			if time.Since(p.asked) > patience && answers[run.ID].Err == nil {
				answers[run.ID] = Seen{Err: notReached(run, errNoAnswer)}
			}
		}
	}
	m.answers = answers
}

func (m *monitor) startPoller(ctx context.Context) *poller {
	ctx, stop := context.WithCancel(ctx)
	p := &poller{questions: make(chan []*runs.Run, 1), stop: stop}
	m.polling.Go(func() {
		node := newNode(m.call, m.counting, m.limits)
		defer node.close()
		for rest := time.Duration(0); ; {
			var found []Seen
			select {
			case <-ctx.Done():
				return
			case list := <-p.questions:
				found = node.askAfter(ctx, rest, list)
			}
			rest = restAfter(rest, found[0].Err)
			select {
			case <-ctx.Done():
				return
			case m.answered <- answer{p, found}:
			}
		}
	})
	return p
}

// askAfter waits for rest, and then gives the node time enough to be sent a new node program.
func (n *node) askAfter(ctx context.Context, rest time.Duration, list []*runs.Run) []Seen {
	select {
	case <-ctx.Done():
	case <-time.After(rest):
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return n.ask(ctx, list)
}

// restAfter keeps a node that fails from being dialled in every round, which a server may take for an attack.
func restAfter(last time.Duration, err error) time.Duration {
	const shortest, longest = time.Second, 15 * time.Second
	if err == nil {
		return 0
	}
	return min(max(2*last, shortest), longest)
}
