package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/session"
	"github.com/ferry/ferry/internal/watch"
)

// WatchNews is what a watch has just done. Paths are as in a Result.
type WatchNews struct {
	// Landed lists the changes that came home, and Sent those that went to the sandbox.
	Landed, Sent []Change
	// Merged lists the landed files that got the edits of both sides.
	Merged []string
	// Held lists files that cannot land. HeldAs is the id of the run that has the sandbox's versions of them, for Diff and Apply.
	Held   []Note
	HeldAs string
}

// Watched is how a watch has ended.
type Watched struct {
	// Landed is one run with all that the watch has landed, for Diff and Undo. Held has what could not land. Each may be nil.
	Landed, Held *Result
	// Ended says that the run or session has ended. Its own result has whatever did not land.
	Ended bool
}

// Watch keeps the checkout and the sandbox in step both ways, by the rules of Pull and Push, until the sandbox or
// ctx ends. Either is followed by a last round, and is no error. A conflict holds only its own file. tell, which may be
// nil, is called after each step. The phase [Ready] comes whenever a connection has brought both sides in step.
func (s *Session) Watch(ctx context.Context, tell func(WatchNews)) (watched Watched, err error) {
	report := func(n watch.News) {
		if tell != nil {
			tell(WatchNews{
				Landed: changesAt(n.Tree, n.Landed), Sent: changesAt(n.Tree, n.Sent), Merged: pathsAt(n.Tree, n.Merged),
				Held: notesAt(n.Tree, n.Held), HeldAs: n.HeldAs,
			})
		}
	}
	err = s.owner().anywhere(context.WithoutCancel(ctx), func(k *call.Call) error {
		return session.Use(k, s.Name, s.ID, func(live session.Live) error {
			outcome, err := watch.Run(ctx, k, live.Run(), report)
			watched.Ended = outcome.Ended
			watched.Landed, _ = conclude(outcome.Landed, nil)
			watched.Held, _ = conclude(outcome.Held, nil)
			return err
		})
	})
	return watched, err
}
