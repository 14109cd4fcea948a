// Package activity tells whether a command works, waits for the user, or is idle.
//
// A [Terminal] follows a command's pty, and gives its [Signs]. [Decide] judges those together with where the
// conversation with the model stands, and does nothing else. Where the signs could mean two things, it says nothing.
package activity

import (
	"slices"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/usage"
)

// Signs are what a command shows of itself at one moment.
type Signs struct {
	// HasTerminal is false for a command on pipes, which shows nothing else.
	HasTerminal bool
	// Reported is what the program says of itself, by the Program Status Protocol.
	Reported protocol.Activity
	Title    Title
	// HasSpun says that the title has been a spinner. Some agents can be set to keep theirs at rest.
	HasSpun bool
	// RestsAtCall says that the title came to rest while the model's last step was a tool call. Key is the user's reply to that.
	RestsAtCall bool
	Key         Key
	// Notified says that the program has rung the bell or sent a notification, and that nothing has come of it yet.
	Notified bool
	// Busy says that the program is painting faster than a prompt blinks, or has just printed a line.
	Busy bool
	// Stalled says that a program which animates its screen has not done so since the model's last step, with no key pressed.
	Stalled bool
	// ReadsKeys says that the terminal is in raw mode, as for a prompt that takes each key.
	ReadsKeys bool
	// Line is the one that the cursor is in, unless ReadsKeys is set.
	Line Line
}

// Title is what an agent means by its window's title.
type Title int

// The kinds of Title.
const (
	PlainTitle    Title = iota // it means nothing
	SpinningTitle              // the agent is at work
	RestingTitle               // it is not, which claude shows both at its prompt and at a question
	AskingTitle                // it needs the user
)

// Key is one that may close a dialog.
type Key int

// The kinds of Key.
const (
	NoKey Key = iota
	ConfirmKey
	CancelKey
)

// Line is a kind of unfinished line.
type Line int

// The kinds of Line.
const (
	EmptyLine    Line = iota
	BegunLine         // it has some text
	QuestionLine      // it asks something, or a password is being read
)

// A Verdict is about one command.
type Verdict struct {
	Activity protocol.Activity
	// OfAgent says that it rests on what an agent says or does, and not merely on a command being at work.
	OfAgent bool
}

// Decide goes by what a program says of itself, then by its title, and last by its model traffic and its output.
func Decide(signs Signs, turn usage.Turn) Verdict {
	switch {
	case !signs.HasTerminal:
		return Verdict{protocol.Working, turn.InFlight > 0} // it has nobody to wait for
	case signs.Reported != "":
		return Verdict{signs.Reported, true}
	case signs.Title == RestingTitle && !signs.HasSpun && turn.Step != usage.NoStep:
	case signs.Title != PlainTitle:
		return Verdict{byTitle(signs), true}
	}
	return Verdict{byBehaviour(signs, turn), false}
}

func byTitle(signs Signs) protocol.Activity {
	switch {
	case signs.Title == SpinningTitle:
		return protocol.Working
	case signs.Title == AskingTitle:
		return protocol.Waiting
	case !signs.RestsAtCall, signs.Key == CancelKey:
		return protocol.Idle
	case signs.Key == ConfirmKey:
		return "" // the user has said no, or has been asked a further question
	}
	return protocol.Waiting
}

func byBehaviour(signs Signs, turn usage.Turn) protocol.Activity {
	isAgent := turn.Step != usage.NoStep
	hasPrompt := signs.ReadsKeys || signs.Line != EmptyLine
	switch {
	case turn.InFlight > 0:
		return protocol.Working
	case signs.Line == QuestionLine:
		return protocol.Waiting
	case signs.Busy && (isAgent || !signs.ReadsKeys):
		return protocol.Working
	case turn.Step == usage.Answered && (hasPrompt || signs.Notified):
		return protocol.Idle
	case signs.Notified, turn.Step == usage.CalledTool && signs.ReadsKeys && signs.Stalled:
		return protocol.Waiting
	case turn.Step == usage.CalledTool && !hasPrompt:
		return protocol.Working
	}
	return ""
}

// Combine says what a session is doing, from the verdicts on its commands. A command that waits comes first. Then the
// agents speak for the session, so that a server or a shell beside them does not hide that their work is done.
func Combine(verdicts []Verdict) protocol.Activity {
	if len(verdicts) == 0 {
		return protocol.Idle
	}
	has := func(activity protocol.Activity) bool {
		return slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Activity == activity })
	}
	if has(protocol.Waiting) {
		return protocol.Waiting
	}
	if slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.OfAgent }) {
		verdicts = slices.DeleteFunc(slices.Clone(verdicts), func(v Verdict) bool { return !v.OfAgent })
	}
	switch {
	case has(protocol.Working):
		return protocol.Working
	case has(""):
		return ""
	}
	return protocol.Idle
}
