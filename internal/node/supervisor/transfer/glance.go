//go:build linux

package transfer

import (
	"context"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/tree"
)

// A Difference is how a tree differs from the snapshot that Against names.
type Difference struct {
	Against tree.Key
	Changes tree.Patch
}

// Glancer returns a function that finds the changes so far to each tree, and pauses no process for that.
// The function must not run beside itself, an Exchange or Capture.
func (s *Trees) Glancer() func(context.Context) ([]Difference, error) {
	glancers := make([]workspace.Glancer, len(s.Workspace.Trees))
	return func(ctx context.Context) (found []Difference, err error) {
		for i, t := range s.Workspace.Trees {
			changes, err := glancers[i].Changes(ctx, t, s.spec.Started)
			if err != nil {
				return nil, err
			}
			found = append(found, Difference{Against: t.Keys.Files, Changes: changes})
		}
		return found, nil
	}
}
