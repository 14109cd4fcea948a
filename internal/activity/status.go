package activity

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ferry/ferry/internal/protocol"
)

// StatusReply is how a terminal tells a program which has asked that it takes status reports.
const StatusReply = "\x1b]7501;?\x1b\\"

// mostRecords bounds a program's status records.
const mostRecords = 64

// statusRecords has what a program has reported by the Program Status Protocol, OSC 7501. The record
// without an id is about the program itself, and others are about its parts. An id is a path.
type statusRecords map[string]protocol.Activity

// take applies a report such as "state=blocked:kind=permission".
func (r statusRecords) take(report string) {
	var id, state string
	for pair := range strings.SplitSeq(report, ":") {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "id":
			id = value
		case "state":
			state = value
		}
	}
	if _, known := r[id]; !known && id != "" && state != "clear" && len(r) >= mostRecords {
		return
	}
	switch state {
	case "working":
		r[id] = protocol.Working
	case "blocked":
		r[id] = protocol.Waiting
	case "idle", "done", "error":
		r[id] = protocol.Idle
	case "clear":
		maps.DeleteFunc(r, func(other string, _ protocol.Activity) bool { return id == "" || strings.HasPrefix(other+"/", id+"/") })
	}
}

// activity returns the most urgent of the records, or "" if there is none.
func (r statusRecords) activity() protocol.Activity {
	reported := slices.Collect(maps.Values(r))
	for _, activity := range []protocol.Activity{protocol.Waiting, protocol.Working, protocol.Idle} {
		if slices.Contains(reported, activity) {
			return activity
		}
	}
	return ""
}

// meaningOf knows the titles of claude, codex and gemini by their first symbols.
func meaningOf(title string) Title {
	first, _ := utf8.DecodeRuneInString(title)
	isBraille := first > '\u2800' && first <= '\u28ff'
	switch {
	case first == '✋', strings.HasPrefix(title, "[ ! ] Action Required"), strings.HasPrefix(title, "[ . ] Action Required"):
		return AskingTitle
	case isBraille, strings.ContainsRune("◐◑◒◓✦⏲", first):
		return SpinningTitle
	case first == '✳', first == '◇':
		return RestingTitle
	}
	return PlainTitle
}
