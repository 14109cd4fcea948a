package ferry

import "github.com/ferry/ferry/internal/protocol"

// Activity says what a live run's command is doing.
type Activity string

// The activities.
const (
	Working = Activity(protocol.Working) // it is at work
	Waiting = Activity(protocol.Waiting) // it waits for an answer from you
	Idle    = Activity(protocol.Idle)    // it does nothing
)

// Usage counts the tokens that a run has used.
type Usage struct {
	// Input counts the tokens that were sent to all models.
	Input int64 `json:"input"`
	// Output counts the tokens that all models wrote.
	Output int64 `json:"output"`
	// Cached counts the tokens that all models read from their caches.
	Cached int64 `json:"cached"`
	// Models has the same counts for each model.
	Models []ModelUsage `json:"models"`
}

// ModelUsage counts the tokens of one model.
type ModelUsage struct {
	// Model is the model's name.
	Model string `json:"model"`
	// Input counts the tokens that were sent to it.
	Input int64 `json:"input"`
	// Output counts the tokens that it wrote.
	Output int64 `json:"output"`
	// Cached counts the tokens that it read from its cache.
	Cached int64 `json:"cached"`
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
	described := &Usage{Models: []ModelUsage{}}
	for _, model := range usage.Models {
		described.Input += model.Input
		described.Output += model.Output
		described.Cached += model.Cached
		described.Models = append(described.Models, ModelUsage(model))
	}
	return described
}
