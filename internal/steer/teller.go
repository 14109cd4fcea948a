package steer

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"time"

	"github.com/ferry/ferry/internal/alert"
	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/glance"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// glanceEvery is how often a companion asks how its run is doing.
const glanceEvery = time.Second

// A teller tells the user of one run's events, each once, even if another companion has gone before it.
type teller struct {
	// ctx ends a notify_command that is under way.
	ctx  context.Context
	call *call.Call
	run  *runs.Run
	// told is the last look at the run.
	told alert.Sight
}

// toldSight is an alert.Sight as it is stored.
type toldSight struct {
	Activity         string
	Blocked, Unblock []string
}

func newTeller(ctx context.Context, c *call.Call, run *runs.Run) *teller {
	t := &teller{ctx: ctx, call: c, run: run}
	told, _ := state.Load[toldSight](t.toldFile()) // without it, all is news
	t.told = alert.Sight{Activity: told.Activity, Blocked: told.Blocked, Unblock: told.Unblock}
	return t
}

func (t *teller) toldFile() string { return filepath.Join(t.run.Path(follow.AlertsDir), "told") }

func (t *teller) isWanted() bool { return state.Exists(t.run.Path(follow.AlertsDir)) }

// watch tells of all but the run's end, until ctx ends. It asks the node nothing while no news is wanted.
func (t *teller) watch(ctx context.Context) {
	// A command may end between the question and the answer, so both moments count.
	wasOperated := false
	list := func() []*runs.Run {
		if !t.isWanted() {
			return nil
		}
		wasOperated = follow.IsOperated(t.run)
		return []*runs.Run{t.run}
	}
	var seen *protocol.Glance
	glance.Monitor(ctx, t.call, glance.Options{Every: glanceEvery, List: list, NoChanges: true}, func(list []glance.Seen) {
		// Each round begins with the last answer again.
		if len(list) == 0 || list[0].Glance == nil || list[0].Glance == seen || list[0].Glance.Ended {
			return
		}
		seen = list[0].Glance
		network := seen.Reports.Network
		activity := activityToNote(protocol.Activity(t.told.Activity), seen.Activity, wasOperated || follow.IsOperated(t.run))
		t.see(alert.Sight{Activity: string(activity), Blocked: network.Blocked, Unblock: network.Rules})
	})
}

// activityToNote decides which work counts as done when a run is next idle. Work that a user
// waits for does not, and work that has been out of sight for a moment still does.
func activityToNote(noted, seen protocol.Activity, isOperated bool) protocol.Activity {
	switch {
	case seen == protocol.Working && isOperated && noted != protocol.Working:
		return ""
	case seen == "" && noted == protocol.Working:
		return noted
	}
	return seen
}

// tellEnd also tells of hosts that were blocked in the run's last moments. ending is nil if the node has not said how it ended.
func (t *teller) tellEnd(ending *protocol.Ending) {
	run := reread(t.call, t.run)
	if run == nil || !t.isWanted() {
		return
	}
	last := glance.Once(t.ctx, t.call, []*runs.Run{run})[0].Current()
	if ending == nil && last.Collected {
		ending = &last.Ending
	}
	network := last.Reports.Network
	t.see(alert.Sight{Blocked: network.Blocked, Unblock: network.Rules, Ended: true, ExitCode: exitCode(run, ending)})
}

// exitCode is nil where no command has ended by itself or by its timeout.
func exitCode(run *runs.Run, ending *protocol.Ending) *int {
	switch {
	case ending == nil || ending.Lost || ending.SetupFailed || run.IsSession():
		return nil
	case ending.TimedOut:
		return new(protocol.TimeoutCode)
	}
	return new(ending.Code)
}

// see notes a look at the run before it tells the user, so that a companion which is killed repeats nothing.
func (t *teller) see(now alert.Sight) {
	if reflect.DeepEqual(now, t.told) {
		return
	}
	// An attached process gives up the alerts before it lets go, if it has seen the end. So this order misses neither.
	isShown := follow.IsShown(t.run)
	isWanted := t.isWanted()
	alerts := alert.Between(t.told, now)
	t.told = now
	if now.Ended {
		_ = os.RemoveAll(t.run.Path(follow.AlertsDir)) // at worst another companion tells it again
	} else {
		_ = state.Save(t.toldFile(), &toldSight{now.Activity, now.Blocked, now.Unblock}, state.Disposable)
	}
	if isShown || !isWanted {
		return
	}
	for _, news := range alerts {
		notification := t.notification(news)
		if news.Kind == alert.Ended {
			notification.ExitCode = now.ExitCode
		}
		notify(t.ctx, t.call, notification)
	}
}

func (t *teller) notification(news alert.Alert) alert.Notification {
	run := t.run
	title := run.Title()
	if run.Name != "" && !run.IsSession() {
		title = "run " + strconv.Quote(run.Name)
	}
	return alert.Notification{
		Event:   news.Kind,
		Message: title + " " + news.Text,
		ID:      run.ID,
		Name:    run.Name,
		Dir:     run.Dir,
		Node:    run.Node.Name,
		Blocked: append([]string{}, news.Hosts...),
		Unblock: append([]string{}, news.Unblock...),
		Time:    time.Now(),
	}
}
