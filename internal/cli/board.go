package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/ferry/ferry"
)

// A board shows how attempts are getting on: if live, as a table that is drawn
// again and again in one place.
type board struct {
	voice *voice
	live  bool

	mu   sync.Mutex
	rows []*boardRow
	// drawn counts the lines of the table that are on the screen.
	drawn  int
	told   map[string]bool
	closed bool
}

type boardRow struct {
	node, state, said string
	began, ended      time.Time
	outputs           [2]*lineWriter
}

func newBoard(v *voice, live bool) *board {
	b := &board{voice: v, live: live, told: map[string]bool{}}
	if live {
		b.tick()
	}
	return b
}

func (b *board) tick() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.draw()
		time.AfterFunc(200*time.Millisecond, b.tick)
	}
}

func (b *board) row(attempt int) *boardRow {
	for len(b.rows) < attempt {
		b.rows = append(b.rows, &boardRow{state: "waiting", began: time.Now()})
	}
	return b.rows[attempt-1]
}

func (b *board) event(event ferry.Event) {
	b.mu.Lock()
	if event.Notice != "" && !b.told[event.Notice] {
		// Attempts tend to have the same things to say.
		b.told[event.Notice] = true
		b.erase()
		b.voice.warn("%s", event.Notice)
	}
	var over [2]*lineWriter
	if event.Attempt > 0 && event.Phase != "" {
		r := b.row(event.Attempt)
		r.node, r.state = cmp.Or(event.Node, r.node), string(event.Phase)
		if event.Phase == ferry.Started {
			r.state = "running"
		} else if event.Result != nil {
			r.state, r.ended, over = "exit "+exitOf(event.Result), time.Now(), r.outputs
			if event.Result.Error != nil {
				r.state = "failed"
			}
		}
	}
	b.mu.Unlock()
	for _, output := range over {
		if output != nil {
			output.flush()
		}
	}
}

func (b *board) erase() {
	if b.drawn > 0 {
		_, _ = fmt.Fprintf(b.voice.out, "\r\x1b[%dA\x1b[J", b.drawn)
		b.drawn = 0
	}
}

var colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`) })

func (b *board) draw() {
	if len(b.rows) == 0 {
		return
	}
	size, out := windowSize(), new(table)
	out.row("#", "NODE", "STATE", "TIME", "OUTPUT")
	shown := min(len(b.rows), max(int(size.Rows)-3, 1))
	for i, r := range b.rows[:shown] {
		took := cmp.Or(r.ended, time.Now()).Sub(r.began).Truncate(time.Second)
		said := colours().ReplaceAllString(r.said[:min(len(r.said), 4*int(size.Cols))], "")
		out.row(fmt.Sprint(i+1), cmp.Or(r.node, "-"), r.state, took.String(), said)
	}
	text := out.bytes()
	if shown < len(b.rows) {
		text = fmt.Appendf(text, "and %d more\n", len(b.rows)-shown)
	}
	// With wrapping off, each row takes one line, however wide its characters are.
	frame := []byte("\x1b[?7l")
	if b.drawn > 0 {
		frame = fmt.Appendf(frame, "\r\x1b[%dA", b.drawn)
	}
	for line := range bytes.Lines(text) {
		frame = append(append(frame, "\x1b[K"...), line...)
	}
	b.drawn = bytes.Count(text, []byte("\n"))
	_, _ = b.voice.out.Write(append(frame, "\x1b[J\x1b[?7h"...))
}

func (b *board) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	b.closed = true
}
