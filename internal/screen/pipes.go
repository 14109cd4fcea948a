package screen

import (
	"bytes"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Bounds of what is kept of output that goes to pipes.
const (
	mostLines   = 200
	longestLine = 4 << 10
)

// Pipes is the Screen of a command that has no terminal: the last lines of both its streams. The zero value is empty.
type Pipes struct {
	lines []string
	// unfinished has the line of each stream that has no end yet.
	unfinished [2][]byte
}

// Add never mixes the two streams within a line.
func (p *Pipes) Add(stream int, output []byte) {
	pieces := bytes.Split(slices.Concat(p.unfinished[stream], output), []byte("\n"))
	whole, rest := pieces[:len(pieces)-1], lastDrawn(pieces[len(pieces)-1])
	p.unfinished[stream] = slices.Clone(rest)
	for _, line := range whole[max(len(whole)-mostLines, 0):] {
		p.lines = append(p.lines, textOf(line))
	}
	p.lines = slices.Delete(p.lines, 0, max(len(p.lines)-mostLines, 0))
}

// Lines has the unfinished ones last.
func (p *Pipes) Lines() []string {
	lines := slices.Clone(p.lines)
	for _, line := range p.unfinished {
		if len(line) > 0 {
			lines = append(lines, textOf(line))
		}
	}
	return plain(lines)
}

// lastDrawn returns the start of what a progress bar has drawn last over its own line.
func lastDrawn(line []byte) []byte {
	line = line[bytes.LastIndexByte(bytes.TrimRight(line, "\r"), '\r')+1:]
	return line[:min(len(line), longestLine)]
}

func textOf(line []byte) string {
	const tabWidth = 8
	var text strings.Builder
	width := 0
	for i, part := range strings.Split(ansi.Strip(string(new(filter).pass(lastDrawn(line)))), "\t") {
		if i > 0 {
			part = strings.Repeat(" ", tabWidth-width%tabWidth) + part
		}
		width += ansi.StringWidth(part)
		text.WriteString(part)
	}
	return text.String()
}
