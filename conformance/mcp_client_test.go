//go:build linux

package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A toolUser is the Go SDK's client, connected to one `ferry mcp`.
type toolUser struct {
	*world
	session *sdk.ClientSession
}

type arguments map[string]any

func shell(script string) []string { return []string{"sh", "-ec", script} }

// A toolAnswer has the fields of every tool's answer.
type toolAnswer struct {
	ID, State, Node, Output, Error, Text, Job string
	Truncated, Reused                         bool
	ExitCode                                  *int  `json:"exit_code"`
	CheckExitCode                             *int  `json:"check_exit_code"`
	TimedOut                                  bool  `json:"timed_out"`
	NextOffset                                int64 `json:"next_offset"`
	TotalBytes                                int64 `json:"total_bytes"`

	Changes, Conflicts, Withheld, Blocked, Runs, Sessions []string
	LeftOut                                               []string `json:"left_out"`
	Attempts                                              []toolAnswer
}

func (w *world) serveMCP(flags ...string) *toolUser {
	w.Helper()
	var stderr bytes.Buffer
	cmd := w.command(append([]string{"ferry", "mcp"}, flags...)...)
	cmd.Stderr = &stderr
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).
		Connect(w.Context(), &sdk.CommandTransport{Command: cmd, TerminateDuration: patience}, nil)
	w.check(err)
	w.Cleanup(func() {
		if err := session.Close(); err != nil || stderr.Len() > 0 {
			w.Errorf("the server ended with %v:\n%s", err, &stderr)
		}
	})
	return &toolUser{w, session}
}

func (u *toolUser) try(ctx context.Context, tool string, args arguments) (answer toolAnswer, refusal string) {
	u.Helper()
	result, err := u.session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		return answer, err.Error()
	}
	text := result.Content[0].(*sdk.TextContent).Text
	if result.IsError {
		return answer, text
	}
	u.check(json.Unmarshal([]byte(text), &answer))
	return answer, ""
}

// call wants a tool to succeed.
func (u *toolUser) call(tool string, args arguments) toolAnswer {
	u.Helper()
	answer, refusal := u.try(u.Context(), tool, args)
	if refusal != "" {
		u.Fatalf("%s %v: %.2000s", tool, args, refusal)
	}
	return answer
}

// refuses wants a tool to fail, and to say so in these words.
func (u *toolUser) refuses(tool string, args arguments, words string) {
	u.Helper()
	if answer, refusal := u.try(u.Context(), tool, args); !strings.Contains(refusal, words) {
		u.Errorf("%s %v: got %+v and the error %q, want one with %q", tool, args, answer, refusal, words)
	}
}

// finish waits until a run has ended, however slow the machine is.
func (u *toolUser) finish(answer toolAnswer) toolAnswer {
	u.Helper()
	for answer.State == "running" {
		before := answer.Output
		answer = u.call("wait", arguments{"run": answer.ID})
		answer.Output = before + answer.Output
	}
	return answer
}

// runs makes a trip whose command must succeed.
func (u *toolUser) runs(script string, more arguments) toolAnswer {
	u.Helper()
	args := arguments{"command": shell(script)}
	for name, value := range more {
		args[name] = value
	}
	answer := u.finish(u.call("run", args))
	if answer.ExitCode == nil || *answer.ExitCode != 0 {
		u.Fatalf("%q ended as %+v", script, answer)
	}
	return answer
}

// readAll follows a tool's pages to their end.
func (u *toolUser) readAll(tool string, args arguments) (text string) {
	u.Helper()
	for more := true; more; {
		page := u.call(tool, args)
		text, more, args["offset"] = text+page.Text, page.Truncated, page.NextOffset
	}
	return text
}
