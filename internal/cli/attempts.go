package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/ferry/ferry"
)

// attempts is `run -n`.
func (e *ending) attempts(ctx context.Context, n int, options ferry.Options) error {
	console := newConsole(e.printer, false, false)
	options.Streams = ferry.Streams{Signals: console.Signals, Leave: console.Leave}
	b := newAttemptTable(e.printer, e.printer.terminal && isTerminal(os.Stdout) && !e.printer.quiet && !options.Detach)
	e.client.Notify = b.event
	results, err := e.client.Attempts(ctx, n, options, func(attempt int) (stdout, stderr io.Writer) {
		return b.output(attempt, console.Stdout, console.apart)
	})
	b.close()
	e.writeReport(encodeJSON(append([]*ferry.Result{}, results...)))
	if err != nil {
		return err
	}
	e.printer.summarizeSending(results[0])
	for _, r := range results {
		prefix := fmt.Sprintf("attempt %d: ", *r.Attempt)
		if r.Error != nil {
			e.printer.failure(&ferry.Error{Message: prefix + r.Error.Message, Hint: r.Error.Hint})
		} else if options.Detach {
			_, _ = fmt.Println(r.ID)
		}
		e.printer.warnOfDeadline("run "+r.ID, r.Deadline)
		e.showFigures(prefix, r)
	}
	if !options.Detach {
		e.compare(results)
	}
	e.exitCode = exitCodeOfAttempts(results)
	if slices.ContainsFunc(results, func(r *ferry.Result) bool { return r.State == ferry.Running }) {
		e.exitCode = cmp.Or(console.signalCode(), e.exitCode)
	}
	return nil
}

// exitCodeOfAttempts is 0 if any attempt has succeeded, and otherwise the first one's code.
func exitCodeOfAttempts(results []*ferry.Result) int {
	codes := make([]int, len(results))
	for i, r := range results {
		codes[i] = exitCodeOf(r)
	}
	if slices.Contains(codes, 0) {
		return 0
	}
	return codes[0]
}

// compare prints the table of attempts that have ended.
func (e *ending) compare(results []*ferry.Result) {
	out := new(table)
	anyUsage := slices.ContainsFunc(results, func(r *ferry.Result) bool { return r.Usage != nil })
	row := func(cells []string, tokens string) {
		if anyUsage {
			cells = append(cells, tokens)
		}
		out.row(cells...)
	}
	row([]string{"#", "RUN", "NODE", "EXIT", "CHECK", "FILES", "LINES", "TIME", "STATE"}, "TOKENS")
	all := new(ferry.Result)
	for _, r := range results {
		row(comparedCells(r), cmp.Or(tokensOf(r), "-"))
		all.Blocked = append(all.Blocked, r.Blocked...)
		all.Unblock = append(all.Unblock, r.Unblock...)
		all.Unreached = append(all.Unreached, r.Unreached...)
	}
	all.Blocked = slices.Compact(slices.Sorted(slices.Values(all.Blocked)))
	all.Unblock = slices.Compact(slices.Sorted(slices.Values(all.Unblock)))
	e.printer.summarizeNetwork(all)
	if !e.printer.quiet {
		_, _ = e.printer.out.Write(out.bytes())
	}
	if slices.ContainsFunc(results, func(r *ferry.Result) bool { return r.State == ferry.Held }) {
		e.printer.say("compare them with `ferry diff RUN` and `ferry logs RUN`; land one with `ferry apply RUN`")
	}
}

func comparedCells(r *ferry.Result) []string {
	check := "-"
	if code := r.CheckExitCode; code != nil && *code == 0 {
		check = "passed"
	} else if code != nil {
		check = fmt.Sprintf("failed (%d)", *code)
	}
	lines := "-"
	if r.Lines != nil {
		lines = fmt.Sprintf("+%d -%d", r.Lines.Added, r.Lines.Removed)
	}
	took := time.Duration(r.TimingsMS["total"] * float64(time.Millisecond)).Round(100 * time.Millisecond)
	files := fmt.Sprint(len(r.Changes))
	return []string{fmt.Sprint(*r.Attempt), r.ID, cmp.Or(r.Node, "-"), exitOf(r), check, files, lines, took.String(), string(r.State)}
}

// A lineWriter passes on whole lines, as many as it has, and a long one in pieces.
type lineWriter struct {
	lines   func([]byte) error
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	const longest = 64 << 10
	w.partial = append(w.partial, p...)
	end := bytes.LastIndexByte(w.partial, '\n') + 1
	if len(w.partial)-end >= longest {
		end = len(w.partial)
	}
	whole := w.partial[:end]
	w.partial = w.partial[end:]
	if end == 0 {
		return len(p), nil
	}
	return len(p), w.lines(whole)
}

func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		_ = w.lines(w.partial) // the command has ended, so there is nobody to tell
		w.partial = nil
	}
}

// output returns the writers for one attempt: to its row of the table, or to
// ferry's own stdout and stderr with its number before each line.
func (b *attemptTable) output(attempt int, own ...io.Writer) (stdout, stderr io.Writer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.row(attempt)
	for i, to := range own {
		r.outputs[i] = &lineWriter{lines: func(lines []byte) error {
			b.mu.Lock()
			defer b.mu.Unlock()
			if b.live {
				if text := bytes.TrimSpace(lines); len(text) > 0 {
					r.said = string(bytes.TrimSpace(text[bytes.LastIndexAny(text, "\r\n")+1:]))
				}
				return nil
			}
			prefix := fmt.Appendf(nil, "\n[%d] ", attempt)
			text := bytes.ReplaceAll(bytes.TrimSuffix(lines, prefix[:1]), prefix[:1], prefix)
			_, err := to.Write(slices.Concat(prefix[1:], text, prefix[:1]))
			return err
		}}
	}
	return r.outputs[0], r.outputs[1]
}
