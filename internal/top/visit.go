package top

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/display"
)

// A visit hands the terminal to another ferry command. That is a process of its own, so that
// nothing of it is left to read the keyboard or catch a signal once the view is back.
type visit struct {
	*exec.Cmd
	run, name string
	// greeting says how to come back.
	greeting string
	// height is the terminal's.
	height int
}

func (m *model) newVisit(r *ferry.Result) visit {
	return visit{Cmd: exec.Command(m.options.Program), run: r.ID, name: nameOf(r), height: m.height}
}

// with returns the visit for a verb and its arguments.
func (v visit) with(greeting string, args ...string) visit {
	v.greeting = greeting
	v.Args = append(v.Args, args...)
	return v
}

func (m *model) attach(r *ferry.Result) tea.Cmd {
	m.busy[r.ID] = "attaching"
	v := m.newVisit(r)
	return func() tea.Msg { return prepareAttach(m.ctx, m.library, v) }
}

// prepareAttach returns a visit, or else an outcome. It asks the node once more, since an attach to a run that has just
// ended would land it. In a session it takes the command that was started last, of those that still run.
func prepareAttach(ctx context.Context, from library, v visit) tea.Msg {
	r, err := from.Show(ctx, v.run)
	switch {
	case err != nil:
		return outcome{run: v.run, err: err}
	case r.NodeError != nil:
		return outcome{run: v.run, err: r.NodeError}
	case !isLive(r):
		return outcome{run: v.run, text: v.name + " has ended."}
	}
	target, hasTerminal := []string{r.ID}, r.Terminal
	if r.Session != "" {
		jobs, err := from.jobs(ctx, r.ID)
		jobs = slices.DeleteFunc(jobs, func(job ferry.Job) bool { return job.Code != nil })
		if len(jobs) == 0 {
			return outcome{run: v.run, text: "No command is running in " + v.name + "; s opens a shell there.", err: err}
		}
		latest := jobs[len(jobs)-1]
		target = append(target, latest.ID)
		hasTerminal = latest.Terminal
	}
	if hasTerminal {
		return v.with("has your keys now; Ctrl-] then d goes back to top", slices.Concat([]string{"attach", "--"}, target)...)
	}
	// An attach would have no key that leaves it, and Ctrl-C would end the command.
	return v.with("has no terminal; this follows its output until Ctrl-C", slices.Concat([]string{"logs", "--follow", "--"}, target)...)
}

func (m *model) shell(r *ferry.Result) tea.Cmd {
	if r.NodeError != nil {
		m.outcome.err = r.NodeError
		return nil
	}
	return m.newVisit(r).with("gets a shell; `exit` goes back to top", "shell", r.ID).command()
}

func (v visit) command() tea.Cmd {
	return tea.Exec(v, func(err error) tea.Msg {
		if _, hasRun := errors.AsType[*exec.ExitError](err); err != nil && !hasRun {
			return outcome{run: v.run, err: err}
		}
		return outcome{run: v.run, text: "Back from " + v.name + "."}
	})
}

// Run leaves an error of ferry's own on the screen, with its hint, until the user has read it.
func (v visit) Run() error {
	// What an earlier visit has left could pass for this run's. It is scrolled away, and not erased.
	blankScreen := strings.Repeat("\n", v.height) + ansi.CursorHomePosition
	_, _ = fmt.Fprintf(v.Stdout, "%sferry: %s %s\n", blankScreen, display.Printable(v.name), v.greeting)
	err := v.Cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && isFerrys(ferry.Code(exit.ExitCode())) {
		_, _ = fmt.Fprintf(v.Stdout, "ferry: that ended with exit code %d; Enter goes back to top ", exit.ExitCode())
		_, _ = bufio.NewReader(v.Stdin).ReadString('\n')
	}
	return err
}

func isFerrys(code ferry.Code) bool {
	return code == ferry.CodeUsage || code >= ferry.CodeNoNode && code <= ferry.CodeRefused
}

func (v visit) SetStdin(from io.Reader) { v.Stdin = from }
func (v visit) SetStdout(to io.Writer)  { v.Stdout = to }
func (v visit) SetStderr(to io.Writer)  { v.Stderr = to }
