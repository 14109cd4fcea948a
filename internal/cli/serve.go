package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/serve"
)

func (a *app) serveVerb() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Serve the library to a program, over JSON-RPC on stdin and stdout", Args: cobra.NoArgs,
		Long: `Serve runs and sessions to a program, over JSON-RPC 2.0 on stdin and stdout. The Python
and TypeScript packages start it for you. A client has all your rights, so give a model
"ferry mcp" instead.`,
		Example: `  echo '{"jsonrpc":"2.0","id":1,"method":"hello"}' | ferry serve`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if isTerminal(os.Stdin) {
				a.printer.warn("waiting for JSON-RPC on stdin, one message on each line; Ctrl-D ends this")
			}
			// A client that has died leaves broken pipes, and the edits of its runs must still come home.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
			defer stop()
			settings := serve.Settings{Client: a.client, Version: version(), DescribeSending: describeSending}
			return serve.Serve(ctx, settings, os.Stdin, os.Stdout)
		},
	}
}
