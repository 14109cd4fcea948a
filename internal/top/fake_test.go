package top

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/ferry/ferry"
)

// A fake is a library that notes what it is asked to do.
type fake struct {
	calls    []string
	screen   []string
	diff     string
	commands []ferry.Job
	// shown is the answer to Show, and err that to every action.
	shown *ferry.Result
	err   error
}

func (f *fake) note(words ...string) (*ferry.Result, error) {
	f.calls = append(f.calls, strings.Join(words, " "))
	return &ferry.Result{ID: words[1]}, f.err
}

func (f *fake) Monitor(context.Context, time.Duration, func([]*ferry.Result)) error { return nil }

func (f *fake) Screen(_ context.Context, _ string, show func([]string)) error {
	show(f.screen)
	return nil
}

func (f *fake) Show(context.Context, string) (*ferry.Result, error) { return f.shown, nil }

func (f *fake) patch(_ context.Context, _ string, out io.Writer) ([]string, error) {
	_, err := io.WriteString(out, f.diff)
	return []string{"a remark"}, err
}

func (f *fake) jobs(context.Context, string) ([]ferry.Job, error) {
	return slices.Clone(f.commands), nil
}

func (f *fake) Allow(_ context.Context, run string, rules ...string) (*ferry.Result, error) {
	return f.note("allow", run, strings.Join(rules, " "))
}

func (f *fake) Apply(_ context.Context, run string, _ ferry.ApplyOptions) (*ferry.Result, error) {
	return f.note("apply", run)
}

func (f *fake) Stop(_ context.Context, run string) (*ferry.Result, error) { return f.note("stop", run) }

func (f *fake) Drop(_ context.Context, run string, _ ferry.DropOptions) (*ferry.Result, error) {
	return f.note("drop", run)
}

// A desk drives a model as Bubble Tea would, but does the work off the loop only when told to.
type desk struct {
	*testing.T
	*fake
	model   *model
	pending []tea.Cmd
	hasQuit bool
}

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func newDesk(t *testing.T, runs ...*ferry.Result) *desk {
	t.Parallel()
	d := &desk{T: t, fake: &fake{}}
	d.model = newModel(t.Context(), d.fake, Options{})
	d.model.send = d.deliver
	d.model.now = func() time.Time { return noon }
	d.model.board.since = noon.Add(-recent)
	d.deliver(tea.WindowSizeMsg{Width: 80, Height: 24})
	d.deliver(runsMsg(runs))
	d.deliver(settledMsg{})
	return d
}

func (d *desk) deliver(msg tea.Msg) {
	switch msg := msg.(type) {
	case nil:
	case tea.QuitMsg:
		d.hasQuit = true
	case tea.BatchMsg:
		d.pending = append(d.pending, msg...)
	default:
		if _, cmd := d.model.Update(msg); cmd != nil {
			d.pending = append(d.pending, cmd)
		}
	}
}

// work does all that waits to be done off the loop.
func (d *desk) work() {
	for len(d.pending) > 0 {
		cmd := d.pending[0]
		d.pending = d.pending[1:]
		d.deliver(cmd())
	}
}

func (d *desk) press(keys ...string) {
	for _, key := range keys {
		d.deliver(tea.KeyPressMsg{Text: key})
	}
}

func (d *desk) text() string { return ansi.Strip(d.model.View().Content) }

func (d *desk) shows(texts ...string) {
	d.Helper()
	for _, text := range texts {
		if !strings.Contains(d.text(), text) {
			d.Errorf("the view lacks %q:\n%s", text, d.text())
		}
	}
}

func (d *desk) hides(text string) {
	d.Helper()
	if strings.Contains(d.text(), text) {
		d.Errorf("the view has %q:\n%s", text, d.text())
	}
}

// did wants exactly these calls since the last time.
func (d *desk) did(calls ...string) {
	d.Helper()
	d.work()
	if got, want := strings.Join(d.calls, "; "), strings.Join(calls, "; "); got != want {
		d.Errorf("the library was asked for %q, and not for %q", got, want)
	}
	d.calls = nil
}

// live returns a run that is out, whose id is "id-" and its name.
func live(name string, activity ferry.Activity, blockedHosts ...string) *ferry.Result {
	r := &ferry.Result{
		ID: "id-" + name, Name: name, State: ferry.Running, Terminal: true, Node: "local", Dir: "/src/shop",
		Command: []string{"claude"}, StartedAt: noon.Add(-5 * time.Minute), Blocked: blockedHosts, Unblock: blockedHosts,
	}
	if activity != "" {
		r.Activity = &activity
	}
	return r
}

func ended(name string, state ferry.State, ago time.Duration) *ferry.Result {
	r := live(name, "")
	r.State = state
	r.Finished = true
	r.ExitCode = new(0)
	r.EndedAt = new(noon.Add(-ago))
	return r
}

func onDeadNode(name string) *ferry.Result {
	r := live(name, "")
	r.NodeError = &ferry.Error{Message: "far cannot say how the run is doing", Hint: "check the node"}
	return r
}
