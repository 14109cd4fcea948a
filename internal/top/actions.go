package top

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/display"
	"github.com/ferry/ferry/internal/egress"
)

// An outcome is what came of an action on a run: a text, or an error.
type outcome struct {
	run  string
	text string
	err  error
}

// A question asks for consent to an action. It keeps the run and the choices that it was opened with, whatever the nodes say later.
type question struct {
	run *ferry.Result
	// verb names the action, and doing says that it is under way.
	verb, doing string
	// text asks, and detail says what follows from a yes.
	text, detail string
	// choices are the rules to pick one from, if any.
	choices []string
	chosen  int
	// do runs off the view's loop, and says what it has done.
	do func(choice string) (string, error)
}

func (m *model) answer(key string) tea.Cmd {
	q := m.question
	switch key {
	case "up", "k":
		q.chosen = max(q.chosen-1, 0)
	case "down", "j":
		q.chosen = max(min(q.chosen+1, len(q.choices)-1), 0)
	case "n", "esc", "q", "ctrl+c":
		m.question = nil
	case "y":
		if !m.questionFits() {
			return nil
		}
		m.question = nil
		m.busy[q.run.ID] = q.doing
		return func() tea.Msg {
			text, err := q.do(q.choice())
			return outcome{q.run.ID, text, err}
		}
	}
	return nil
}

func (q *question) choice() string {
	if len(q.choices) == 0 {
		return ""
	}
	return q.choices[q.chosen]
}

// rulesFor returns the rules that would open a run's blocked hosts. They come from its node, so none may open more than one host.
func rulesFor(r *ferry.Result) []string {
	return slices.DeleteFunc(slices.Clone(r.Unblock), func(rule string) bool { return !egress.OpensOneHost(rule) })
}

func (m *model) askToAllow(r *ferry.Result) tea.Cmd {
	m.question = &question{
		run: r, verb: "allow", doing: "allowing",
		text:    "Let " + titleOf(r) + " reach a host that it asked for?",
		choices: rulesFor(r),
		do: func(rule string) (string, error) {
			_, err := m.library.Allow(m.ctx, r.ID, rule)
			return fmt.Sprintf("%s may now reach %s.", nameOf(r), rule), err
		},
	}
	return nil
}

func (m *model) askToApply(r *ferry.Result) tea.Cmd {
	m.question = &question{
		run: r, verb: "apply", doing: "applying",
		text:   "Apply " + titleOf(r) + "?",
		detail: "Its edits land in " + r.Dir + ". `ferry undo " + r.ID + "` takes them back.",
		do: func(string) (string, error) {
			after, err := m.library.Apply(m.ctx, r.ID, ferry.ApplyOptions{})
			if err != nil {
				return "", err
			}
			return describeLanding(after), nil
		},
	}
	return nil
}

func describeLanding(r *ferry.Result) string {
	text := fmt.Sprintf("%s landed %s.", nameOf(r), display.Count(len(r.Applied), "change"))
	if len(r.Merged) > 0 {
		text += fmt.Sprintf(" It merged %s with your edits.", display.Count(len(r.Merged), "file"))
	}
	if len(r.LeftOut) > 0 {
		text += fmt.Sprintf(" It left out %s, such as %s; `ferry show %s` says why.",
			display.Count(len(r.LeftOut), "path"), r.LeftOut[0].Path, r.ID)
	}
	return text
}

func (m *model) askToStop(r *ferry.Result) tea.Cmd {
	what := "Its command ends"
	if r.Session != "" {
		what = "The session and all its commands end"
	}
	m.question = &question{
		run: r, verb: "stop", doing: "stopping",
		text:   "Stop " + titleOf(r) + "?",
		detail: what + ", and its edits so far come home. top does not land them.",
		do: func(string) (string, error) {
			after, err := m.library.Stop(m.ctx, r.ID)
			if err != nil {
				return "", err
			}
			return fmt.Sprintf("Stopped %s, with %s.", nameOf(r), display.Count(len(after.Changes), "change")), nil
		},
	}
	return nil
}

func (m *model) askToDrop(r *ferry.Result) tea.Cmd {
	loss := []string{"No file of yours changes."}
	switch r.State {
	case ferry.Landed:
		loss = append(loss, "Its landing can then not be undone.")
	case ferry.Running, ferry.Held, ferry.Undone:
		loss = append(loss, "Its edits that have not landed are lost for good.")
	}
	m.question = &question{
		run: r, verb: "drop", doing: "dropping",
		text:   "Drop " + titleOf(r) + "?",
		detail: strings.Join(loss, " "),
		do: func(string) (string, error) {
			_, err := m.library.Drop(m.ctx, r.ID, ferry.DropOptions{})
			return "Dropped " + titleOf(r) + ".", err
		},
	}
	return nil
}
