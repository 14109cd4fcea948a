package landing

import (
	"context"
	"errors"
	"time"

	"github.com/ferry/ferry/internal/tree"
)

var errOpenForWriting = errors.New("a program here has it open for writing, and would go on writing to the old file; end that program")

// writerPatience lets a program finish saving a file, or finish starting another that has inherited it.
const writerPatience = 2 * time.Second

// checkWriters fails if a program can still write to a file that has been replaced, through
// a descriptor or a mapping. No path leads to the file now, so none can open it after the check.
// A file that is only deleted passes, as it would with rm.
func (c *Checkout) checkWriters(ctx context.Context, j *journal, b stagingDirs) error {
	deadline := time.Now().Add(writerPatience)
	return tree.InParallel(ctx, c.workers, len(j.steps), func(i int) error {
		s := &j.steps[i]
		if !s.Before.Mode.IsFile() || !s.After.Mode.IsFile() {
			return nil
		}
		if !awaitWriters(b.slot(j, i), deadline) {
			return atPath(s.Path, errOpenForWriting)
		}
		return nil
	})
}

// awaitWriters reports whether, by the deadline, no program is known to have the file open for writing.
func awaitWriters(file place, deadline time.Time) bool {
	for hasWriter(file) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}
	return true
}
