package top

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"

	tea "charm.land/bubbletea/v2"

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
}

func (m *model) visit(r *ferry.Result, greeting string, args ...string) visit {
	return visit{Cmd: exec.Command(m.options.Program, append(args, r.ID)...), run: r.ID, name: nameOf(r), greeting: greeting}
}

// attach asks the node once more, since an attach to a run that has just ended would land it.
func (m *model) attach(r *ferry.Result) tea.Cmd {
	if !r.Terminal && r.Session == "" {
		// An attach would have no key that leaves it, and Ctrl-C would end the command.
		return m.visit(r, "has no terminal, so this only follows its output; Ctrl-C goes back to top", "logs", "--follow").command()
	}
	attach := m.visit(r, "has your keys now; Ctrl-] then d goes back to top", "attach")
	m.busy[r.ID] = "attaching"
	return func() tea.Msg {
		now, err := m.library.Show(m.ctx, r.ID)
		switch {
		case err != nil:
			return outcome{run: r.ID, err: err}
		case now.NodeError != nil:
			return outcome{run: r.ID, err: now.NodeError}
		case !isLive(now):
			return outcome{run: r.ID, text: nameOf(r) + " has ended."}
		}
		return attach
	}
}

func (m *model) shell(r *ferry.Result) tea.Cmd {
	if r.NodeError != nil {
		m.outcome.err = r.NodeError
		return nil
	}
	return m.visit(r, "gets a shell; `exit` goes back to top", "shell").command()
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
	_, _ = fmt.Fprintf(v.Stdout, "\nferry: %s %s\n", display.Printable(v.name), v.greeting)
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
