// Package alert says when a run needs its user. It compares two looks at the run, and does no I/O.
package alert

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Sight is what one look at a run has shown. The zero value is a run that has just started.
type Sight struct {
	// Activity is "working", "waiting", "idle", or "" if that is not known.
	Activity string
	// Blocked lists the hosts that were refused, and Unblock the rules that would allow them.
	Blocked, Unblock []string
	Ended            bool
	// ExitCode is nil if the run has none.
	ExitCode *int
}

// Kind says what has happened to a run.
type Kind string

// The kinds of Alert.
const (
	Waiting Kind = "waiting" // the run has asked a question, and waits for the answer
	Idle    Kind = "idle"    // the run was working, and has stopped without ending
	Blocked Kind = "blocked" // the proxy has refused a host or port that was not listed as blocked
	Ended   Kind = "ended"   // the run's command has ended, or the session is over
)

// An Alert is one piece of news.
type Alert struct {
	Kind Kind
	// Text follows the run's name in a sentence. It, Hosts and Unblock hold only printable ASCII.
	Text string
	// Hosts are those that are newly blocked, and Unblock the rules that would allow them.
	Hosts, Unblock []string
}

// Between returns what has happened from one look at a run to the next. What has stayed the same is never news.
func Between(before, now Sight) (alerts []Alert) {
	if before.Ended {
		return nil
	}
	hosts, rules := added(before.Blocked, now.Blocked), added(before.Unblock, now.Unblock)
	named := hosts
	if len(hosts) == 0 {
		named = rules // another port or address of a host that is on the list
	}
	if len(named) > 0 {
		text := "was blocked from " + named[0]
		if len(named) > 1 {
			text += fmt.Sprintf(" and %d more", len(named)-1)
		}
		alerts = append(alerts, Alert{Kind: Blocked, Text: text, Hosts: hosts, Unblock: rules})
	}
	switch {
	case now.Ended && now.ExitCode != nil:
		alerts = append(alerts, Alert{Kind: Ended, Text: fmt.Sprint("ended with exit code ", *now.ExitCode)})
	case now.Ended:
		alerts = append(alerts, Alert{Kind: Ended, Text: "has ended"})
	case now.Activity == "waiting" && before.Activity != "waiting":
		alerts = append(alerts, Alert{Kind: Waiting, Text: "is waiting for you"})
	case now.Activity == "idle" && before.Activity == "working":
		alerts = append(alerts, Alert{Kind: Idle, Text: "has stopped working, and is idle"})
	}
	return alerts
}

// added returns what only now has. The texts come from a node, so they are bounded and escaped.
func added(before, now []string) (texts []string) {
	const most, longest = 100, 300
	for _, text := range now[:min(len(now), most)] {
		if !slices.Contains(before, text) {
			texts = append(texts, strings.Trim(strconv.QuoteToASCII(text[:min(len(text), longest)]), `"`))
		}
	}
	return texts
}
