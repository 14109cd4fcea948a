package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/session"
)

// Fork starts a session for each of names, on the same node and with the same settings and rights. Each has a
// copy of this one's files as they are now, with unpulled edits, ignored files and the home folder, and none
// of its processes. No set-up runs. If a name is taken or a fork cannot be started, none is left.
func (s *Session) Fork(ctx context.Context, names ...string) (forks []*Session, err error) {
	err = s.use(ctx, func(live session.Live) error {
		started, err := live.Fork(ctx, names)
		for _, run := range started {
			forks = append(forks, s.owner().describeSession(run))
		}
		return err
	})
	return forks, err
}
