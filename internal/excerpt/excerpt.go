// Package excerpt bounds a command's output. It keeps the start and the end, where the first error and the summary are.
package excerpt

import (
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"
)

// A Writer keeps the first quarter of Limit bytes, and the rest from the end. It is safe for concurrent use.
type Writer struct {
	Limit int

	mutex      sync.Mutex
	head, tail []byte
	total      int64
}

func (w *Writer) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.total += int64(len(data))
	room := min(w.Limit/4-len(w.head), len(data))
	w.head = append(w.head, data[:room]...)
	w.tail = append(w.tail, data[room:]...)
	if len(w.tail) > 2*w.Limit {
		w.tail = w.tail[:copy(w.tail, w.tail[len(w.tail)-w.Limit:])]
	}
	return len(data), nil
}

// Bytes returns what was kept. If the middle was cut, a line in its place says so, and no character is cut in two.
func (w *Writer) Bytes() (kept []byte, wasCut bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.total <= int64(w.Limit) {
		return slices.Concat(w.head, w.tail), false
	}
	head := WholeRunes(w.head)
	tail := w.tail[len(w.tail)-(w.Limit-len(w.head)):]
	for range utf8.UTFMax - 1 {
		if len(tail) > 0 && !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	cut := w.total - int64(len(head)+len(tail))
	return fmt.Appendf(nil, "%s\n[ferry cut %d of %d bytes here]\n%s", head, cut, w.total, tail), true
}

// WholeRunes drops a last character that is cut short.
func WholeRunes(data []byte) []byte {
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
