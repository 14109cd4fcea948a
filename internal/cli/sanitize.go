package cli

import (
	"bytes"
	"io"
	"strings"
)

// diffSanitizer passes a diff to a terminal and shows every control character in it, so
// that a file's content cannot move the cursor or hide a line from the person who
// reviews it. It adds the colours itself, since a file may hold the same ones as git's.
type diffSanitizer struct {
	to          io.Writer
	color, stat bool

	partial []byte
	inHunk  bool
}

const bold, green, cyan = "1", "32", "36"

// Write holds back an unfinished line. Git ends every one.
func (t *diffSanitizer) Write(data []byte) (int, error) {
	t.partial = append(t.partial, data...)
	end := bytes.LastIndexByte(data, '\n')
	if end < 0 {
		return len(data), nil
	}
	end += len(t.partial) - len(data)
	var out strings.Builder
	for line := range strings.SplitSeq(string(t.partial[:end]), "\n") {
		parts := strings.Split(line, "\t")
		for i := range parts {
			parts[i] = printable(parts[i])
		}
		out.WriteString(t.paint(strings.Join(parts, "\t")) + "\n")
	}
	t.partial = t.partial[end+1:]
	_, err := io.WriteString(t.to, out.String())
	return len(data), err
}

func (t *diffSanitizer) paint(line string) string {
	switch {
	case !t.color:
	case t.stat && strings.Contains(line, " | "):
		counts := strings.TrimRight(line, "+-")
		added := strings.TrimRight(line[len(counts):], "-")
		return counts + colored(green, added) + colored(red, line[len(counts)+len(added):])
	case strings.HasPrefix(line, "diff "):
		t.inHunk = false
		return colored(bold, line)
	case strings.HasPrefix(line, "@@ "):
		t.inHunk = true
		return colored(cyan, line)
	case t.inHunk && strings.HasPrefix(line, "+"):
		return colored(green, line)
	case t.inHunk && strings.HasPrefix(line, "-"):
		return colored(red, line)
	}
	return line
}

func colored(color, text string) string {
	if text == "" {
		return ""
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}
