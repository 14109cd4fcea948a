package ferry

import "github.com/ferry/ferry/internal/protocol"

// Activity says what a live run's command is doing.
type Activity string

// The activities.
const (
	Working = Activity(protocol.Working) // a model, a tool or a command is at work
	Waiting = Activity(protocol.Waiting) // it needs you, for a permission or an answer
	Idle    = Activity(protocol.Idle)    // its turn is over, or a session has no command
)

// Usage counts the tokens that a run has used, as the models' answers report them. No token is in two of Input, Output and Cached.
type Usage struct {
	// Input counts the tokens that the models read and did not find in a cache, with those that they wrote to one.
	Input int64 `json:"input"`
	// Output counts the tokens that the models wrote, with their reasoning.
	Output int64 `json:"output"`
	// Cached counts the tokens that the models read from their caches.
	Cached int64 `json:"cached"`
	// Total is the sum of those three, which --max-tokens limits.
	Total int64 `json:"total"`
	// Partial says that the true figures may be higher, because some traffic could not be read or was cut short.
	Partial bool `json:"partial"`
	// Models has the same counts for each model.
	Models []ModelUsage `json:"models"`
}

// ModelUsage counts the tokens of one model.
type ModelUsage struct {
	// Model is the model's name.
	Model string `json:"model"`
	// Input counts the tokens that it read and did not find in its cache.
	Input int64 `json:"input"`
	// Output counts the tokens that it wrote.
	Output int64 `json:"output"`
	// Cached counts the tokens that it read from its cache.
	Cached int64 `json:"cached"`
}

// TokenStop says why --max-tokens stopped a run.
type TokenStop string

// The kinds of TokenStop.
const (
	LimitReached = TokenStop(protocol.LimitReached) // the run had used that many tokens
	Uncountable  = TokenStop(protocol.Uncountable)  // ferry could not count the tokens of some requests
)

func describeTokenStop(stop protocol.TokenStop) *TokenStop {
	switch stop {
	case "":
		return nil
	case protocol.LimitReached:
		return new(LimitReached)
	}
	return new(Uncountable)
}

func describeActivity(activity protocol.Activity) *Activity {
	if activity == "" {
		return nil
	}
	return new(Activity(activity))
}

func describeUsage(usage *protocol.Usage) *Usage {
	if usage == nil {
		return nil
	}
	described := &Usage{Partial: usage.Partial}
	for _, model := range usage.Models {
		described.Input += model.Input
		described.Output += model.Output
		described.Cached += model.Cached
		described.Total += model.Total()
		described.Models = append(described.Models, ModelUsage(model))
	}
	return described
}
