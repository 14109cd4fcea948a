package cli

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func (a *app) forkVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "fork NAME NEW...", Short: "Start new sessions as copies of one, with its ignored files and its home folder",
		Long: `Start new sessions as copies of one, on its node and with its settings. Each has the session's
files as they are now, with unpulled edits, .git, ignored files and the home folder. No set-up
runs again, and no process is copied.`,
		Example: "  ferry session fork dev try-a try-b", Args: cobra.MinimumNArgs(2),
	}
	a.quietFlag(cmd)
	return a.onSession(cmd, func(s *ferry.Session, names []string) error {
		// A signal ends the forks that have started, where it would otherwise leave some of them.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		forks, err := s.Fork(ctx, names...)
		if err != nil {
			return err
		}
		printAnswer(a, forks)
		const text = "forked session %s as %s (%s); its files were copied, and none of its processes"
		a.printer.say(text, s.Name, strings.Join(names, ", "), s.Node)
		return nil
	})
}
