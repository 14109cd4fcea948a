package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/glance"
	"github.com/ferry/ferry/internal/settings"
)

func (a *app) sessionVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "session", Short: "Keep a sandbox for many commands",
		Long: `A session is a sandbox that stays, with a copy of this checkout in it. Commands run
in it side by side. Edits move only by push and pull, and down holds any that are left.`,
		Example: `  ferry session up dev
  ferry session exec dev -- make test
  ferry session pull dev && ferry session down dev`,
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().BoolVar(&a.asJSON, "json", false, "print JSON, for an error too")
	cmd.AddCommand(a.upVerb(), a.forkVerb(), a.execVerb(), a.sessionLogsVerb(), a.pushVerb(), a.pullVerb(), a.cpVerb())
	cmd.AddCommand(a.jobVerbs(a.client.Session, "ferry session", "NAME")...)
	cmd.AddCommand(a.sessionPortVerb(), a.downVerb(), a.sessionsVerb())
	return cmd
}

// printLine prints one value as a line of JSON.
func printLine[T any](value T) {
	var line bytes.Buffer
	_ = json.Compact(&line, encodeJSON(value))
	_, _ = fmt.Println(&line) // a reader that has gone learns nothing either way
}

// printAnswer prints a verb's one record, if --json asks for it.
func printAnswer[T any](a *app, value T) {
	if a.asJSON {
		a.answered = true
		printLine(value)
	}
}

// progressLine is a line of `session up --json`.
type progressLine struct {
	Phase  ferry.Phase `json:"phase,omitempty"`
	Done   int64       `json:"done,omitempty"`
	Total  int64       `json:"total,omitempty"`
	Notice string      `json:"notice,omitempty"`
	*ferry.Session
}

func (a *app) upVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "up NAME [flags]", Short: "Start a session, or reuse the one of that name if its settings are the same",
		Args:    cobra.ExactArgs(1),
		Example: "  ferry session up dev --on big --net packages --setup 'npm ci'\n  ferry session up scan --image python:3.13 --json",
	}
	given := optionFlags(cmd, settings.SessionUp)
	cmd.Flags().SetInterspersed(true)
	a.quietFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		console := newConsole(a.printer, false, false)
		options := given()
		options.Streams = ferry.Streams{Stdout: console.apart, Stderr: console.apart, Signals: console.Signals, Leave: console.Leave}
		if a.asJSON {
			a.client.Notify = func(event ferry.Event) {
				if event.Phase != ferry.Ready && event.Phase != ferry.Ended {
					printLine(progressLine{Phase: event.Phase, Done: event.Done, Total: event.Total, Notice: event.Notice})
				}
			}
		}
		s, err := a.client.Open(cmd.Context(), args[0], options)
		if err != nil {
			return err
		}
		if isClosed(console.Leave) {
			a.exitCode = console.signalCode()
			a.printer.say("session %[1]s goes on starting; `ferry session up %[1]s` waits for it", s.Name)
			return nil
		}
		printAnswer(a, progressLine{Phase: ferry.Ready, Session: s})
		if s.Reused {
			a.printer.say("session %s is up already (%s)", s.Name, s.Node)
			return nil
		}
		if r, err := a.client.Show(glance.WithoutChanges(cmd.Context()), s.ID); err == nil {
			a.printer.summarizeSending(r)
		}
		a.printer.say("session %[1]s is up (%[2]s); run commands with `ferry session exec %[1]s -- COMMAND`", s.Name, s.Node)
		a.printer.warnOfDeadline("session "+s.Name, s.Deadline)
		return nil
	}
	return cmd
}

