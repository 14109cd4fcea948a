package top

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/session"
)

// A status is where a run stands, as the view tells it. The order is that of the list: what needs the user most comes first.
type status int

const (
	waiting status = iota
	blocked
	idle
	finished
	working
	running
	unreached
	held
	past
)

// statuses has the word and the style of each status.
var statuses = [...]struct {
	word  string
	style style
}{
	waiting:   {"waiting", urgent},
	blocked:   {"blocked", red},
	idle:      {"idle", magenta},
	finished:  {"finished", cyan},
	working:   {"working", green},
	running:   {"running", plain},
	unreached: {"no answer", red},
	held:      {"held", cyan},
	past:      {"ended", faint},
}

// isLive reports whether a run's command goes on, as far as is known.
func isLive(r *ferry.Result) bool { return r.State == ferry.Running && !r.Finished }

// activityOf is the status of a run apart from its blocked hosts.
func activityOf(r *ferry.Result) status {
	switch {
	case r.State == ferry.Held:
		return held
	case r.State != ferry.Running:
		return past
	case r.NodeError != nil:
		return unreached
	case r.Finished:
		return finished
	case r.Activity == nil:
		return running
	case *r.Activity == ferry.Waiting:
		return waiting
	case *r.Activity == ferry.Idle:
		return idle
	}
	return working
}

func statusOf(r *ferry.Result) status {
	if activity := activityOf(r); activity == waiting || !isLive(r) || len(r.Blocked) == 0 {
		return activity
	}
	return blocked
}

// needsUser reports whether a run waits for something that only the user can give.
func needsUser(r *ferry.Result) bool { return statusOf(r) <= finished }

// stateOf is what the list says of a run's command or result.
func stateOf(r *ferry.Result) (string, style) {
	activity := activityOf(r)
	word, paint := statuses[activity].word, statuses[activity].style
	if activity == past {
		word = string(r.State)
	}
	if r.State == ferry.Failed {
		paint = red
	}
	if r.ExitCode != nil && *r.ExitCode != 0 {
		return fmt.Sprintf("%s (%d)", word, *r.ExitCode), red
	}
	return word, paint
}

// nameOf is short, and need not be unique.
func nameOf(r *ferry.Result) string { return cmp.Or(r.Name, r.ID) }

// titleOf names a run beyond doubt.
func titleOf(r *ferry.Result) string {
	if r.Name == "" {
		return r.ID
	}
	return r.Name + " (" + r.ID + ")"
}

// CommandOf says in a line what a run does, for every list of runs. The text is not escaped.
func CommandOf(r *ferry.Result) string {
	switch {
	case session.IsShell(r.Command):
		return "(a shell on run " + r.From + ")"
	case r.Session == "", r.Name == "" && len(r.Command) > 0: // the second is what a watch of a session has landed
		return strings.Join(r.Command, " ")
	case r.Name == "":
		return "(a pull from session " + r.Session + ")"
	}
	return "(session " + r.Session + ")"
}
