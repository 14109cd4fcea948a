package mcp

import (
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/ferry/ferry/internal/fault"
)

// An excerpt is a writer that keeps the start and the end of a command's
// output: the first error and the summary. It is safe for concurrent use.
type excerpt struct {
	limit int

	mutex      sync.Mutex
	head, tail []byte
	total      int64
}

func (e *excerpt) Write(data []byte) (int, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.total += int64(len(data))
	room := min(e.limit/4-len(e.head), len(data))
	e.head = append(e.head, data[:room]...)
	e.tail = append(e.tail, data[room:]...)
	if len(e.tail) > 2*e.limit {
		e.tail = e.tail[:copy(e.tail, e.tail[len(e.tail)-e.limit:])]
	}
	return len(data), nil
}

// output is what an answer says of a command's stdout and stderr.
type output struct {
	Output    string `json:"output,omitempty"`
	Truncated bool   `json:"truncated,omitempty" jsonschema:"the middle of the output was cut"`
}

func (e *excerpt) output() output {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.total <= int64(e.limit) {
		return output{Output: valid(string(e.head) + string(e.tail))}
	}
	head, tail := wholeRunes(e.head), e.tail[len(e.tail)-(e.limit-len(e.head)):]
	for range utf8.UTFMax - 1 {
		if len(tail) > 0 && !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	cut := e.total - int64(len(head)+len(tail))
	return output{fmt.Sprintf("%s\n[ferry cut %d of %d bytes here]\n%s", valid(string(head)), cut, e.total, valid(string(tail))), true}
}

func clip(text string, limit int) string {
	e := &excerpt{limit: limit}
	_, _ = e.Write([]byte(text))
	return e.output().Output
}

// valid marks what JSON cannot carry, and makes nothing longer.
func valid(text string) string { return strings.ToValidUTF8(text, "?") }

// wholeRunes drops a last character that is cut short.
func wholeRunes(data []byte) []byte {
	for back := 1; back < utf8.UTFMax && back <= len(data); back++ {
		if start := len(data) - back; utf8.RuneStart(data[start]) {
			if !utf8.FullRune(data[start:]) {
				return data[:start]
			}
			break
		}
	}
	return data
}

// A window is a writer that keeps limit bytes from offset on. It is safe for concurrent use.
type window struct {
	offset int64
	limit  int

	mutex sync.Mutex
	kept  []byte
	total int64
}

func (c *call) window(offset int64) (*window, error) {
	if offset < 0 {
		return nil, fault.New(fault.Usage, "offset cannot be negative").WithHint("start at 0, and go on from each answer's next_offset")
	}
	return &window{offset: offset, limit: c.MaxOutput}, nil
}

func (w *window) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	rest := data[min(max(w.offset-w.total, 0), int64(len(data))):]
	w.kept = append(w.kept, rest[:min(len(rest), w.limit-len(w.kept))]...)
	w.total += int64(len(data))
	return len(data), nil
}

// A page is one part of a log or a patch.
type page struct {
	Text       string `json:"text"`
	Truncated  bool   `json:"truncated" jsonschema:"there is more: call again with offset set to next_offset"`
	NextOffset int64  `json:"next_offset"`
	TotalBytes int64  `json:"total_bytes"`
	// Notices name what is not in Text: filtered paths, or output that the node no longer has.
	Notices []string `json:"notices,omitempty"`
}

func (c *call) page(w *window) page {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	kept, more := w.kept, w.offset+int64(len(w.kept)) < w.total
	if more {
		kept = wholeRunes(kept)
	}
	return page{valid(string(kept)), more, min(w.offset+int64(len(kept)), w.total), w.total, c.takeNotices()}
}

// list keeps as many lines as fit in an eighth of the limit on output, and counts the rest.
func (c *call) list(lines []string) (kept []string) {
	room := c.MaxOutput / 8
	for i, line := range lines {
		line = clip(line, c.MaxOutput/8)
		if room -= len(line); room < 0 && i > 0 {
			return append(kept, fmt.Sprintf("[ferry cut %d more of %d]", len(lines)-i, len(lines)))
		}
		kept = append(kept, line)
	}
	return kept
}
