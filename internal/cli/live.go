package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/session"
)

// errorsAsJSON is the annotation of a verb whose --json is that of a session's verbs.
const errorsAsJSON = "errors as JSON"

func printsErrorsAsJSON(verb *cobra.Command) bool {
	return verb.Annotations[errorsAsJSON] != "" || verb.InheritedFlags().Lookup("json") != nil
}

// liveVerbs are those that reach into any run or session.
func (a *app) liveVerbs() []*cobra.Command {
	verbs := append([]*cobra.Command{a.runExecVerb(), a.runCopyVerb()}, a.jobVerbs(a.client.Enter, "ferry", "RUN")...)
	for _, verb := range verbs {
		verb.Flags().BoolVar(&a.asJSON, "json", false, "print JSON, for an error too")
		verb.Annotations = map[string]string{errorsAsJSON: "yes"}
	}
	return append([]*cobra.Command{a.shellVerb()}, verbs...)
}

func (a *app) shellVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "shell [RUN]", Short: "Open a shell in a live run or session, or on the result of one that has ended",
		Args: cobra.MaximumNArgs(1), Example: "  ferry shell\n  ferry shell dev      # Ctrl-] then d detaches",
	}
	a.quietFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options := ferry.ExecOptions{Command: session.ShellCommand(), Timeout: -1}
		return a.execInRun(cmd.Context(), runArg(args), options, false)
	}
	return cmd
}

func (a *app) runExecVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "exec RUN [flags] -- COMMAND [ARG...]",
		Short:   "Run a command in a live run or session, or on the result of one that has ended",
		Example: "  ferry exec last -- git status\n  ferry exec 3fa9 --cwd web -d -- npm start",
	}
	options, forcePty := a.execFlags(cmd, "exec takes a run and a command", "ferry exec last -- git status")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.execInRun(cmd.Context(), args[0], *options, *forcePty)
	}
	return cmd
}

// execInRun runs a command in the sandbox of the run that ref names, or else on its result.
func (a *app) execInRun(ctx context.Context, ref string, options ferry.ExecOptions, forcePty bool) error {
	s, err := a.client.Enter(ctx, ref)
	if err != nil && !errors.Is(err, ferry.ErrNoSession) {
		return err
	}
	console := a.execConsole(options, forcePty)
	if err == nil {
		a.greet(s, console, options)
		if err = a.execIn(ctx, s, options, console); !errors.Is(err, ferry.ErrNoSession) {
			return err
		}
		ref = s.ID
		a.printer.onPhase = console.phase
	}
	return a.visit(ctx, ref, options, console)
}

// greet has a shell in a run say, once it has started, what it is part of.
func (a *app) greet(s *ferry.Session, console *console, options ferry.ExecOptions) {
	if !s.IsRun || !console.keyboard || !session.IsShell(options.Command) {
		return
	}
	a.printer.onPhase = func(phase ferry.Phase) {
		if phase == ferry.Started {
			a.printer.say("what you change in run %s is part of its result, and this shell closes when its command ends", s.ID)
		}
		console.phase(phase)
	}
}

// visit runs a command on the result of a run that has ended.
func (a *app) visit(ctx context.Context, ref string, options ferry.ExecOptions, console *console) error {
	var r *ferry.Result
	options.Streams = console.Streams
	_, err := a.record(&options.Streams, func() (_ *ferry.Exit, err error) {
		if r, err = a.client.Visit(ctx, ref, options); r == nil {
			return nil, err
		}
		return &ferry.Exit{ID: r.ID, Code: r.ExitCode, TimedOut: r.TimedOut, OutOfMemory: r.OutOfMemory}, err
	})
	console.restore()
	if r == nil {
		return err
	}
	a.exitCode = console.signalCode()
	if r.ExitCode != nil {
		a.exitCode = *r.ExitCode
	}
	if r.State == ferry.Running {
		console.leaveScreen()
	}
	if err == nil && options.Detach && !a.asJSON {
		_, _ = fmt.Println(r.ID)
	}
	if r.State == ferry.Unchanged && len(r.LeftOut) == 0 {
		r.ID = "" // no record of it is left to speak of
	}
	a.printer.summarizeNetwork(r)
	a.printer.summarize(r)
	if r.State == ferry.Held {
		a.printer.say("that is the result of run %s with your edits; that run itself is as it was", r.From)
	}
	return err
}

// jobLogs is `ferry logs` for one command in a sandbox.
func (a *app) jobLogs(ctx context.Context, ref, id string, follow bool) error {
	s, err := a.client.Enter(ctx, ref)
	if err != nil {
		return err
	}
	// A whole id needs no list, which a session of the first release cannot give.
	if len(id) != len(s.ID) {
		job, err := a.chooseJob(ctx, s, id, "logs")
		if err != nil {
			return err
		}
		id = job.ID
	}
	if id == s.ID {
		return a.client.Logs(ctx, id, os.Stdout, os.Stderr, follow)
	}
	return a.printLogs(ctx, s, id, follow)
}
