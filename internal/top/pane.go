package top

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/ferry/ferry"
)

// A pane is the screen or the diff of the selected run.
type pane struct {
	wantsDiff bool
	// stale asks for the content to be read again.
	stale bool
	// nodeWasDown says that the run's node has failed to answer since the reading began.
	nodeWasDown bool

	// run is the run as it was when the reading began, and isDiff says what was read.
	run    *ferry.Result
	isDiff bool
	// reading numbers the readings, so that the answer to an earlier one is dropped. cancel ends the present one.
	reading int
	cancel  context.CancelFunc

	// readAt is zero until there is content or an error.
	readAt  time.Time
	patch   string
	remarks []string
	lines   []line
	err     error
	// scrolled counts lines from the top of a diff, and from the bottom of a screen.
	scrolled int
}

// A paneMsg has a screen, a patch or an error.
type paneMsg struct {
	reading int
	screen  []string
	patch   string
	remarks []string
	err     error
}

// pause is how long a selection must rest before its node is asked, so that a held key starts nothing.
const pause = 60 * time.Millisecond

// fillPane begins a reading if the pane no longer shows what it should.
func (m *model) fillPane() tea.Cmd {
	p, r := &m.pane, m.board.current()
	isOther := r == nil || p.run == nil || r.ID != p.run.ID || p.isDiff != p.wantsDiff
	if !isOther && !p.isOutdatedBy(r, m.now()) {
		p.nodeWasDown = p.nodeWasDown || r.NodeError != nil
		return nil
	}
	if p.cancel != nil {
		p.cancel()
	}
	if isOther {
		*p = pane{wantsDiff: p.wantsDiff, isDiff: p.wantsDiff, reading: p.reading}
	}
	p.reading++
	if r == nil {
		return nil
	}
	p.run = r
	p.stale = false
	p.nodeWasDown = r.NodeError != nil
	ctx, cancel := context.WithCancel(m.ctx)
	p.cancel = cancel
	reading, isDiff := p.reading, p.isDiff
	return func() tea.Msg {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		if isDiff {
			return readDiff(ctx, m.library, r.ID, reading)
		}
		if err := m.library.Screen(ctx, r.ID, func(rows []string) { m.send(paneMsg{reading: reading, screen: rows}) }); err != nil {
			return paneMsg{reading: reading, err: err}
		}
		return nil
	}
}

// isOutdatedBy reports whether a run has moved on since the pane was read. A screen follows its run by itself. A diff costs
// the node a capture, so it is read again only when other files have changed, and not more often than every few seconds.
func (p *pane) isOutdatedBy(r *ferry.Result, now time.Time) bool {
	const shortest = 3 * time.Second
	switch {
	case p.stale, isLive(r) != isLive(p.run), r.NodeError == nil && p.nodeWasDown:
		return true
	case p.readAt.IsZero() || now.Sub(p.readAt) < shortest || !isLive(r) || r.NodeError != nil:
		return false
	case p.isDiff:
		return r.ChangeCount != nil && !slices.Equal(r.Changes, p.run.Changes)
	}
	return p.err != nil && now.Sub(p.readAt) > 3*shortest
}

func (p *pane) take(msg paneMsg, width int, now time.Time) {
	if msg.reading != p.reading {
		return
	}
	p.readAt = now
	p.err = msg.err
	p.patch = msg.patch
	p.remarks = msg.remarks
	p.lines = screenLines(msg.screen)
	p.rewrap(width)
}

func (p *pane) rewrap(width int) {
	if p.isDiff {
		p.lines = diffLines(p.patch, width)
	}
}

// scroll moves down by some lines, in a pane of that height.
func (p *pane) scroll(down, height int) {
	if !p.isDiff {
		down = -down
	}
	last := max(len(p.lines)-height, 0)
	p.scrolled = min(max(min(p.scrolled, last)+down, 0), last)
}

// window returns the range of lines that a pane of that height shows.
func (p *pane) window(height int) (from, to int) {
	last := max(len(p.lines)-height, 0)
	from = min(p.scrolled, last)
	if !p.isDiff {
		from = last - from
	}
	return from, min(from+height, len(p.lines))
}

// longestPatch is the most bytes of a diff that the pane shows.
const longestPatch = 512 << 10

var errFull = errors.New("the pane is full")

// A patchBuffer refuses what is over longestPatch.
type patchBuffer struct {
	text   strings.Builder
	isFull bool
}

func (b *patchBuffer) Write(data []byte) (int, error) {
	n, _ := b.text.Write(data[:min(len(data), longestPatch-b.text.Len())])
	if n < len(data) {
		b.isFull = true
		return n, errFull
	}
	return n, nil
}

// readDiff returns the start of a patch that is too long, with an error that says so.
func readDiff(ctx context.Context, from library, run string, reading int) paneMsg {
	var patch patchBuffer
	remarks, err := from.patch(ctx, run, &patch)
	if patch.isFull {
		err = &ferry.Error{Message: "this is only the start of the diff", Hint: "see all of it with: ferry diff " + run}
	}
	return paneMsg{reading: reading, patch: patch.text.String(), remarks: remarks, err: err}
}
