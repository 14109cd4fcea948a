package mcp

import (
	"cmp"
	"context"

	"github.com/ferry/ferry"
)

func (s *server) addResultTools() {
	addTool(s, "diff", reads, "Read what a run changed, as a patch, a page at a time.", (*call).diff)
	addTool(s, "drop", mayLose, "Discard a run's result for good. It touches no file of the checkout.", (*call).drop)
	if !s.NoApply {
		addTool(s, "apply", mayLose, "Land a held result in the checkout, merged with the edits made there, whole or not at all.",
			(*call).apply)
		addTool(s, "undo", mayLose, "Take back what a run landed, and keep edits made since.", (*call).undo)
	}
}

type diffArgs struct {
	runArg
	Stat bool `json:"stat,omitempty" jsonschema:"only a line for each file"`
	offsetArg
}

func (c *call) diff(ctx context.Context, args diffArgs) (page, error) {
	id, err := c.find(ctx, args.Run)
	part, offsetErr := c.window(args.Offset)
	if err := cmp.Or(err, offsetErr); err != nil {
		return page{}, err
	}
	err = c.client.Diff(ctx, id, part, ferry.DiffOptions{Stat: args.Stat, Width: 200, Masked: true})
	return c.page(part), err
}

// undoArgs offer no way to overwrite: only the user gives up the user's edits.
type undoArgs struct {
	runArg
	Markers bool `json:"markers,omitempty" jsonschema:"write conflicts into the files, instead of writing nothing"`
}

func (a undoArgs) resolve() ferry.Resolve {
	if a.Markers {
		return ferry.MarkConflicts
	}
	return ferry.HoldConflicts
}

type applyArgs struct {
	undoArgs
	Paths []string `json:"paths,omitempty" jsonschema:"land only these files and folders, spelt as in the run's changes"`
}

func (c *call) apply(ctx context.Context, args applyArgs) (record, error) {
	id, err := c.find(ctx, args.Run)
	if err != nil {
		return record{}, err
	}
	// A run's changes count from the checkout's top, wherever the server was started.
	c.client.Dir = c.root
	r, err := c.client.Apply(ctx, id, ferry.ApplyOptions{Paths: args.Paths, Guarded: true, Resolve: args.resolve()})
	if failure := failureOf(err); failure != nil && failure.Code == ferry.CodeRefused {
		failure.Hint = "only the user can land that, with `ferry apply`"
	}
	return c.answer(r, err)
}

func (c *call) undo(ctx context.Context, args undoArgs) (record, error) {
	id, err := c.find(ctx, args.Run)
	if err != nil {
		return record{}, err
	}
	return c.answer(c.client.Undo(ctx, id, args.resolve()))
}

type dropped struct {
	Dropped string `json:"dropped"`
}

func (c *call) drop(ctx context.Context, args runArg) (dropped, error) {
	id, err := c.find(ctx, args.Run)
	if err == nil {
		_, err = c.client.Drop(ctx, id, ferry.DropOptions{})
	}
	return dropped{id}, err
}
