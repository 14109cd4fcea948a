package mcp

import (
	"errors"
	"strings"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/excerpt"
)

// A record is as much of a run's as a model needs, with every list bounded.
type record struct {
	ID            string          `json:"id,omitempty"`
	State         ferry.State     `json:"state" jsonschema:"running, landed, held, unchanged, undone or failed"`
	Node          string          `json:"node,omitempty"`
	Attempt       *int            `json:"attempt,omitempty"`
	ExitCode      *int            `json:"exit_code,omitempty"`
	CheckExitCode *int            `json:"check_exit_code,omitempty"`
	TimedOut      bool            `json:"timed_out,omitempty"`
	OutOfMemory   bool            `json:"out_of_memory,omitempty"`
	Lines         *ferry.Lines    `json:"lines,omitempty"`
	Usage         *ferry.Usage    `json:"usage,omitempty" jsonschema:"the tokens that the command used"`
	Error         string          `json:"error,omitempty"`
	ErrorKind     ferry.ErrorKind `json:"error_kind,omitempty"`

	Changes   []string `json:"changes,omitempty"`
	Conflicts []string `json:"conflicts,omitempty"`
	Merged    []string `json:"merged,omitempty" jsonschema:"files that got the edits of both sides"`
	Marked    []string `json:"marked,omitempty" jsonschema:"files that got conflict markers"`
	LeftOut   []string `json:"left_out,omitempty" jsonschema:"changes that only the user can land"`
	Commits   []string `json:"commits,omitempty"`
	Withheld  []string `json:"withheld,omitempty" jsonschema:"secrets that the command did not get"`
	Blocked   []string `json:"blocked,omitempty" jsonschema:"hosts that the command was not allowed to reach"`
	Notices   []string `json:"notices,omitempty"`
	output
}

func failureOf(err error) *ferry.Error {
	failure, _ := errors.AsType[*ferry.Error](err)
	return failure
}

func (c *call) describe(r *ferry.Result) record {
	described := record{
		ID: r.ID, State: r.State, Node: r.Node, Attempt: r.Attempt, ExitCode: r.ExitCode, CheckExitCode: r.CheckExitCode,
		TimedOut: r.TimedOut, OutOfMemory: r.OutOfMemory, Lines: r.Lines, Usage: r.Usage,
		Changes: listOf(c, r.Changes, changeLine), Conflicts: listOf(c, r.Conflicts, noteLine), LeftOut: listOf(c, r.LeftOut, noteLine),
		Merged: c.list(r.Merged), Marked: c.list(r.Marked), Withheld: listOf(c, r.Withheld, withheldLine), Blocked: c.list(r.Blocked),
		Commits: listOf(c, r.Commits, func(commit ferry.Commit) string { return commit.ID + " " + commit.Subject }),
		Notices: c.takeNotices(),
	}
	if r.Error != nil {
		described.Error = c.explain(r.Error)
		described.ErrorKind = r.Error.Kind
	}
	return described
}

// answer is for a tool that acts on a run. Its error lists the conflicts, if those are the cause.
func (c *call) answer(r *ferry.Result, err error) (record, error) {
	if failure := failureOf(err); failure != nil && r != nil && len(r.Conflicts) > 1 && failure.Code == ferry.CodeHeld {
		return record{}, c.withConflicts(failure, r.Conflicts)
	} else if err != nil {
		return record{}, err
	}
	return c.describe(r), nil
}

func (c *call) withConflicts(failure *ferry.Error, conflicts []ferry.Note) error {
	listed := *failure
	listed.Message += "\n" + strings.Join(listOf(c, conflicts, noteLine), "\n")
	return &listed
}

// outcome is for a tool that makes a result. Once there is a run to go on with,
// what went wrong is part of its record, beside its id and its output.
func (c *call) outcome(r *ferry.Result, err error, printed *excerpt.Writer) (record, error) {
	if r == nil || err != nil && r.State == ferry.Failed && outputOf(printed).Output == "" {
		return record{}, err
	}
	c.keepRenewing(r)
	described := c.describe(r)
	described.output = outputOf(printed)
	return described, nil
}

// keepRenewing serves a run that nothing follows, for as long as the server lives.
func (c *call) keepRenewing(r *ferry.Result) {
	if r.State == ferry.Running && len(r.Logins) > 0 {
		go func() { _ = c.Client.RenewLogins(c.serving, r.ID) }() // the agent says so if its login ends
	}
}

func listOf[T any](c *call, items []T, line func(T) string) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = line(item)
	}
	return c.list(lines)
}

func changeLine(change ferry.Change) string { return string(change.Kind) + " " + change.Path }
func noteLine(note ferry.Note) string       { return note.Path + ": " + note.Reason }
func withheldLine(w ferry.Withheld) string  { return w.Path }
