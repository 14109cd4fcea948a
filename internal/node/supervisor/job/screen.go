//go:build linux

package job

import (
	"sync"
	"time"

	"github.com/ferry/ferry/internal/sandbox"
)

// Many programs paint again only when they find that the size has changed, and
// on a busy machine they are slow to look. So a redraw keeps a false width until
// the program writes, and for redrawLinger more; a silent one gets redrawTimeout.
const (
	redrawLinger  = 250 * time.Millisecond
	redrawTimeout = 10 * time.Second
)

// A screen takes the output of a command's pty, and sets its size.
type screen struct {
	process *sandbox.Process
	log     *log
	modes   terminalModes

	mu sync.Mutex
	// size is that of the user's terminal, and cols the width that the pty has now.
	size sandbox.Size
	cols uint16
	// restore ends a redraw, and silent is set until the program has written during one.
	restore *time.Timer
	silent  bool
}

func newScreen(process *sandbox.Process, log *log, size sandbox.Size) *screen {
	return &screen{process: process, log: log, size: size, cols: size.Cols}
}

func (s *screen) Write(output []byte) (int, error) {
	s.mu.Lock()
	if s.silent {
		s.silent = false
		s.restore.Reset(redrawLinger)
	}
	s.mu.Unlock()
	if n, err := s.log.Write(output); err != nil {
		return n, err
	}
	return s.modes.Write(output)
}

// resize follows the user's terminal.
func (s *screen) resize(size sandbox.Size) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size = size
	s.setWidth(size.Cols)
}

// redraw brings a terminal that has just attached to the program's modes, and
// makes the program paint on it.
func (s *screen) redraw(size sandbox.Size) {
	s.mu.Lock()
	s.size = size
	s.mu.Unlock()
	// The log may wait for a reader, whose confirmation comes through the caller.
	go func() {
		// The modes go first, since a change to the other screen clears it.
		_, _ = s.log.Write(s.modes.replay())
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.restore != nil {
			s.restore.Stop()
		}
		s.silent = true
		s.restore = time.AfterFunc(redrawTimeout, s.endRedraw)
		s.setWidth(s.falseWidth())
	}()
}

func (s *screen) endRedraw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silent = false
	s.setWidth(s.size.Cols)
}

// falseWidth is neither the true width nor the present one. It is narrower if
// it can be, so that what is painted meanwhile fits.
func (s *screen) falseWidth() uint16 {
	cols := max(s.size.Cols, 5) - 1
	for cols == s.cols || cols == s.size.Cols {
		cols--
	}
	return cols
}

// setWidth needs mu to be held. It fails only when the command has ended.
func (s *screen) setWidth(cols uint16) {
	s.cols = cols
	_ = s.process.Resize(sandbox.Size{Rows: s.size.Rows, Cols: cols})
}
