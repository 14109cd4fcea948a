package top

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/ferry/ferry/internal/display"
)

// A line is one row of the screen that is safe to show: it has printable characters and colours, and nothing else.
// Text from outside becomes one only through style.of.
type line string

// A style is the parameters of a terminal's colour sequence. All are from the terminal's own
// palette, on its own background or with one of theirs, so they suit light and dark themes.
type style string

const (
	plain    style = ""
	bold     style = "1"
	faint    style = "2"
	reversed style = "7"
	red      style = "31"
	green    style = "32"
	magenta  style = "35"
	cyan     style = "36"
	// urgent is black on yellow.
	urgent style = "30;103"
)

const reset = "\x1b[m"

// of escapes text and paints it.
func (s style) of(text string) line {
	text = display.Printable(text)
	if s == plain || text == "" {
		return line(text)
	}
	return line("\x1b[" + string(s) + "m" + text + reset)
}

// wrapped is of for text that must be read whole. It breaks lines between words where it can.
func (s style) wrapped(text string, width int) (lines []line) {
	for part := range strings.SplitSeq(ansi.WrapWc(display.Printable(text), max(width, 2), ""), "\n") {
		lines = append(lines, s.of(part))
	}
	return lines
}

func (l line) width() int { return ansi.StringWidthWc(string(l)) }

// cut shortens a line to width, and marks that it did.
func (l line) cut(width int) line { return line(ansi.TruncateWc(string(l), max(width, 0), "…")) }

func spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }

func joined(parts []line, between line) (all line) {
	for i, part := range parts {
		if i > 0 {
			all += between
		}
		all += part
	}
	return all
}

// screenLines turns a run's screen into lines. It drops the blank rows at both ends, and all but one of several in a row.
func screenLines(rows []string) (lines []line) {
	gap := false
	for _, row := range rows {
		row = strings.TrimRightFunc(row, unicode.IsSpace)
		if row == "" {
			gap = len(lines) > 0
			continue
		}
		if gap {
			lines = append(lines, "")
		}
		gap = false
		lines = append(lines, plain.of(row))
	}
	return lines
}

// diffLines paints a patch. It wraps long lines and shows controls as escapes, so that a file can hide nothing from its reviewer.
func diffLines(patch string, width int) (lines []line) {
	inHunk := false
	for text := range strings.Lines(patch) {
		paint := plain
		switch {
		case strings.HasPrefix(text, "diff "):
			inHunk = false
			paint = bold
		case strings.HasPrefix(text, "@@ "):
			inHunk = true
			paint = cyan
		case !inHunk && strings.HasPrefix(text, "index "):
			continue // two whole ids, which say nothing to a reader
		case !inHunk:
			paint = faint
		case strings.HasPrefix(text, "+"):
			paint = green
		case strings.HasPrefix(text, "-"):
			paint = red
		}
		text = display.Printable(strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\t", "    "))
		// The rest of a wrapped line is marked, so that it cannot pass for a line of the patch.
		var margin line
		for part := range strings.SplitSeq(ansi.HardwrapWc(text, max(width-1, 2), true), "\n") {
			lines = append(lines, margin+paint.of(part))
			margin = faint.of("↪")
		}
	}
	return lines
}

// age counts in whole minutes at the least, so that a screen at rest seldom changes.
func age(since time.Duration) string {
	switch {
	case since < time.Minute:
		return "<1m"
	case since < time.Hour:
		return fmt.Sprintf("%dm", int(since.Minutes()))
	case since < 48*time.Hour:
		return fmt.Sprintf("%dh", int(since.Hours()))
	}
	return fmt.Sprintf("%dd", int(since.Hours()/24))
}
