// Package screen turns a command's output into the lines that a person would see of it. The output is not trusted:
// no input makes a screen grow without bound or hang, and the lines have no control characters.
package screen

import (
	"strings"
	"unicode"
)

// A Screen is given a command's output piece by piece. It is not safe for concurrent use.
type Screen interface {
	// Add takes the next bytes of stdout, which is stream 0, or of stderr.
	Add(stream int, output []byte)
	// Lines returns what is to be seen, without the blank lines at its end.
	Lines() []string
}

// plain drops from each line what a terminal would not simply show, and drops the blank lines at the end.
func plain(lines []string) []string {
	shown := make([]string, len(lines))
	end := 0
	for i, line := range lines {
		shown[i] = strings.TrimRight(strings.Map(plainRune, line), " ")
		if shown[i] != "" {
			end = i + 1
		}
	}
	return shown[:end]
}

func plainRune(r rune) rune {
	switch {
	case unicode.IsPrint(r):
		return r
	case unicode.Is(unicode.Zs, r):
		return ' '
	case unicode.Is(unicode.Co, r):
		return unicode.ReplacementChar // an icon of a special font, which takes up a cell
	}
	return -1
}
