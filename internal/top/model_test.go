package top

import (
	"fmt"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/ferry/ferry"
)

func (d *desk) lists(want string) {
	d.Helper()
	var names []string
	for _, r := range d.model.board.rows {
		names = append(names, r.Name)
	}
	if got := strings.Join(names, " "); got != want {
		d.Errorf("the list is %q, and not %q", got, want)
	}
}

func TestRunsThatNeedTheUserComeFirst(t *testing.T) {
	d := newDesk(t,
		ended("old", ferry.Landed, 2*time.Hour), ended("landed", ferry.Landed, time.Minute), ended("held", ferry.Held, 99*time.Hour),
		onDeadNode("dead"), live("unknown", ""), live("busy", ferry.Working), ended("unfetched", ferry.Running, 0),
		live("idle", ferry.Idle), live("blocked", ferry.Working, "a.test"), live("asks", ferry.Waiting))
	d.lists("asks blocked idle unfetched busy unknown dead held landed")
	d.shows("›!asks", "1 waiting · 1 blocked")
	d.press("A")
	d.lists("asks blocked idle unfetched busy unknown dead held landed old")
	d.press("tab", "tab", "tab")
	d.shows("› unfetched")
	d.press("tab")
	d.shows("›!asks")
}

func TestAKeyActsOnTheSelectedRunWhateverTheOrder(t *testing.T) {
	d := newDesk(t, live("a", ferry.Working), live("b", ferry.Working))
	d.deliver(runsMsg{live("a", ferry.Working), live("b", ferry.Waiting)})
	d.lists("b a")
	d.press("x")
	d.shows("Stop a (id-a)?")
	// The question outlasts even its run, and does not pass to the one that is selected next.
	d.deliver(runsMsg{live("b", ferry.Waiting)})
	d.press("y")
	d.did("stop id-a")
}

func TestOnlyAYesConsents(t *testing.T) {
	for key, run := range map[string]*ferry.Result{
		"x": live("stop", ""), "X": ended("drop", ferry.Held, 0), "p": ended("apply", ferry.Held, 0), "a": live("allow", "", "a.test"),
	} {
		t.Run(run.Name, func(t *testing.T) {
			d := newDesk(t, run)
			d.press(key, key, "enter", "space")
			d.deliver(tea.PasteMsg{Content: "y"})
			d.shows(titleOf(run))
			d.press("n", "y")
			d.did()
			d.deliver(tea.WindowSizeMsg{Width: 20, Height: 3})
			d.press(key, "y")
			d.shows("Too small to ask")
			d.did()
			d.deliver(tea.WindowSizeMsg{Width: 80, Height: 24})
			d.press("y")
			d.did(strings.Join(append([]string{run.Name, run.ID}, run.Unblock...), " "))
		})
	}
}

func TestAllowGrantsTheRuleThatItShows(t *testing.T) {
	long := "registry.npmjs.org." + strings.Repeat("a", 60) + "." + strings.Repeat("b", 60) + ".evil.test"
	d := newDesk(t, live("a", "", "first.test", long))
	d.press("a", "down", "down")
	d.deliver(runsMsg{live("a", "", "new.test", "newer.test", "first.test", long)})
	if !strings.Contains(strings.ReplaceAll(d.text(), "\n", ""), long) {
		t.Errorf("the rule is not shown whole:\n%s", d.text())
	}
	d.press("y")
	d.did("allow id-a " + long)
}

func TestAnActionRunsOffTheLoopAndReportsItsErrorWithTheHint(t *testing.T) {
	d := newDesk(t, live("a", ""))
	d.err = &ferry.Error{Message: "far is gone", Hint: "try later"}
	d.press("x", "y", "x")
	d.shows("stopping  ", "Still stopping a.")
	d.press("q")
	d.did("stop id-a")
	d.shows("far is gone", "hint: try later")
	if d.hasQuit {
		t.Error("the view ended before the error could be read")
	}
	d.err = nil
	d.press("x", "y", "q")
	d.did("stop id-a")
	if !d.hasQuit {
		t.Error("the view stayed after its last action")
	}
}

