package protocol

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

// Usage counts the tokens that a run has used.
type Usage struct{ Models []ModelUsage }

// ModelUsage counts the tokens of one model.
type ModelUsage struct {
	Model                 string
	Input, Output, Cached int64
}
