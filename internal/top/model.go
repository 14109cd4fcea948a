package top

import (
	"context"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/alert"
	"github.com/ferry/ferry/internal/glance"
)

// model is all that the view shows. Only Update changes it.
type model struct {
	ctx     context.Context
	library library
	options Options
	// send hands Update a message from any goroutine.
	send func(tea.Msg)
	now  func() time.Time

	width, height int
	board         board
	scope         scope
	pane          pane
	news          news
	// loaded says that home's records have been read. settled says that the selection no longer keeps to the first row.
	loaded, settled bool
	// zoomed gives the pane the list's room, and helping shows the keys in the place of both.
	zoomed, helping bool
	// question is what the user has yet to answer, or nil.
	question *question
	// busy has, by a run's id, the word for the action that is under way on it.
	busy map[string]string
	// outcome is that of the last action. It stays until the next key.
	outcome outcome
	// leaving says that the view ends once no action is under way.
	leaving bool
	// failure is why the view had to end.
	failure error
}

type (
	// runsMsg has every run in the scope.
	runsMsg []*ferry.Result
	// noticeMsg is a line from the library.
	noticeMsg string
	// settledMsg says that the nodes have had the time for their first answer.
	settledMsg struct{}
	// failedMsg says that the runs cannot be listed.
	failedMsg struct{ err error }
)

func newModel(ctx context.Context, library library, options Options) *model {
	return &model{
		ctx:     ctx,
		library: library,
		options: options,
		now:     time.Now,
		board:   board{all: options.All, since: time.Now().Add(-recent), listed: map[string]bool{}},
		news:    news{sights: map[string]alert.Sight{}},
		busy:    map[string]string{},
	}
}

func (m *model) Init() tea.Cmd {
	m.scope.since = m.board.since
	m.scope.all.Store(m.board.all)
	ctx := glance.WithChoice(m.ctx, m.scope.choose)
	monitor := func() tea.Msg {
		if err := m.library.Monitor(ctx, refresh, func(runs []*ferry.Result) { m.send(runsMsg(runs)) }); err != nil {
			return failedMsg{err}
		}
		return nil
	}
	return tea.Batch(monitor, tea.Tick(refresh, func(time.Time) tea.Msg { return settledMsg{} }))
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	cmd := m.handle(msg)
	if m.leaving && len(m.busy) == 0 {
		return m, tea.Quit
	}
	return m, tea.Batch(cmd, m.fillPane())
}

func (m *model) handle(msg tea.Msg) tea.Cmd {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width = msg.Width
		m.height = msg.Height
		m.pane.rewrap(m.width)
	case tea.KeyPressMsg:
		return m.press(msg.String())
	case runsMsg:
		m.take(msg)
	case settledMsg:
		m.settled = true
	case noticeMsg:
		m.news.add(notice{m.now(), string(msg), plain})
	case paneMsg:
		m.pane.take(msg, m.width, m.now())
	case outcome:
		m.conclude(msg)
	case visit:
		delete(m.busy, msg.run)
		return msg.command()
	case failedMsg:
		m.failure = msg.err
		return tea.Quit
	}
	return nil
}

func (m *model) take(runs []*ferry.Result) {
	m.loaded = true
	m.news.compare(runs, m.now())
	m.board.update(runs)
	if !m.settled {
		m.board.selectRow(0)
	}
}

func (m *model) conclude(done outcome) {
	delete(m.busy, done.run)
	if done.err != nil {
		// The user must get to read it.
		m.leaving = false
	}
	if m.outcome.err != nil {
		m.news.add(notice{m.now(), m.outcome.err.Error(), red})
	}
	m.outcome = done
}
