package glance

import (
	"context"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/runs"
)

// A Choice picks the runs to tell of, newest first.
type Choice func(*call.Call, *runs.Catalog) []*runs.Run

type choiceKey struct{}

// WithChoice returns a context under which the library lists only the chosen runs. It is for a
// caller that shows few of them, and must not pay for thousands of past ones.
func WithChoice(ctx context.Context, choose Choice) context.Context {
	return context.WithValue(ctx, choiceKey{}, choose)
}

// Lister returns a function that lists every run, or those that the context's Choice picks.
func Lister(ctx context.Context, c *call.Call) func() []*runs.Run {
	lister := c.Home.Lister()
	if choose, ok := ctx.Value(choiceKey{}).(Choice); ok {
		return func() []*runs.Run { return choose(c, lister.Catalog()) }
	}
	return lister.All
}
