// Package usage reads a sandbox's model traffic as it passes the proxy. It counts the tokens that the answers
// report, holds the sandbox to a limit, and follows where the conversation stands.
//
// It knows Anthropic's Messages API, OpenAI's Responses and Chat Completions APIs, and Gemini's generateContent, as plain
// JSON, as server-sent events and over a WebSocket. It is shown each piece just before that is passed on, and keeps
// none, so an answer of any size takes constant memory and is counted before the command can act on it.
package usage

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

// ErrStopped refuses a request to a model once a Meter has a Stop.
var ErrStopped = errors.New("ferry lets no more requests go to a model, because of --max-tokens")

// mostCutShort is how many answers in a row may end before they report anything, under a
// limit. A user who interrupts an agent causes one, and must not lose the run by that.
const mostCutShort = 10

// A Meter counts for one sandbox. It is safe for concurrent use.
type Meter struct {
	limit   int64
	changed chan struct{}

	mu      sync.Mutex
	models  map[string]protocol.ModelUsage
	partial bool
	// cutShort counts the latest answers, as long as each has ended before it reported anything.
	cutShort int
	stop     protocol.TokenStop
	turn     Turn
	// sawTools says that some request has offered tools, so one that offers none is not the agent's conversation.
	sawTools bool
}

// A Turn says where an agent's conversation stands. Requests on the side, such as for a title, do not change it.
type Turn struct {
	// InFlight counts the requests whose answers have not ended.
	InFlight int
	// Step is the latest, and Since is when it happened.
	Step  Step
	Since time.Time
}

// A Step is something that happens in a conversation.
type Step int

// The steps.
const (
	NoStep     Step = iota // no request has been seen
	Asked                  // a request has gone out
	CalledTool             // the model has called a tool, which the agent is to run
	Answered               // the model has ended its turn
	BrokeOff               // the request has failed, or was given up
)

// NewMeter returns a meter that stops at limit tokens, or never if that is zero.
func NewMeter(limit int64) *Meter {
	return &Meter{limit: limit, changed: make(chan struct{}, 1), models: map[string]protocol.ModelUsage{}}
}

// Changed gets a value after Usage or Stop has changed. Several changes may give one value.
func (m *Meter) Changed() <-chan struct{} { return m.changed }

// Usage returns the figures so far, or nil if no answer has reported any.
func (m *Meter) Usage() *protocol.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.models) == 0 {
		return nil
	}
	byName := func(a, b protocol.ModelUsage) int { return cmp.Compare(a.Model, b.Model) }
	return &protocol.Usage{Models: slices.SortedFunc(maps.Values(m.models), byName), Partial: m.partial}
}

// Stop says why the sandbox must stop, or is empty. Once it has a reason, it keeps that.
func (m *Meter) Stop() protocol.TokenStop {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stop
}

// Turn says where the conversation stands. If several agents share the sandbox, it has the latest step of any.
func (m *Meter) Turn() Turn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.turn
}

// Unread notes model traffic that gives no figures. Under a limit, that stops the sandbox.
func (m *Meter) Unread() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partial = true
	m.stopFor(protocol.Uncountable)
	m.announce()
}

// noteCutShort is for an answer that may have used more than it has reported.
func (m *Meter) noteCutShort(reported bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partial = true
	if !reported {
		m.cutShort++
	}
	if m.cutShort >= mostCutShort {
		m.stopFor(protocol.Uncountable)
	}
	m.announce()
}

// rebook replaces what an answer had reported by what it reports now.
func (m *Meter) rebook(before, now []protocol.ModelUsage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, used := range before {
		m.add(used, -1)
	}
	for _, used := range now {
		m.add(used, +1)
	}
	m.cutShort = 0
	var total int64
	for _, used := range m.models {
		total += used.Total()
	}
	if total >= m.limit {
		m.stopFor(protocol.LimitReached)
	}
	m.announce()
}

func (m *Meter) add(used protocol.ModelUsage, sign int64) {
	const others = "other"
	name := protocol.ModelName(used.Model)
	if _, known := m.models[name]; !known && (sign < 0 || len(m.models) >= protocol.MaxModels-1) {
		name = others
	}
	sum := m.models[name]
	sum.Model = name
	sum.Input += sign * used.Input
	sum.Output += sign * used.Output
	sum.Cached += sign * used.Cached
	if sum.Total() > 0 {
		m.models[name] = sum
	} else {
		delete(m.models, name)
	}
}

func (m *Meter) stopFor(reason protocol.TokenStop) {
	if m.limit > 0 && m.stop == "" {
		m.stop = reason
	}
}

func (m *Meter) announce() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// ask notes a request that has gone out, and reports whether it is a part of the conversation.
func (m *Meter) ask(asked request) (isTurn bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if asked.warmsUp || asked.wantsJSON || m.sawTools && !asked.offersTools {
		return false
	}
	m.sawTools = asked.offersTools
	m.turn = Turn{InFlight: m.turn.InFlight + 1, Step: Asked, Since: time.Now()}
	return true
}

// advance notes a step of a request that ask took for a part of the conversation.
func (m *Meter) advance(step Step, ended bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turn.Step = step
	m.turn.Since = time.Now()
	if ended {
		m.turn.InFlight--
	}
}
