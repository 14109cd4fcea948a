package cli

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
)

// resolveFlags declares --markers and the flag, named overwrite, that takes one side.
func resolveFlags(cmd *cobra.Command, overwrite, usage string) func() ferry.Resolve {
	markers := cmd.Flags().Bool("markers", false, "write conflicts into the files, as git does")
	force := cmd.Flags().Bool(overwrite, false, usage)
	cmd.MarkFlagsMutuallyExclusive("markers", overwrite)
	return func() ferry.Resolve {
		switch {
		case *markers:
			return ferry.MarkConflicts
		case *force:
			return ferry.Overwrite
		}
		return ferry.HoldConflicts
	}
}

func (a *app) applyVerb() *cobra.Command {
	var options ferry.ApplyOptions
	cmd := &cobra.Command{
		Use: "apply [RUN [PATH...]]", Short: "Land a held result, whole or by path",
		Example: `  ferry apply
  ferry apply last src/parser.go
  ferry apply 3fa9 --branch try-2`,
	}
	resolve := resolveFlags(cmd, "theirs", "take the command's side of each conflict; undo brings yours back")
	cmd.Flags().StringVar(&options.Branch, "branch", "", "put the result on a new branch `NAME`, and touch no file")
	cmd.Flags().StringArrayVar(&options.Allow, "allow", nil, "let in protected paths that match `GLOB`")
	cmd.Flags().BoolVar(&options.Force, "force", false, "land even if another repository or folder has taken the checkout's place")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options.Resolve = resolve()
		options.Paths = args[min(1, len(args)):]
		r, err := a.client.Apply(cmd.Context(), runArg(args), options)
		switch {
		case err == nil && r.State == ferry.Held && len(options.Paths) > 0:
			a.printer.say("%s %s, and holds the rest", called(r), describeLanding(r.Applied))
			a.printer.summarizeMerges(r)
		case err == nil:
			r.Branch = options.Branch // an earlier apply may have made another
			a.printer.summarizeApply(r)
		case r != nil && r.Error.Code == ferry.CodeHeld:
			a.printer.say("%s has %s", called(r), describeChanges(r.Changes))
			a.printer.summarizeMerges(r)
		}
		return err
	}
	return cmd
}

func (a *app) undoVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "undo [RUN]", Short: "Take a landing back, keeping later edits", Example: "  ferry undo", Args: cobra.MaximumNArgs(1),
	}
	resolve := resolveFlags(cmd, "force", "put back the old version even where you have edited the same lines since")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := a.client.Undo(cmd.Context(), runArg(args), resolve())
		switch {
		case r == nil:
		case err != nil:
			a.printer.summarizeMerges(r)
		case r.State == ferry.Undone && r.Applied == nil:
			a.printer.say("%s is undone already, so nothing was written; `ferry apply %s` lands it again", called(r), r.ID)
		case r.State == ferry.Undone && len(r.Applied) == 0:
			a.printer.say("%s is undone, with no file to write; `ferry apply %s` lands it again", called(r), r.ID)
		case r.State == ferry.Undone:
			a.printer.say("%s is undone; took back %s; `ferry apply %s` lands it again", called(r), describeChanges(r.Applied), r.ID)
			a.printer.summarizeMerges(r)
		case r.Branch != "":
			a.printer.say("%s changed no file here; it is on branch %s, which `git branch -D` deletes", called(r), r.Branch)
		case r.State == ferry.Held:
			a.printer.say("%s is held and has not landed, so there is nothing to undo; `ferry drop %s` discards it", called(r), r.ID)
		default:
			a.printer.say("%s changed no file here, so there is nothing to undo", called(r))
		}
		return err
	}
	return cmd
}

func (a *app) dropVerb() *cobra.Command {
	var options ferry.DropOptions
	cmd := &cobra.Command{
		Use: "drop [RUN]", Short: "Discard a run and its result; no file here changes", Example: "  ferry drop 3fa9",
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&options.Force, "force", false, "also drop a run that is damaged, or out on a node which cannot be reached")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := a.client.Drop(cmd.Context(), runArg(args), options)
		if err == nil {
			a.printer.say("dropped %s", called(r))
		}
		return err
	}
	return cmd
}

func (a *app) diffVerb() *cobra.Command {
	var options ferry.DiffOptions
	cmd := &cobra.Command{
		Use: "diff [RUN]", Short: "Print a run's result, or its edits so far, as a patch", Args: cobra.MaximumNArgs(1),
		Example: `  ferry diff --stat
  ferry diff 3fa9 > edits.patch`,
	}
	cmd.Flags().StringVar(&options.Tree, "tree", "", "print only the tree at `DIR`, such as a --source, with its own paths")
	cmd.Flags().BoolVar(&options.Stat, "stat", false, "print a line for each file instead")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !isTerminal(os.Stdout) {
			return a.client.Diff(cmd.Context(), runArg(args), os.Stdout, options)
		}
		options.Width = int(windowSize().Cols)
		out := newPager()
		return out.close(a.client.Diff(cmd.Context(), runArg(args),
			&diffSanitizer{to: out, color: wantsColor(os.Stdout), stat: options.Stat}, options))
	}
	return cmd
}

// A pager starts on the first write, so that an error never opens an empty one.
type pager struct {
	open func() io.Writer
	cmd  *exec.Cmd
	in   io.WriteCloser
	quit bool
}

func newPager() *pager {
	p := new(pager)
	p.open = sync.OnceValue(func() io.Writer {
		command := cmp.Or(os.Getenv("FERRY_PAGER"), os.Getenv("GIT_PAGER"), os.Getenv("PAGER"))
		if _, err := exec.LookPath("less"); command == "" && err != nil {
			return os.Stdout
		}
		cmd := exec.Command("sh", "-c", cmp.Or(command, "less"))
		cmd.Env = append([]string{"LESS=FRX"}, os.Environ()...)
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		in, err := cmd.StdinPipe()
		if err != nil || cmd.Start() != nil {
			return os.Stdout
		}
		signal.Notify(make(chan os.Signal, 1), os.Interrupt) // Ctrl-C is the pager's
		p.cmd = cmd
		p.in = in
		return in
	})
	return p
}

func (p *pager) Write(data []byte) (int, error) {
	n, err := p.open().Write(data)
	p.quit = err != nil
	return n, err
}

// close takes the writer's error, which is none if the user left the pager before the end.
func (p *pager) close(err error) error {
	if p.cmd != nil {
		_ = p.in.Close()
		_ = p.cmd.Wait()
		if code := p.cmd.ProcessState.ExitCode(); code == 126 || code == 127 {
			return fault.New(fault.Usage, "the pager %q did not start, so nothing was shown", p.cmd.Args[2]).
				WithHint("set FERRY_PAGER to another, or to cat")
		}
	}
	if p.quit {
		return nil
	}
	return err
}
