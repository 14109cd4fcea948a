package top

import (
	tea "charm.land/bubbletea/v2"

	"github.com/ferry/ferry"
)

// An action is what a key does to the selected run.
type action struct {
	key, word, help string
	// refusal says why the action does not suit a run, or is "".
	refusal func(*ferry.Result) string
	begin   func(*model, *ferry.Result) tea.Cmd
}

func actions() []action {
	return []action{
		{"enter", "attach", "attach to the run; Ctrl-] then d comes back", unlessLive, (*model).attach},
		{"s", "shell", "open a shell in its sandbox, or on its result", unlessEnterable, (*model).shell},
		{"a", "allow", "allow a host that it was blocked from", unlessBlocked, (*model).askToAllow},
		{"p", "apply", "put its edits in its checkout", unlessLandable, (*model).askToApply},
		{"x", "stop", "end its command, and fetch its edits without landing them", unlessLive, (*model).askToStop},
		{"X", "drop", "discard it, and its result", unlessEnded, (*model).askToDrop},
	}
}

func unlessLive(r *ferry.Result) string {
	if !isLive(r) {
		return "has ended"
	}
	return ""
}

func unlessEnded(r *ferry.Result) string {
	if isLive(r) {
		return "is still running; x stops it"
	}
	return ""
}

func unlessEnterable(r *ferry.Result) string {
	if r.State == ferry.Failed {
		return "has failed, and has no result"
	}
	return ""
}

func unlessBlocked(r *ferry.Result) string {
	switch {
	case !isLive(r):
		return "has ended"
	case len(r.Blocked) == 0:
		return "has no blocked host; `ferry allow " + r.ID + " HOST` opens any other"
	case len(rulesFor(r)) == 0:
		return "was refused what no rule allows; `ferry traffic " + r.ID + "` says why"
	}
	return ""
}

func unlessLandable(r *ferry.Result) string {
	switch {
	case isLive(r) && r.Session != "":
		return "is still up; `ferry session pull " + r.Session + "` lands its edits so far"
	case r.State == ferry.Landed:
		return "has landed already"
	case r.State == ferry.Unchanged || r.State == ferry.Failed:
		return "has no edits"
	}
	return unlessEnded(r)
}

func (m *model) press(key string) tea.Cmd {
	m.settled = true
	m.outcome = outcome{}
	switch {
	case key == "ctrl+z":
		return tea.Suspend
	case m.question != nil:
		return m.answer(key)
	case m.helping:
		m.helping = false
		if key != "ctrl+c" {
			return nil
		}
	}
	if key == "q" || key == "ctrl+c" {
		return m.leave()
	}
	m.leaving = false
	for _, each := range actions() {
		if each.key == key {
			return m.act(each)
		}
	}
	m.navigate(key)
	return nil
}

// leave waits for the actions that are under way, unless the user insists.
func (m *model) leave() tea.Cmd {
	if m.leaving {
		return tea.Quit
	}
	m.leaving = true
	m.outcome.text = "Leaving once what is under way has ended. Press q again to leave now."
	return nil
}

func (m *model) act(chosen action) tea.Cmd {
	r := m.board.current()
	if r == nil {
		return nil
	}
	if doing := m.busy[r.ID]; doing != "" {
		m.outcome.text = "Still " + doing + " " + nameOf(r) + "."
		return nil
	}
	if why := chosen.refusal(r); why != "" {
		m.outcome.text = nameOf(r) + " " + why + "."
		return nil
	}
	return chosen.begin(m, r)
}

func (m *model) navigate(key string) {
	page := max(m.layOut().pane-1, 1)
	switch key {
	case "up", "k":
		m.board.selectRow(m.board.index() - 1)
	case "down", "j":
		m.board.selectRow(m.board.index() + 1)
	case "home", "g":
		m.board.selectRow(0)
	case "end", "G":
		m.board.selectRow(len(m.board.rows))
	case "tab":
		m.board.selectNeedy()
	case "pgup", "b":
		m.pane.scroll(-page, page+1)
	case "pgdown", "space":
		m.pane.scroll(page, page+1)
	case "d":
		m.pane.wantsDiff = !m.pane.wantsDiff
	case "r":
		m.pane.stale = true
	case "z":
		m.zoomed = !m.zoomed
	case "A":
		m.board.toggleAll()
		m.scope.all.Store(m.board.all)
	case "?":
		m.helping = true
	case "esc":
		m.zoomed = false
		m.news.notices = nil
	}
}
