package top

import (
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/runs"
)

// A scope keeps the view from reading the records of past runs that it does not list. The monitor's goroutine uses it too.
type scope struct {
	since time.Time
	// all asks for every run, from the monitor's next round on.
	all atomic.Bool
	// unread counts the runs that the last round has left out.
	unread atomic.Int64
}

// choose is a glance.Choice.
func (s *scope) choose(_ *call.Call, catalog *runs.Catalog) []*runs.Run {
	// These fill a screen as soon as all are asked for.
	const screenful = 50
	all, since := s.all.Load(), s.since.UnixNano()
	chosen := catalog.Recent("", screenful, func(run runs.Summary) bool { return all || run.Saved > since })
	s.unread.Store(int64(catalog.Count() - len(chosen)))
	return chosen
}
