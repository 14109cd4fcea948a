package protocol

import (
	"cmp"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// Activity says what a command is doing. It is empty where that is not known.
type Activity string

// The activities.
const (
	Working Activity = "working"
	Waiting Activity = "waiting"
	Idle    Activity = "idle"
)

// IsKnown reports whether a is one of the activities.
func (a Activity) IsKnown() bool { return a == Working || a == Waiting || a == Idle }

// Metering says how the proxy is to count a run's tokens.
type Metering struct {
	// MaxTokens is zero for no limit. With one, the proxy opens the tunnels to hosts that serve models.
	MaxTokens int64
	// Servers, written as for --net, serve models beside the hosts that are known to.
	Servers []string
	// OpensAll has the proxy open the other tunnels too, but for those to package registries.
	OpensAll bool
}

// Usage counts the tokens that a run has used.
type Usage struct {
	Models []ModelUsage
	// Partial says that some model traffic gave no figures, or not its last ones.
	Partial bool
}

// ModelUsage counts the tokens of one model. No token is in two of the figures.
type ModelUsage struct {
	Model                 string
	Input, Output, Cached int64
}

// Total is what counts against a limit.
func (u ModelUsage) Total() int64 { return u.Input + u.Output + u.Cached }

// Bounds on a Usage.
const (
	MaxModels     = 32
	MaxTokenCount = 1_000_000_000_000
	maxModelName  = 80
)

// ModelName returns name cut short, and with "?" for all but printable ASCII. So it is fit for a terminal.
func ModelName(name string) string {
	printable := func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}
	return cmp.Or(strings.Map(printable, name[:min(len(name), maxModelName)]), "unknown")
}

// Bounded returns as much of a node's usage, which may be nil, as a sound node could have sent.
func (u *Usage) Bounded() *Usage {
	if u == nil || len(u.Models) == 0 {
		return nil
	}
	bound := func(count int64) int64 { return min(max(count, 0), MaxTokenCount) }
	bounded := &Usage{Partial: u.Partial || len(u.Models) > MaxModels}
	for _, used := range u.Models[:min(len(u.Models), MaxModels)] {
		bounded.Models = append(bounded.Models, ModelUsage{
			Model: ModelName(used.Model), Input: bound(used.Input), Output: bound(used.Output), Cached: bound(used.Cached),
		})
	}
	return bounded
}

// TokenStop says why a limit on tokens has stopped a sandbox. It is empty if none has. The values are stored.
type TokenStop string

// The reasons.
const (
	LimitReached TokenStop = "limit_reached"
	Uncountable  TokenStop = "uncountable"
)

// StoppedFor returns the ending of a command that stop has ended. How the command took that says nothing of its success.
func (e Ending) StoppedFor(stop TokenStop) Ending {
	if stop != "" {
		e.TokenStop = stop
		e.Code = int(fault.Refused)
	}
	return e
}
