package top

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/display"
)

// A layout shares out the terminal's rows. From the top: the header, the list, the pane's title, facts and content, and the foot.
type layout struct {
	// list counts the runs that are shown, and pane the lines of content.
	list, pane  int
	facts, foot []line
}

// chrome counts the header, the list's head and the pane's title.
const chrome = 3

func (m *model) layOut() layout {
	l := layout{foot: m.foot()}
	room := m.height - chrome - len(l.foot)
	// The list's share does not depend on the foot, so that a notice moves no row.
	l.list = max(min(len(m.board.rows), max((m.height-chrome)*2/5, 3), room+1), 1)
	if m.zoomed {
		l.list = 1
	}
	room = max(room-l.list, 0)
	if r := m.board.current(); r != nil {
		l.facts = m.facts(r)
		l.facts = l.facts[:min(len(l.facts), room)]
	}
	l.pane = room - len(l.facts)
	return l
}

func (m *model) View() tea.View {
	var text strings.Builder
	for i, each := range m.lines() {
		if i > 0 {
			text.WriteByte('\n')
		}
		text.WriteString(string(each.cut(m.width)))
	}
	view := tea.NewView(text.String())
	view.AltScreen = true
	return view
}

// lines returns one for each row of the terminal. Where not all fit, the foot keeps its place.
func (m *model) lines() []line {
	l := m.layOut()
	body := []line{m.header(l)}
	switch {
	case m.helping:
		body = append(body, help()...)
	case !m.loaded:
	case len(m.board.rows) == 0:
		body = append(body, m.emptyState()...)
	default:
		body = slices.Concat(body, m.table(l.list), []line{m.paneTitle(l.pane)}, l.facts, m.paneContent(l.pane))
	}
	room := max(m.height-len(l.foot), 0)
	if room < chrome && len(m.board.rows) > 0 && !m.helping {
		body = m.table(1)[1:]
	}
	body = append(body, make([]line, max(room-len(body), 0))...)
	return append(body[:room], l.foot[:min(len(l.foot), m.height)]...)
}

// header counts the runs in each status, and says which rows are shown if not all are.
func (m *model) header(l layout) line {
	var counts [len(statuses)]int
	for _, r := range m.board.rows {
		counts[statusOf(r)]++
	}
	var parts []line
	for each, n := range counts {
		if n > 0 {
			parts = append(parts, statuses[each].style.of(fmt.Sprint(n, " ", statuses[each].word)))
		}
	}
	var place line
	if len(m.board.rows) > l.list {
		place = faint.of(fmt.Sprintf(" %d/%d", m.board.index()+1, len(m.board.rows)))
	}
	return spread(bold.of("ferry top")+"  "+joined(parts, faint.of(" · ")), place, " ", m.width)
}

// spread puts left and right at the two ends of a row, and fills what is between.
func spread(left, right line, filler string, width int) line {
	left = left.cut(width - right.width())
	return left + faint.of(strings.Repeat(filler, max(width-left.width()-right.width(), 0))) + right
}

func (m *model) emptyState() []line {
	lines := []line{
		"", "  No run is live, held or recent.", "", "  Start one in a checkout, and it appears here:", "",
		bold.of("    ferry run -d -t --name fix -- claude \"fix the flaky test\""),
		bold.of("    ferry run -d -- make test"),
	}
	if n := len(m.board.known) + int(m.scope.unread.Load()); n > 0 {
		lines = append(lines, "", plain.of("  Press A for "+display.Count(n, "older run")+"."))
	}
	return lines
}

func (m *model) paneTitle(height int) line {
	p, r := &m.pane, m.board.current()
	what := "output"
	switch {
	case p.isDiff && isLive(r) && !p.readAt.IsZero():
		what = "diff at " + p.readAt.Format(time.TimeOnly) + " (r reads it again)"
	case p.isDiff:
		what = "diff"
	case r.Terminal:
		what = "screen"
	}
	var place line
	if from, to := p.window(height); to-from < len(p.lines) && height > 0 && (p.isDiff || p.scrolled > 0) {
		place = faint.of(fmt.Sprintf(" %d-%d of %d ──", from+1, to, len(p.lines)))
	}
	return spread(faint.of("── ")+bold.of(nameOf(r))+plain.of(" · "+what+" "), place, "─", m.width)
}

// facts has what the list has no room for.
func (m *model) facts(r *ferry.Result) (lines []line) {
	about := r.ID
	if r.Agent != "" {
		about += " · " + r.Agent
	}
	if u := r.Usage; u != nil {
		about += fmt.Sprintf(" · tokens: %d in, %d out, %d cached", u.Input, u.Output, u.Cached)
		if u.Partial {
			about += ", or more"
		}
	}
	lines = append(lines, faint.of(about))
	if len(r.Blocked) > 0 {
		lines = append(lines, red.of("blocked: "+strings.Join(r.Blocked, ", ")))
	}
	switch {
	case r.NodeError != nil:
		lines = append(lines, errorLines(r.NodeError, m.width)...)
	case r.Error != nil:
		lines = append(lines, errorLines(r.Error, m.width)...)
	}
	if m.pane.err != nil && r.NodeError == nil && r.State != ferry.Failed {
		lines = append(lines, errorLines(m.pane.err, m.width)...)
	}
	for _, remark := range m.pane.remarks {
		lines = append(lines, faint.wrapped(remark, m.width)...)
	}
	return lines
}

func (m *model) paneContent(height int) []line {
	p := &m.pane
	switch {
	case len(p.lines) > 0:
		from, to := p.window(height)
		return p.lines[from:to]
	case p.err != nil || m.board.current().NodeError != nil:
		return nil
	case p.readAt.IsZero():
		return []line{faint.of("reading…")}
	case p.isDiff:
		return []line{faint.of("no edits")}
	}
	return []line{faint.of("no output")}
}