// onSession makes cmd a verb whose first argument names a session.
func (a *app) onSession(cmd *cobra.Command, work func(s *ferry.Session, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.client.Session(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return work(s, args[1:])
	}
	return cmd
}

func (a *app) pullVerb() *cobra.Command {
	var options ferry.PullOptions
	cmd := &cobra.Command{
		Use: "pull NAME", Short: "Land the session's edits here, merged with yours", Args: cobra.ExactArgs(1),
		Example: "  ferry session pull dev\n  ferry session pull --hold dev && ferry diff",
	}
	switchFlag(cmd, &options.Hold, "hold", "fetch the edits but do not land them")
	a.quietFlag(cmd)
	return a.onSession(cmd, func(s *ferry.Session, _ []string) error {
		r, err := s.Pull(cmd.Context(), options)
		if r == nil {
			return err
		}
		printAnswer(a, r)
		switch a.printer.summarizeNetwork(r); {
		case r.ID != "":
			a.printer.summarize(r)
		case len(r.LeftOut) > 0:
			a.printer.say("nothing came home from session %s", s.Name)
			a.printer.warn("left out: %s", some(r.LeftOut, 10, noted))
		default:
			a.printer.say("session %s has nothing new", s.Name)
		}
		return err
	})
}

func (a *app) pushVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "push NAME", Short: "Take your edits into the session, merged with its own", Example: "  ferry session push dev",
		Args: cobra.ExactArgs(1),
	}
	a.quietFlag(cmd)
	return a.onSession(cmd, func(s *ferry.Session, _ []string) error {
		pushed, err := s.Push(cmd.Context())
		if pushed == nil {
			return err
		}
		failure, _ := errors.AsType[*ferry.Error](err)
		printAnswer(a, struct {
			*ferry.Pushed
			Error *ferry.Error `json:"error"`
		}{pushed, failure})
		switch {
		case err != nil:
			for _, conflict := range pushed.Conflicts[min(1, len(pushed.Conflicts)):min(11, len(pushed.Conflicts))] {
				a.printer.warn("conflict: %s", noted(conflict))
			}
			return err
		case len(pushed.Changes) == 0 && len(pushed.Skipped) > 0:
			a.printer.say("session %s has all your edits that can be sent", s.Name)
		case len(pushed.Changes) == 0:
			a.printer.say("session %s has all your edits already", s.Name)
		default:
			a.printer.say("pushed %s", describeChanges(pushed.Changes))
		}
		if len(pushed.Merged) > 0 {
			a.printer.say("merged with the session's edits: %s", some(pushed.Merged, 5, itself))
		}
		a.printer.summarizeSending(&ferry.Result{Skipped: pushed.Skipped, Withheld: pushed.Withheld})
		return nil
	})
}

// downed is what `session down --json` says of one session.
type downed struct {
	Name string `json:"name"`
	// Run is null for a session that was not up.
	Run   *ferry.Result `json:"run"`
	Error *ferry.Error  `json:"error"`
}

func (a *app) downVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "down NAME...", Short: "End sessions, and hold the edits that were not pulled",
		Example: "  ferry session down dev\n  ferry session down --all",
	}
	all := cmd.Flags().Bool("all", false, "end every session")
	discard := cmd.Flags().Bool("discard", false, "drop the edits that were not pulled; this cannot be undone")
	a.quietFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if *all == (len(names) > 0) {
			return fault.New(fault.Usage, "name the sessions to end, or pass --all")
		}
		if *all {
			sessions, err := a.client.Sessions(cmd.Context())
			if err != nil {
				return err
			}
			for _, s := range sessions {
				names = append(names, s.Name)
			}
		}
		list := make([]downed, len(names))
		for i, name := range names {
			list[i] = a.down(cmd, name, *discard)
			if failure := list[i].Error; failure != nil {
				a.printer.failure(failure)
				a.exitCode = cmp.Or(a.exitCode, int(failure.Code))
			}
		}
		if len(list) == 1 && !*all {
			printAnswer(a, list[0])
		} else {
			printAnswer(a, list)
		}
		return nil
	}
	return cmd
}

func (a *app) down(cmd *cobra.Command, name string, discard bool) (d downed) {
	d.Name = name
	s, err := a.client.Session(cmd.Context(), name)
	if errors.Is(err, ferry.ErrNoSession) {
		a.printer.say("session %s is not up", name)
		return d
	} else if err == nil && discard {
		d.Run, err = s.Discard(cmd.Context())
	} else if err == nil {
		d.Run, err = s.Down(cmd.Context())
	}
	if err != nil {
		d.Error = asError(err, cmd)
	}
	if discard && err == nil && len(d.Run.Changes) > 0 {
		a.printer.say("session %s is down; discarded %s", name, describeChanges(d.Run.Changes))
	} else if discard && err == nil {
		a.printer.say("session %s is down", name)
	} else if d.Run != nil && slices.Contains([]ferry.State{ferry.Held, ferry.Unchanged}, d.Run.State) {
		a.printer.summarizeNetwork(d.Run)
		a.printer.say("session %s is down", name)
		if d.Run.State == ferry.Held || len(d.Run.LeftOut) > 0 {
			a.printer.summarize(d.Run)
		}
	} else if d.Run != nil {
		a.printer.warnOfDeadline("session "+name, d.Run.Deadline)
	}
	return d
}

func (a *app) sessionsVerb() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Short: "List sessions", Example: "  ferry session ls --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sessions, err := a.client.Sessions(cmd.Context())
			if err != nil {
				return err
			}
			return emit(a.asJSON, sessions, func(out *table) {
				out.row("SESSION", "STATE", "NODE", "SANDBOX", "STARTED", "CHECKOUT", "RUN")
				for _, s := range sessions {
					state := "up"
					if s.Ended {
						state = "ended (ferry session down)"
					}
					out.row(s.Name, state, s.Node, cmp.Or(s.Image, s.Sandbox), ago(s.StartedAt), filepath.Base(s.Dir), s.ID)
				}
			})
		},
	}
}
