package alert

import "time"

// A Notification is an Alert as the user's notify_command gets it.
type Notification struct {
	// Event says what has happened.
	Event Kind `json:"event"`
	// Message says so in one line for people. It holds no control character.
	Message string `json:"message"`
	// ID identifies the run or session to ferry's commands.
	ID string `json:"id"`
	// Name is that of the session, or the one that --name gave the run.
	Name string `json:"name"`
	// Dir is the root of the run's checkout.
	Dir string `json:"dir"`
	// Node is where the run takes place.
	Node string `json:"node"`
	// Blocked lists the hosts that this event is about. The command chose them.
	Blocked []string `json:"blocked"`
	// Unblock lists the rules that would allow them.
	Unblock []string `json:"unblock"`
	// ExitCode is the command's, or nil if it has none.
	ExitCode *int `json:"exit_code"`
	// Time is when ferry noticed the event.
	Time time.Time `json:"time"`
}
