package cli

import (
	"bytes"
	"io"
	"strings"
)

// tame passes a diff to a terminal. It lets through the colours that git uses
// and shows every other control character, so that a file's content cannot
// move the cursor or hide a line from the person who reviews it.
type tame struct {
	to      io.Writer
	partial []byte
}

var gitColors = []string{"\x1b[m", "\x1b[1m", "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[36m", "\x1b[41m"}

// Write holds back an unfinished line. Git ends every one.
func (t *tame) Write(data []byte) (int, error) {
	t.partial = append(t.partial, data...)
	end := bytes.LastIndexByte(data, '\n')
	if end < 0 {
		return len(data), nil
	}
	end += len(t.partial) - len(data) + 1
	var out strings.Builder
	for text := string(t.partial[:end]); text != ""; {
		plain := strings.IndexAny(text, "\x1b\t\n")
		out.WriteString(printable(text[:plain]))
		kept := text[plain : plain+1]
		for _, color := range gitColors {
			if strings.HasPrefix(text[plain:], color) {
				kept = color
			}
		}
		if text = text[plain+len(kept):]; kept == "\x1b" {
			kept = printable(kept)
		}
		out.WriteString(kept)
	}
	t.partial = t.partial[end:]
	_, err := io.WriteString(t.to, out.String())
	return len(data), err
}
