package top

import (
	"errors"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/alert"
)

// A notice is a piece of news, which stays until the user clears it or newer ones push it out.
type notice struct {
	at    time.Time
	text  string
	style style
}

// mostNotices is how many a tall terminal shows.
const mostNotices = 4

// news turns changes of runs into notices.
type news struct {
	// sights has the last word of its node on each run that is out, by id.
	sights  map[string]alert.Sight
	notices []notice
}

func (n *news) add(each notice) {
	n.notices = append(n.notices, each)
	n.notices = n.notices[max(len(n.notices)-mostNotices, 0):]
}

// compare adds a notice for whatever has happened to a run since the last call. A node that
// does not answer says nothing of its runs, so its return repeats no notice.
func (n *news) compare(runs []*ferry.Result, now time.Time) {
	sights := map[string]alert.Sight{}
	for _, r := range runs {
		before, wasOut := n.sights[r.ID]
		sight := before
		if r.NodeError == nil {
			sight = sightOf(r)
		}
		if r.State == ferry.Running {
			sights[r.ID] = sight
		}
		if !wasOut {
			continue
		}
		for _, each := range alert.Between(before, sight) {
			n.add(notice{now, nameOf(r) + " " + each.Text, styleOfAlert(each)})
		}
	}
	n.sights = sights
}

func sightOf(r *ferry.Result) alert.Sight {
	sight := alert.Sight{Blocked: r.Blocked, Unblock: r.Unblock, Ended: r.Finished, ExitCode: r.ExitCode}
	if r.Activity != nil {
		sight.Activity = string(*r.Activity)
	}
	return sight
}

func styleOfAlert(each alert.Alert) style {
	switch each.Kind {
	case alert.Waiting:
		return bold
	case alert.Blocked:
		return red
	}
	return plain
}

// errorLines has an error's message and its hint, whole.
func errorLines(err error, width int) []line {
	lines := red.wrapped(err.Error(), width)
	if known, ok := errors.AsType[*ferry.Error](err); ok && known.Hint != "" {
		lines = append(lines, plain.wrapped("hint: "+known.Hint, width)...)
	}
	return lines
}
