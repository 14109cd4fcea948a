package glance

import (
	"context"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/screen"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// Screen calls show with the lines of a run's screen, at once and whenever they change, until the run or ctx ends.
// It is drawn here, from the end of the node's log, so the command notices nothing.
func Screen(ctx context.Context, c *call.Call, run *runs.Run, show func(lines []string)) error {
	// A screen that stands still is asked for less and less often.
	const shortestRest, longestRest, longestAnswer = 250 * time.Millisecond, time.Second, 30 * time.Second
	rest := shortestRest
	if run.Session.Pull || kinds.Traits(run.Node).PerRun && !run.IsOut() {
		return showLogs(ctx, c, run, show)
	}
	prober := follow.Prober{Call: c}
	defer prober.Close()
	view := view{hasPty: run.Terminal}
	var shown []string
	for first := true; ; first = false {
		asking, cancel := context.WithTimeout(ctx, longestAnswer)
		status, err := prober.Ask(asking, []*runs.Run{run}, protocol.Probe{Peek: &view.next})
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // that is how a caller stops it
		case err != nil:
			return notReached(run, err)
		case status.Peek == nil:
			return showLogs(ctx, c, run, show) // the pod has gone, or is of the first release
		}
		view.add(*status.Peek)
		rest = min(rest*3/2, longestRest)
		if lines := view.screen.Lines(); first || !slices.Equal(lines, shown) {
			rest = shortestRest
			shown = lines
			show(slices.Clone(lines))
		}
		if len(status.Ended) > 0 {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
	}
}

// A view draws one peek after another.
type view struct {
	// hasPty is true of the run's own command.
	hasPty bool
	screen screen.Screen
	next   protocol.PeekRequest
}

// unknownSize stands in for that of a pty that has gone. It is large, so that nothing wraps that did not.
var unknownSize = protocol.Size{Cols: 200, Rows: 50}

func (v *view) add(peek protocol.Peek) {
	knowsSize := peek.Size != protocol.Size{}
	if v.screen == nil || peek.Job != v.next.Job {
		v.screen = new(screen.Pipes)
		if knowsSize || v.hasPty && peek.Job == "" {
			v.screen = screen.NewTerminal(int(unknownSize.Cols), int(unknownSize.Rows))
		}
	}
	if terminal, ok := v.screen.(*screen.Terminal); ok && knowsSize {
		terminal.Resize(int(peek.Size.Cols), int(peek.Size.Rows))
	}
	order := []int{0, 1}
	if peek.StdoutLast {
		slices.Reverse(order)
	}
	for _, stream := range order {
		v.screen.Add(stream, peek.Output[stream])
	}
	v.next = protocol.PeekRequest{Job: peek.Job, Offsets: peek.Offsets}
}

// showLogs draws the screen once, for a run that no node program can peek at.
func showLogs(ctx context.Context, c *call.Call, run *runs.Run, show func(lines []string)) error {
	var stdout, stderr tail
	if err := follow.Logs(ctx, c, run, &stdout, &stderr, false); err != nil {
		return err
	}
	view := view{hasPty: run.Terminal}
	view.add(protocol.Peek{Output: [2][]byte{stdout, stderr}})
	show(view.screen.Lines())
	return nil
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-protocol.MaxPeek, 0):]
	return len(p), nil
}
