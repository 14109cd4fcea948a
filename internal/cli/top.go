package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/top"
)

func (a *app) topVerb() *cobra.Command {
	var options top.Options
	cmd := &cobra.Command{
		Use: "top", Short: "See the runs on all nodes at a glance, and which one needs you", Args: cobra.NoArgs,
		Long: `Show the live, held and recent runs of all checkouts and nodes, those that wait
for you first, with the screen or the diff of the selected one. Keys attach, open
a shell, allow a host, apply, stop and drop. Press ? for all of them, and q to quit.`,
		Example: "  ferry top",
	}
	cmd.Flags().BoolVarP(&options.All, "all", "a", false, "also list the runs that ended more than an hour ago")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if !isTerminal(os.Stdin) || !isTerminal(os.Stdout) || os.Getenv("TERM") == "dumb" {
			return fault.New(fault.Usage, "top needs a terminal for its input and its output").
				WithHint("use `ferry ls --all` for a list, and add --json for a program")
		}
		if options.Program, err = os.Executable(); err != nil {
			return err
		}
		options.Color = wantsColor(os.Stdout)
		return top.Run(cmd.Context(), a.client, options)
	}
	return cmd
}