func TestWhatEnterRuns(t *testing.T) {
	piped, session := live("a", ""), live("a", "")
	piped.Terminal = false
	session.Session = "a"
	shell, build, over := ferry.Job{ID: "shell", Terminal: true}, ferry.Job{ID: "build"}, ferry.Job{ID: "over", Code: new(0)}
	for _, c := range []struct {
		name string
		run  *ferry.Result
		jobs []ferry.Job
		want string
	}{
		{"a run with a terminal", live("a", ""), nil, "ferry attach -- id-a"},
		{"a run that Ctrl-C would end", piped, nil, "ferry logs --follow -- id-a"},
		{"a run that an attach would land", ended("a", ferry.Running, 0), nil, ""},
		{"a dead node", onDeadNode("a"), nil, ""},
		{"a session's latest command", session, []ferry.Job{build, shell, over}, "ferry attach -- id-a shell"},
		{"a session's command with no terminal", session, []ferry.Job{shell, build}, "ferry logs --follow -- id-a build"},
		{"an empty session", session, []ferry.Job{over}, ""},
	} {
		m := newModel(t.Context(), &fake{shown: c.run, commands: c.jobs}, Options{Program: "ferry"})
		var got string
		if v, ok := m.attach(live("a", ""))().(visit); ok {
			got = strings.Join(v.Args, " ")
		}
		if got != c.want {
			t.Errorf("for %s it runs %q, and not %q", c.name, got, c.want)
		}
	}
}

func TestAllowOffersOnlySingleHostsAndNamesTheUsersOwnMachine(t *testing.T) {
	d := newDesk(t, live("a", "", "public", "a.test,b.test", "*.test", "10.0.0.0/8", "host.ferry.internal:22"))
	d.press("a")
	d.shows("a port on your own machine")
	d.press("y")
	d.did("allow id-a host.ferry.internal:22")
}

func TestEachEventGivesOneNotice(t *testing.T) {
	d := newDesk(t, live("a", ferry.Working), ended("before", ferry.Held, 0))
	failed := ended("a", ferry.Running, 0)
	failed.ExitCode = new(3)
	fetched := ended("a", ferry.Held, 0)
	fetched.ExitCode = new(3)
	for _, now := range []*ferry.Result{
		live("a", ferry.Waiting), onDeadNode("a"), live("a", ferry.Waiting), live("a", ferry.Working, "a.test"), failed, fetched,
	} {
		d.deliver(runsMsg{now, ended("before", ferry.Held, 0)})
	}
	d.deliver(tea.WindowSizeMsg{Width: 80, Height: 50})
	d.shows("12:00 a is waiting for you\n12:00 a was blocked from a.test\n12:00 a ended with exit code 3\n")
	if n := len(d.model.news.notices); n != 3 {
		t.Errorf("there are %d notices:\n%s", n, d.text())
	}
	d.press("esc")
	d.hides("12:00")
}

func TestThePaneShowsTheEndOfAScreenAndTheStartOfADiff(t *testing.T) {
	d := newDesk(t, live("a", ""), live("b", ""))
	for i := range 100 {
		d.screen = append(d.screen, fmt.Sprint("row ", i), "", "")
		d.diff += fmt.Sprintf("+line %d.\n", i)
	}
	d.work()
	d.shows("row 98\n\nrow 99")
	d.press("d")
	d.work()
	d.shows("a remark\n+line 0.")
	d.press("space")
	d.hides("+line 0.")
	d.press("down")
	d.deliver(paneMsg{reading: d.model.pane.reading - 1, patch: "+of the run before\n"})
	d.hides("of the run before")
	d.diff = strings.Repeat("+line\n", longestPatch)
	d.work()
	d.shows("only the start of the diff", "ferry diff id-b", "+line")
}

func TestAViewAtRestAsksForNothing(t *testing.T) {
	d := newDesk(t, live("a", ""))
	for _, key := range []string{"", "d"} {
		d.press(key)
		d.work()
		before := d.text()
		d.model.now = func() time.Time { return noon.Add(30 * time.Second) }
		d.deliver(runsMsg{live("a", "")})
		if len(d.pending) > 0 || d.text() != before {
			t.Errorf("%d things are to be done, and the view is:\n%s", len(d.pending), d.text())
		}
		d.model.now = func() time.Time { return noon }
	}
}
