package top

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/egress"
)

// foot is the bottom of the view: a question, or else the notices, the last outcome and the keys.
func (m *model) foot() (lines []line) {
	switch {
	case m.question != nil && m.questionFits():
		return m.questionLines()
	case m.question != nil:
		return []line{bold.of("Too small to ask."), hints(m.width, hint{"n", "cancel"})}
	case m.helping:
		return []line{hints(m.width, hint{"any key", "back"})}
	}
	notices := m.news.notices
	for _, each := range notices[max(len(notices)-m.height/12, 0):] {
		lines = append(lines, faint.of(each.at.Format("15:04 "))+each.style.of(each.text))
	}
	if m.outcome.err != nil {
		lines = append(lines, errorLines(m.outcome.err, m.width)...)
	} else if m.outcome.text != "" {
		lines = append(lines, bold.wrapped(m.outcome.text, m.width)...)
	}
	if len(lines) > 0 && m.height >= 12 {
		lines = slices.Insert(lines, 0, m.rule())
	}
	return append(lines, m.helpLine())
}

func (m *model) rule() line { return spread("", "", "─", m.width) }

// questionFits reports whether the user can read all that a yes would consent to.
func (m *model) questionFits() bool { return len(m.questionLines()) <= m.height }

func (m *model) questionLines() []line {
	const mostChoices = 5
	q := m.question
	lines := append([]line{m.rule()}, bold.wrapped(q.text, m.width)...)
	keys := []hint{{"y", q.verb}, {"n", "cancel"}}
	detail := q.detail
	if len(q.choices) > 0 {
		// The list may cut a rule short, so the chosen one follows whole.
		detail = "This does: ferry allow " + q.run.ID + " " + q.choice()
	}
	var caution []line
	if target, err := egress.ParseTarget(q.choice(), 0); err == nil && target.Host == egress.HomeHost {
		caution = red.wrapped("That is a port on your own machine.", m.width)
	}
	if len(q.choices) > 1 {
		keys = append(keys, hint{"↑↓", fmt.Sprintf("choose (%d of %d)", q.chosen+1, len(q.choices))})
	}
	from, to := around(q.chosen, mostChoices, len(q.choices))
	for i := from; i < to; i++ {
		if i == q.chosen {
			lines = append(lines, reversed.of("› "+q.choices[i]+" "))
		} else {
			lines = append(lines, plain.of("  "+q.choices[i]))
		}
	}
	return slices.Concat(lines, plain.wrapped(detail, m.width), caution, []line{hints(m.width, keys...)})
}

// A hint is a key, and what it does.
type hint struct{ key, word string }

// hints leaves out those before the last two that do not fit, the later ones first.
func hints(width int, list ...hint) line {
	var parts []line
	for _, each := range list {
		parts = append(parts, bold.of(each.key)+faint.of(" "+each.word))
	}
	for len(parts) > 3 && joined(parts, "  ").width() > width {
		parts = slices.Delete(parts, len(parts)-3, len(parts)-2)
	}
	return joined(parts, "  ")
}

// helpLine has the keys that suit the selected run.
func (m *model) helpLine() line {
	var list []hint
	if r := m.board.current(); r != nil {
		for _, each := range actions() {
			if each.refusal(r) == "" {
				list = append(list, hint{each.key, each.word})
			}
		}
		if m.pane.wantsDiff {
			list = append(list, hint{"d", "screen"}, hint{"space/b", "scroll"})
		} else {
			list = append(list, hint{"d", "diff"})
		}
		list = append(list, hint{"↑↓", "select"}, hint{"tab", "next in need"}, hint{"z", "zoom"})
	}
	return hints(m.width, append(list, hint{"?", "help"}, hint{"q", "quit"})...)
}

func help() []line {
	list := []hint{{"↑ ↓, k j", "select a run; g and G select the first and the last"}, {"tab", "select the next run that needs you"}, {}}
	for _, each := range actions() {
		list = append(list, hint{each.key, each.help})
	}
	list = append(list, hint{},
		hint{"d", "show the diff, or the screen again"},
		hint{"space, b", "scroll it down and up, as PgDn and PgUp do"},
		hint{"r", "read it again"},
		hint{"z", "give it the whole terminal"},
		hint{},
		hint{"A", "list all runs, or only the live, held and recent ones"},
		hint{"esc", "clear the notices"},
		hint{"q", "quit; the runs go on"},
	)
	lines := []line{""}
	for _, each := range list {
		lines = append(lines, bold.of(fmt.Sprintf("  %-10s", each.key))+plain.of(each.word))
	}
	return lines
}
