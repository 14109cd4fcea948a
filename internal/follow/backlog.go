package follow

import (
	"bytes"
	"io"
	"regexp"
	"sync"
)

// mostBacklog is how much of a pty's earlier output a terminal that attaches is shown.
const mostBacklog = 128 << 10

// staleSequence matches what must not reach a terminal a second time. That is above all a question, whose answer
// the program now in front would take for typing. A write to the clipboard and a notification are stale too.
var staleSequence = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b\[(?:[?>=]?[0-9;]*[cn]|>[0-9]*q|\?u|\??[0-9]+\$p|(?:1[1-9]|2[01])(?:;[0-9]+)?t)` +
		`|\x1b\](?:[0-9;]+\?|(?:52|9|777);[^\x07\x1b]*)(?:\x07|\x1b\\)` +
		`|\x1bP[+$]q[^\x1b]*\x1b\\`)
})

// A backlog passes on a pty's output, of which the first bytes were written before this terminal came.
type backlog struct {
	to io.Writer
	// missing counts the earlier bytes that are still to come, and held has the others.
	missing int
	held    []byte
	// isCut says that the earlier bytes start anywhere, perhaps inside a sequence.
	isCut bool
}

func (b *backlog) Write(output []byte) (int, error) {
	if b.missing == 0 {
		return b.to.Write(output)
	}
	earlier := min(len(output), b.missing)
	b.held = append(b.held, output[:earlier]...)
	b.missing -= earlier
	if b.missing > 0 {
		return len(output), nil
	}
	if start := bytes.IndexAny(b.held, "\n\x1b"); b.isCut && start > 0 {
		b.held = b.held[start:]
	}
	_, err := b.to.Write(append(staleSequence().ReplaceAll(b.held, nil), output[earlier:]...))
	b.held = nil
	return len(output), err
}
