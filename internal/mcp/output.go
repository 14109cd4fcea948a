package mcp

import (
	"fmt"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/excerpt"
	"github.com/ferry/ferry/internal/fault"
)

// output is what an answer says of a command's stdout and stderr.
type output struct {
	Output    string `json:"output,omitempty"`
	Truncated bool   `json:"truncated,omitempty" jsonschema:"the middle of the output was cut"`
}

func outputOf(printed *excerpt.Writer) output {
	kept, wasCut := printed.Bytes()
	return output{valid(string(kept)), wasCut}
}

func clip(text string, limit int) string {
	e := &excerpt.Writer{Limit: limit}
	_, _ = e.Write([]byte(text))
	return outputOf(e).Output
}

// valid marks what JSON cannot carry, and makes nothing longer.
func valid(text string) string { return strings.ToValidUTF8(text, "?") }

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
		kept = excerpt.WholeRunes(kept)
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
