package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/session"
)

// A finder returns the sandbox that a verb's first argument names: Client.Enter, or Client.Session for a session's own verbs.
type finder func(ctx context.Context, ref string) (*ferry.Session, error)

// jobVerbs are the verbs for the commands in a sandbox, as `ferry` and `ferry session` both have them.
func (a *app) jobVerbs(find finder, prefix, word string) []*cobra.Command {
	return []*cobra.Command{a.psVerb(find, prefix, word), a.killVerb(find, prefix, word)}
}

func (a *app) psVerb(find finder, prefix, word string) *cobra.Command {
	const mostEnded = 10
	cmd := &cobra.Command{
		Use: "ps " + word, Short: "List the commands in a live run or session", Args: cobra.ExactArgs(1),
		Example: "  " + prefix + " ps dev",
	}
	if word == "RUN" {
		cmd.Use = "ps [RUN]"
		cmd.Args = cobra.MaximumNArgs(1)
	}
	all := cmd.Flags().BoolP("all", "a", false, fmt.Sprintf("list all that have ended, and not only the last %d", mostEnded))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := find(cmd.Context(), runArg(args))
		if err != nil {
			return err
		}
		jobs, err := s.Jobs(cmd.Context())
		if err != nil {
			return err
		}
		return emit(a.asJSON, jobs, func(out *table) {
			shown := slices.Clone(jobs)
			for ended := len(jobs) - len(running(jobs)); ended > mostEnded && !*all; ended-- {
				oldest := slices.IndexFunc(shown, hasEnded)
				shown = slices.Delete(shown, oldest, oldest+1)
			}
			listJobs(out, shown)
		})
	}
	return cmd
}

func hasEnded(job ferry.Job) bool { return job.Code != nil }

func running(jobs []ferry.Job) []ferry.Job { return slices.DeleteFunc(slices.Clone(jobs), hasEnded) }

func listJobs(out *table, jobs []ferry.Job) {
	out.row("ID", "STATE", "STARTED", "TTY", "COMMAND")
	for _, job := range jobs {
		state, tty := "running", "no"
		if hasEnded(job) {
			state = fmt.Sprint("exit ", *job.Code)
		}
		if job.Terminal {
			tty = "yes"
		}
		out.row(job.ID, state, ago(job.StartedAt), tty, commandLine(job.Command))
	}
}

// commandLine is a command in a few words.
func commandLine(args []string) string {
	const longest = 60
	if session.IsShell(args) {
		return "(shell)"
	}
	line := []rune(strings.Join(args, " "))
	if len(line) > longest {
		return string(line[:longest-3]) + "..."
	}
	return string(line)
}

// refOf is the word by which a hint names a sandbox.
func refOf(s *ferry.Session) string {
	if s.IsRun {
		return s.ID
	}
	return s.Name
}

// chooseJob returns the command whose id starts with typed, or for "" the only one that runs. verb is for the hint.
func (a *app) chooseJob(ctx context.Context, s *ferry.Session, typed, verb string) (ferry.Job, error) {
	jobs, err := s.Jobs(ctx)
	if err != nil {
		return ferry.Job{}, err
	}
	if typed == "" {
		jobs = running(jobs)
	}
	jobs = slices.DeleteFunc(jobs, func(job ferry.Job) bool { return !strings.HasPrefix(job.ID, typed) })
	switch ref := refOf(s); {
	case len(jobs) == 1:
		return jobs[0], nil
	case len(jobs) == 0 && typed == "":
		return ferry.Job{}, fault.New(fault.Usage, "no command is running in %s, which stays up", ref).WithKind(fault.NotFound).
			WithHint("`ferry shell %[1]s` opens a shell there, and `ferry ps %[1]s` lists the commands that have ended", ref)
	case len(jobs) == 0:
		return ferry.Job{}, fault.New(fault.Usage, "%s has no command %q", ref, typed).WithKind(fault.NotFound).
			WithHint("`ferry ps %s` lists its commands", ref)
	default:
		list := new(table)
		listJobs(list, jobs)
		_, _ = os.Stderr.Write(list.bytes())
		return ferry.Job{}, fault.New(fault.Usage, "%d commands in %s could be meant; nothing was done", len(jobs), ref).
			WithKind(fault.Ambiguous).WithHint("name one by its id: ferry %s %s %s", verb, ref, jobs[len(jobs)-1].ID)
	}
}

func (a *app) killVerb(find finder, prefix, word string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "kill " + word + " [ID]", Short: "End or signal one command in a live run or session", Args: cobra.RangeArgs(1, 2),
		Example: fmt.Sprintf("  %[1]s kill dev 5c1e\n  %[1]s kill -s HUP dev 5c1e", prefix),
	}
	signal := cmd.Flags().StringP("signal", "s", "", "send only the signal `NAME` (default: TERM, and KILL five seconds later)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		job, err := a.chooseJob(cmd.Context(), s, runArg(args[1:]), "kill")
		if err != nil {
			return err
		}
		if err := s.Signal(cmd.Context(), job.ID, *signal); err != nil {
			return err
		}
		printAnswer(a, job)
		a.printer.say("signalled command %s: %s", job.ID, commandLine(job.Command))
		return nil
	}
	return cmd
}

// attachToJob is `ferry attach` for a command that was started in a sandbox which was up. It reports false,
// and has done nothing, if the run itself is meant: its own command, or a session that has ended.
func (a *app) attachToJob(ctx context.Context, ref, id string) (isMeant bool, err error) {
	s, err := a.client.Enter(ctx, ref)
	var job ferry.Job
	if err == nil {
		job, err = a.chooseJob(ctx, s, id, "attach")
	}
	if id == "" && errors.Is(err, ferry.ErrNoSession) || err == nil && job.ID == s.ID {
		return false, nil
	}
	if err != nil {
		return true, err
	}
	console := newConsole(a.printer, job.Terminal && isTerminal(os.Stdout), false)
	if !console.keyboard && job.Terminal {
		// The end of a script's input must not log the command out.
		console.Stdin = nil
	}
	exit, err := s.Attach(ctx, job.ID, console.Streams)
	a.leaveJob(s, exit, console, err)
	return true, err
}

// leaveJob gives the terminal back after a command that was followed, and says how to return to one that goes on.
func (a *app) leaveJob(s *ferry.Session, exit *ferry.Exit, console *console, err error) {
	console.restore()
	failure, _ := errors.AsType[*ferry.Error](err)
	switch {
	case failure != nil && failure.Kind == ferry.KindCutOff:
		console.leaveScreen()
	case exit == nil:
	case exit.Code != nil:
		a.conclude(exit)
	default:
		console.leaveScreen()
		a.exitCode = console.signalCode()
		a.printer.say("the command goes on; come back with `ferry attach %s %s`", refOf(s), exit.ID)
	}
}
