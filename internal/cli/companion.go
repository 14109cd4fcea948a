package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/steer"
)

func (a *app) renewVerb() *cobra.Command {
	return &cobra.Command{
		Use: "renew [RUN]", Short: "Keep up a detached run's logins, ports and notices, until it ends", Args: cobra.MaximumNArgs(1),
		Example: "  ferry renew &     # only after a restart: detaching starts it",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.client.Keep(cmd.Context(), runArg(args))
		},
	}
}

// warnOfNotifyFailure speaks for a companion, which has no terminal. It does so only in verbs whose stderr a person reads.
func (a *app) warnOfNotifyFailure(verb *cobra.Command) {
	if !slices.Contains([]string{"run", "ls", "show", "wait", "attach", "up", "diff", "doctor"}, verb.Name()) {
		return
	}
	if dir, err := config.StateDir(); err == nil {
		if line := steer.TakeFailure(dir); line != "" {
			a.printer.warn("%s", line)
		}
	}
}
