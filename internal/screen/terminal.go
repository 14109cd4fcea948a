package screen

import (
	"io"
	"strings"
	"time"

	"github.com/charmbracelet/x/vt"
)

// Bounds of a Terminal's size.
const (
	mostCols = 500
	mostRows = 200
)

// A Terminal is the Screen of a command that has a pty.
type Terminal struct {
	emulator *vt.Emulator
	filter   filter
}

// NewTerminal returns a blank one.
func NewTerminal(cols, rows int) *Terminal {
	t := new(Terminal)
	t.reset(cols, rows)
	return t
}

func (t *Terminal) reset(cols, rows int) {
	t.emulator = vt.NewEmulator(within(cols, mostCols), within(rows, mostRows))
	t.emulator.SetScrollbackSize(1)
	// The emulator answers a program's queries into this pipe, and would wait for a reader.
	if answers, ok := t.emulator.InputPipe().(io.Closer); ok {
		_ = answers.Close() // closing a pipe never fails
	}
}

func within(size, most int) int { return min(max(size, 1), most) }

// Resize follows the pty.
func (t *Terminal) Resize(cols, rows int) {
	cols, rows = within(cols, mostCols), within(rows, mostRows)
	if cols != t.emulator.Width() || rows != t.emulator.Height() {
		t.emulator.Resize(cols, rows)
	}
}

// Add ignores stderr, which has a log of its own only if it does not go to the pty.
// Of a flood that takes too long to draw, it skips to the end.
func (t *Terminal) Add(stream int, output []byte) {
	const piece, lastBytes, patience = 256, 4 << 10, time.Second
	if stream != 0 {
		return
	}
	began := time.Now()
	for len(output) > 0 {
		if len(output) > lastBytes && time.Since(began) > patience {
			output = output[len(output)-lastBytes:]
		}
		size := min(len(output), piece)
		t.draw(t.filter.pass(output[:size]))
		output = output[size:]
	}
}

// draw starts again with a blank screen if the emulator fails, as it does for a scrolling region beyond its edge.
func (t *Terminal) draw(output []byte) {
	defer func() {
		if recover() != nil {
			t.reset(t.emulator.Width(), t.emulator.Height())
		}
	}()
	_, _ = t.emulator.Write(output) // it fails only once it is closed
}

// Lines has one for each row.
func (t *Terminal) Lines() []string { return plain(strings.Split(t.emulator.String(), "\n")) }
